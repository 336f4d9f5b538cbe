"""The room between the loudspeaker and each microphone: a partitioned frequency-domain Kalman filter.

After Enzner and Vary (2006), and Kuech, Mabande and Enzner (2014). The gain in each bin weighs how unsure the path is
against how much else the microphones hear, so adaptation slows by itself while people in the room speak. All
microphones share the playback, and so one gain. Variances are shares of the path's power, so no level matters.
"""

from typing import NamedTuple

import numpy as np

from rtsep.runtime.fft import Fourier, make_forward, make_inverse, transform
from rtsep.runtime.jit import Real1, Real2, Real3, Real4, aligned, decay_per_step, inline, kernel, zeros
from rtsep.runtime.lanes import LANES, conj, copy, fill, maximum, norm, pair, span, splat, total
from rtsep.runtime.native import shaped
from rtsep.runtime.records import Record

PARTITIONS = 18  # of a block each: about 290 ms
USUAL_T60_S = 0.35  # shares the path's power among them at first
CHANGE = 1e-5  # variance gained in a block: more follows a slow change, and leaves more echo in a still room
CERTAINTY = 0.3  # of what a block would teach if its bins were independent
NOISE_WEIGHT = 1.2  # on the error's power: more is safer in double talk, and slower to converge
ERROR_S, GAIN_S, MISFIT_S = 0.045, 3.2, 0.22  # memories of the error's power, the path's power, and their likeness
CHANCE, REOPENING = 2.5, 2.0  # likeness beyond so many times chance means that the path has changed, by so much more
FAINT = 0.003  # of the mean power, which is added to every bin before the path's power is taken
CONSTRAIN_EVERY = 3  # blocks, for each partition but the first
SMOOTHING_BINS = 4


class Progress(Record):
    blocks: int = 0
    timing_evidence: float = 0.0  # of the last block, for loudspeaker.py
    timing_information: float = 0.0
    cubic_evidence: float = 0.0
    cubic_information: float = 0.0
    cubic_overlap: float = 0.0  # running sums, by which the cubic term's echo is made unlike the echo itself
    echo_energy: float = 0.0


class Paths(NamedTuple):
    """A tap is one partition of one playback channel. Spectra are of two blocks, and have a block's bins."""

    forward: Fourier
    inverse: Fourier
    error_memory: float
    gain_memory: float
    misfit_memory: float
    prior: Real1  # (taps,) share of the path's power
    radians: Real1  # (bins,) a sample
    played: Real3  # (taps, 2, bins), a ring of the loudspeaker's sound
    cubes: Real3  # and of its cubic term
    weights: Real4  # (mics, taps, 2, bins)
    variance: Real2  # (taps, bins)
    tails: Real3  # (mics, 2, bins) this block's echo of all earlier blocks
    errors: Real3  # (mics, 2, bins) of the last block
    echoes: Real3
    error_power: Real1  # (bins,) smoothed over time
    heard_power: Real1  # running sums
    played_power: Real1
    likeness: Real2  # (2, bins) running sum of the error times the echo
    likeness_scale: Real1  # what that would be if they were equal
    likeness_noise: Real1  # and its square, by chance
    path_power: Real1  # the rest is scratch
    expected: Real1
    first: Real1
    second: Real1
    padded: Real1
    spectrum: Real2
    samples: Real1
    now: Progress


def make_paths(mics: int, channels: int, block: int, block_s: float) -> Paths:
    taps, decay = PARTITIONS * channels, 10 ** (-6 * np.arange(PARTITIONS) * block_s / USUAL_T60_S)
    return Paths(
        forward=make_forward(2 * block),
        inverse=make_inverse(2 * block),
        error_memory=decay_per_step(block_s, ERROR_S),
        gain_memory=decay_per_step(block_s, GAIN_S),
        misfit_memory=decay_per_step(block_s, MISFIT_S),
        prior=aligned(np.repeat(decay / decay.sum(), channels)),
        radians=aligned(np.pi * (np.arange(block) + 0.5) / block),
        played=zeros(taps, 2, block),
        cubes=zeros(taps, 2, block),
        weights=zeros(mics, taps, 2, block),
        variance=zeros(taps, block),
        tails=zeros(mics, 2, block),
        errors=zeros(mics, 2, block),
        echoes=zeros(mics, 2, block),
        error_power=zeros(block),
        heard_power=zeros(block),
        played_power=zeros(block),
        likeness=zeros(2, block),
        likeness_scale=zeros(block),
        likeness_noise=zeros(block),
        path_power=zeros(block),
        expected=zeros(block),
        first=zeros(block),
        second=zeros(block),
        padded=zeros(block + 2 * SMOOTHING_BINS),
        spectrum=zeros(2, block),
        samples=zeros(2 * block),
        now=Progress(),
    )


