"""Cancel the output where it leaks back into the microphones.

The paths are filters in time, so they add no delay. They adapt in frequency, each bin by a Kalman gain. That whitens
the talker and slows adaptation while they are loud. What correlation is left would bias the paths, so the output is
shifted by a few hertz, and only the bins where it is shifted adapt.
"""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.stft import LOUDEST
from rtsep.runtime.fft import Fourier, make_forward, make_inverse, transform
from rtsep.runtime.jit import Real1, Real2, Real3, Whole1, aligned, kernel, zeros
from rtsep.runtime.lanes import LANES, conj, copy, maximum, minimum, norm, span, splat, total
from rtsep.runtime.native import shaped

FIRST_VARIANCE, DRIFT, LEAST_DRIFT = 0.003, 2e-4, 1e-8  # squared path gain: at the start, and gained each step
LOWEST_HZ = 800.0
MOST_VARIANCE = 1.0
ERROR_MEMORY = 0.8
IDLE_STEP = 0.35  # at taps where no path has been found


class Canceller(NamedTuple):
    forward: Fourier
    inverse: Fourier
    adapted: Real1  # (taps,) whether each of the paths' bins adapts
    columns: Whole1  # (mics,) of the input
    played: Real2  # (outputs, 2 * taps + hop) ending with the hop that is sounding now
    errors: Real2  # (mics, 2 * taps)
    paths: Real3  # (mics, outputs, taps), the longest delay first
    variance: Real3  # (mics, outputs, taps) of each bin of each path
    error_power: Real2  # (mics, taps)
    sources: Real3  # (outputs, 2, taps) spectra of `played`
    taper: Real1  # (taps,)
    ramp: Real1  # (2 * taps,) with the taper's power
    steps: Real1  # (taps,) scratch
    gain: Real1  # (taps,) scratch
    samples: Real1  # (2 * taps,) scratch
    error: Real2  # (2, taps) scratch
    gradient: Real2  # (2, taps) scratch


def make_canceller(columns: Whole1, outputs: int, taps: int, hop: int, rate_hz: int) -> Canceller:
    mics, frequency_hz = columns.size, (np.arange(taps) + 0.5) * rate_hz / 2 / taps
    return Canceller(
        forward=make_forward(2 * taps),
        inverse=make_inverse(2 * taps),
        adapted=aligned(frequency_hz > LOWEST_HZ),
        columns=columns,
        played=zeros(outputs, 2 * taps + hop),
        errors=zeros(mics, 2 * taps),
        paths=zeros(mics, outputs, taps),
        variance=aligned(np.full((mics, outputs, taps), FIRST_VARIANCE)),
        error_power=zeros(mics, taps),
        sources=zeros(outputs, 2, taps),
        taper=aligned(np.hanning(taps + 2)[1:-1]),
        ramp=aligned(np.linspace(0, 0.75, 2 * taps)),
        steps=zeros(taps),
        gain=zeros(taps),
        samples=zeros(2 * taps),
        error=zeros(2, taps),
        gradient=zeros(2, taps),
    )


@kernel
def _append(history: Real1, fresh: Real1) -> None:
    copy(history[fresh.size :], history)
    copy(fresh, history[history.size - fresh.size :])


@kernel
def remember(canceller: Canceller, samples: Real2) -> None:
    """Note the hop (outputs, hop) that is about to be played."""
    for output in range(len(canceller.played)):
        _append(canceller.played[output], samples[output])


@kernel
def cancel(canceller: Canceller, block: Real2) -> None:
    """Take the estimated feedback out of `block` (hop, columns), in place."""
    mics, outputs, taps = canceller.paths.shape
    hop = len(block)
    cleaned = canceller.samples[:hop]
    for m in range(mics):
        for n in range(hop):
            leak = splat(0.0)
            for output in range(outputs):
                path, played = canceller.paths[m, output], canceller.played[output, taps + n + 1 :]
                for start in range(0, taps, LANES):
                    leak += path[span(start)] * played[span(start)]
            heard = block[n, canceller.columns[m]]
            cleaned[n] = block[n, canceller.columns[m]] = heard - total(leak) if abs(heard) < LOUDEST else 0.0
        _append(canceller.errors[m], cleaned)


@kernel
def _favour_active_taps(canceller: Canceller) -> float:
    """A real path is a plain delay and then a short response, so steps go where it is. Returns its energy."""
    mics, outputs, taps = canceller.paths.shape
    steps, paths, energy = canceller.steps, shaped(canceller.paths, (mics * outputs, taps)), 1e-20
    for start in range(0, taps, LANES):
        block = splat(0.0)
        for path in range(len(paths)):
            block += paths[path, span(start)] * paths[path, span(start)]
        energy += total(block)
        steps[span(start)] = splat(total(block))
    for start in range(0, taps, LANES):
        steps[span(start)] = minimum(IDLE_STEP + steps[span(start)] * (taps / LANES / energy), 3.0)
    return energy / mics


@kernel
def adapt(canceller: Canceller, share: float) -> None:
    """One step, after `cancel`. `share` of the errors held are new since the last."""
    mics, outputs, taps = canceller.paths.shape
    samples, error, gradient, sources = canceller.samples, canceller.error, canceller.gradient, canceller.sources
    drift = DRIFT * _favour_active_taps(canceller) + LEAST_DRIFT
    for output in range(outputs):
        transform(canceller.forward, canceller.played[output, -2 * taps :], shaped(sources[output], (2 * taps,)))
    for m in range(mics):
        for start in range(0, taps, LANES):
            k = span(start)
            samples[k], samples[span(taps + start)] = 0.0, canceller.errors[m, span(taps + start)] * canceller.taper[k]
        transform(canceller.forward, samples, shaped(error, (2 * taps,)))
        # The error's power is taken with an abrupt end, as the sources' is. A tone then leaks alike into both, and
        # its skirts are not taken for feedback with nothing to hide it.
        for start in range(0, 2 * taps, LANES):
            samples[span(start)] = canceller.errors[m, span(start)] * canceller.ramp[span(start)]
        transform(canceller.forward, samples, shaped(gradient, (2 * taps,)))
        for start in range(0, taps, LANES):
            k = span(start)
            power, latest = canceller.error_power[m, k], norm(gradient[:, k])
            power = maximum(ERROR_MEMORY * power + (1 - ERROR_MEMORY) * latest, 0.5 * latest)
            canceller.error_power[m, k], expected = power, 4 * power + 1e-20
            for output in range(outputs):
                expected += canceller.variance[m, output, k] * norm(sources[output, :, k])
            canceller.gain[k] = share * canceller.adapted[k] / expected
        for output in range(outputs):
            variance, path = canceller.variance[m, output], canceller.paths[m, output]
            for start in range(0, taps, LANES):
                k = span(start)
                step = variance[k] * canceller.gain[k]
                gradient[:, k] = error[:, k] * conj(sources[output, :, k]) * (2 * step)
                variance[k] = minimum(
                    variance[k] * (1 - 0.25 * step * norm(sources[output, :, k])) + drift, MOST_VARIANCE
                )
            transform(canceller.inverse, shaped(gradient, (2 * taps,)), samples)
            for tap in range(taps):
                path[tap] += canceller.steps[tap] * samples[taps - 1 - tap]