@inline
def _slot(paths: Paths, tap: int) -> int:
    """Where in the rings a tap's playback lies now."""
    taps = len(paths.played)
    return (tap - paths.now.blocks * (taps // PARTITIONS)) % taps


@kernel
def forget(paths: Paths) -> None:
    fill(shaped(paths.weights, (paths.weights.size,)), 0.0)
    fill(shaped(paths.tails, (paths.tails.size,)), 0.0)
    fill(shaped(paths.likeness, (paths.likeness.size,)), 0.0)
    for tap in range(len(paths.variance)):
        fill(paths.variance[tap], float(paths.prior[tap]))


@kernel
def take_in(paths: Paths, sound: Real2, ring: Real3) -> None:
    """Make `sound` (channels, 2 * block) the newest in one of the two rings."""
    for channel in range(len(sound)):
        transform(paths.forward, sound[channel], shaped(ring[_slot(paths, channel)], (sound.shape[1],)))


@kernel
def _filter(paths: Paths, m: int, ring: Real3, first: int, end: int, out: Real2) -> None:
    """Add these taps' echo to `out` (2, bins)."""
    for tap in range(first, end):
        weights, played = paths.weights[m, tap], ring[_slot(paths, tap)]
        for start in range(0, out.shape[1], LANES):
            out[:, span(start)] += weights[:, span(start)] * played[:, span(start)]


@kernel
def predict(paths: Paths, m: int) -> None:
    """Leave a microphone's echo in the second half of `samples`, as far as this block's playback is known."""
    flat = shaped(paths.spectrum, (paths.samples.size,))
    copy(shaped(paths.tails[m], (flat.size,)), flat)
    _filter(paths, m, paths.played, 0, len(paths.played) // PARTITIONS, paths.spectrum)
    transform(paths.inverse, flat, paths.samples)


@kernel
def begin_block(paths: Paths) -> None:
    paths.now.blocks += 1
    fill(shaped(paths.tails, (paths.tails.size,)), 0.0)
    for m in range(len(paths.tails)):
        _filter(paths, m, paths.played, len(paths.played) // PARTITIONS, len(paths.played), paths.tails[m])


@kernel
def _spectrum_of(paths: Paths, block: Real1, out: Real2) -> None:
    """Of a block that comes after one of zeros."""
    copy(block, paths.samples[block.size :])
    fill(paths.samples[: block.size], 0.0)
    transform(paths.forward, paths.samples, shaped(out, (paths.samples.size,)))


@kernel
def _smooth(paths: Paths, values: Real1, reach: int, out: Real1) -> None:
    """The mean of each bin and its neighbours."""
    padded = paths.padded
    copy(values, padded[reach:])
    padded[:reach] = values[0]
    padded[reach + values.size :] = values[-1]
    for start in range(0, values.size, LANES):
        nearby = splat(0.0)
        for offset in range(2 * reach + 1):
            nearby += padded[span(start + offset)]
        out[span(start)] = nearby * (1 / (2 * reach + 1))


@kernel
def _expect_error(paths: Paths) -> None:
    """Fill `path_power`, and `expected`: the error's power from a wrong path and from the room together."""
    mics, bins = len(paths.errors), paths.expected.size
    for start in range(0, bins, LANES):
        k = span(start)
        error = heard = played = unsure = splat(0.0)
        for m in range(mics):
            error += norm(paths.errors[m, :, k]) * (1 / mics)
            heard += norm(paths.errors[m, :, k] + paths.echoes[m, :, k]) * (1 / mics)
        for tap in range(len(paths.played)):
            power = norm(paths.played[_slot(paths, tap), :, k])
            played += paths.prior[tap] * power
            unsure += paths.variance[tap, k] * power
        paths.error_power[k] = error + paths.error_memory * (paths.error_power[k] - error)
        paths.heard_power[k] = paths.gain_memory * paths.heard_power[k] + heard
        paths.played_power[k] = paths.gain_memory * paths.played_power[k] + played
        paths.expected[k] = unsure
    _smooth(paths, paths.heard_power, SMOOTHING_BINS, paths.first)
    _smooth(paths, paths.played_power, SMOOTHING_BINS, paths.second)
    least_heard, least_played = FAINT * paths.first.sum() / bins, FAINT * paths.second.sum() / bins + 1e-20
    for start in range(0, bins, LANES):
        k = span(start)
        paths.path_power[k] = 2 * (paths.first[k] + least_heard) / (paths.second[k] + least_played)
        paths.expected[k] *= paths.path_power[k]
    _smooth(paths, paths.expected, 1, paths.first)  # a strong bin leaks into its neighbours' errors
    _smooth(paths, paths.error_power, 1, paths.second)
    for start in range(0, bins, LANES):
        k = span(start)
        paths.expected[k] = maximum(paths.expected[k], paths.first[k]) + NOISE_WEIGHT * paths.second[k] + 1e-20


@kernel
def _compare_with_echo(paths: Paths) -> float:
    """An error that resembles the echo tells of a late or a changed path. Returns the share that has changed."""
    mics, memory = len(paths.errors), paths.misfit_memory
    evidence = information = alike = by_chance = scale = splat(0.0)
    for start in range(0, paths.expected.size, LANES):
        k = span(start)
        product, power = pair(0.0, 0.0), splat(0.0)
        for m in range(mics):
            product += paths.errors[m, :, k] * conj(paths.echoes[m, :, k]) * (1 / mics)
            power += norm(paths.echoes[m, :, k]) * (1 / mics)
        evidence -= paths.radians[k] * product.imag / paths.expected[k]
        information += paths.radians[k] * paths.radians[k] * power / paths.expected[k]
        weight = 1 / (paths.error_power[k] + 0.1 * power + 1e-20)
        paths.likeness[:, k] = paths.likeness[:, k] * memory + product * weight
        paths.likeness_scale[k] = paths.likeness_scale[k] * memory + power * weight
        paths.likeness_noise[k] = paths.likeness_noise[k] * memory**2 + norm(product * weight)
        alike += norm(paths.likeness[:, k])
        by_chance += paths.likeness_noise[k]
        scale += paths.likeness_scale[k] * paths.likeness_scale[k]
    paths.now.timing_evidence, paths.now.timing_information = total(evidence), total(information)
    return max(total(alike) - CHANCE * total(by_chance), 0.0) / (total(scale) + 1e-20)


@kernel
def _compare_with_cubes(paths: Paths, m: int) -> None:
    """How much of one microphone's error is the cubic term's echo."""
    now, cubic, bins = paths.now, paths.spectrum, paths.expected.size
    fill(shaped(cubic, (2 * bins,)), 0.0)
    _filter(paths, m, paths.cubes, 0, len(paths.cubes), cubic)
    transform(paths.inverse, shaped(cubic, (2 * bins,)), paths.samples)
    _spectrum_of(paths, paths.samples[bins:], cubic)
    overlap = energy = evidence = information = splat(0.0)
    for start in range(0, bins, LANES):
        k = span(start)
        overlap += (cubic[:, k] * conj(paths.echoes[m, :, k])).real / paths.expected[k]
        energy += norm(paths.echoes[m, :, k]) / paths.expected[k]
    now.cubic_overlap = 0.98 * now.cubic_overlap + total(overlap)
    now.echo_energy = 0.98 * now.echo_energy + total(energy)
    for start in range(0, bins, LANES):
        k = span(start)
        unlike = cubic[:, k] - paths.echoes[m, :, k] * (now.cubic_overlap / (now.echo_energy + 1e-20))
        evidence += (paths.errors[m, :, k] * conj(unlike)).real / paths.expected[k]
        information += norm(unlike) / paths.expected[k]
    now.cubic_evidence, now.cubic_information = total(evidence), total(information)


@kernel
def _constrain(paths: Paths, weights: Real2) -> None:
    """Keep a tap's response within one block, so that it does not wrap around."""
    flat = shaped(weights, (paths.samples.size,))
    transform(paths.inverse, flat, paths.samples)
    fill(paths.samples[flat.size // 2 :], 0.0)
    transform(paths.forward, paths.samples, flat)


@kernel
def adapt(paths: Paths, errors: Real2, echoes: Real2, reference: int) -> None:
    """Learn from a whole block's errors and echoes (mics, block)."""
    mics, bins = errors.shape
    for m in range(mics):
        _spectrum_of(paths, errors[m], paths.errors[m])
        _spectrum_of(paths, echoes[m], paths.echoes[m])
    _expect_error(paths)
    least = min(REOPENING * _compare_with_echo(paths), 1.0)
    _compare_with_cubes(paths, reference)
    for tap in range(len(paths.played)):
        played, variance, prior = paths.played[_slot(paths, tap)], paths.variance[tap], paths.prior[tap]
        for start in range(0, bins, LANES):
            k = span(start)
            step = variance[k] * paths.path_power[k] / paths.expected[k]
            gain = conj(played[:, k]) * step
            for m in range(mics):
                paths.weights[m, tap, :, k] += gain * paths.errors[m, :, k]
            variance[k] = maximum(
                variance[k] * (1 - CERTAINTY * step * norm(played[:, k])) + CHANGE * prior, least * prior
            )
        partition = tap * PARTITIONS // len(paths.played)
        for m in range(mics if partition == 0 or (partition + paths.now.blocks) % CONSTRAIN_EVERY == 0 else 0):
            _constrain(paths, paths.weights[m, tap])
