"""What the network sees of an array: ratios that mean the same for any geometry, each within about +-1."""

import math

import numpy as np
from numpy.typing import NDArray

from rtsep.dsp.angles import turn
from rtsep.dsp.method_frame import MethodFrame
from rtsep.dsp.windows import BINS
from rtsep.methods.learned.beams import INTERFERER, LEARNT, STEERED, Beams
from rtsep.runtime.jit import Real1, Real2, Real3, inline, kernel, zeros
from rtsep.runtime.lanes import LANES, TINY, Lanes, clip, conj, exp, log, minimum, norm, pair, span, splat, sqrt

# The rows of the input. A model's weights depend on this order.
LOUDNESS, NOVELTY, BEAM_LOUDNESS, BEAM_SHARE, BEAM_OVER_NOISE, BEAM_PHASE, RECENCY = range(7)
LEARNT_FIT, STEERED_FIT, STEERED_PHASE, SURPRISE, BALANCE, AGREEMENT = range(7, 13)
FIXED_SHARE, FIXED_FIT, INTERFERER_FIT, DIFFUSE_SHARE, INSIDE, OUTSIDE, POSTERIOR, NEARNESS = range(13, 21)
CONSTANTS = 21  # four rows: frequency, how few the microphones are, latency, and a bias
ECHO = 25  # two rows
WIDTH = 27  # for one talker
IGNORED, UNLOCATED = range(27, 29)  # for everyone. Both end with the rows of voice_features.py

NEARNESS_DEG = 15.0
EDGE = 16  # zeros on either side of the beam, so that every bin has neighbours


def make_features(count: int, first: int, frequency_hz: NDArray[np.floating], mics: int, latency_ms: float) -> Real2:
    """Inputs (count, BINS) with the four constant rows filled, from row `first`.

    Bins above the stream's bandwidth look silent. At 8 kHz they are all zeros instead, as they are in training.
    """
    features, all_hz = zeros(count, BINS), (np.arange(BINS) + 0.5) * 2 * frequency_hz[0]
    constants = np.log(all_hz / 1500) / 2, 4 / mics - 1, np.log(latency_ms / 8) / 1.5, 1.0
    for row, value in zip(features[first : first + 4], constants, strict=True):
        row[:] = value
    features[LOUDNESS] = level(0.0)[0]
    if frequency_hz.size == BINS // 2:
        features[:, BINS // 2 :] = 0
    return features


@inline
def level(power: Lanes) -> Lanes:
    return log(power + 1e-7) * 0.2 + 0.7


@inline
def ratio(above: Lanes, below: Lanes) -> Lanes:
    return log(clip(above / (below + TINY), 1e-4, 1e4)) * 0.4


@inline
def odds(share: Lanes) -> Lanes:
    bounded = clip(share, 0.0, 1.0)
    return log((bounded + 0.005) / (1.005 - bounded)) * 0.35


@inline
def cosine(first: Lanes, second: Lanes) -> Lanes:
    product = first * conj(second)
    return product.real / sqrt(norm(product) + 1e-24)


@kernel
def describe_recency(beam: Real3, place: float, row: Real1) -> None:
    """How much of each bin's power lies where the output is taken from, at the end of a low-latency frame.

    Mixing a bin with its neighbours multiplies the frame by a raised cosine, which peaks at `place` (0 to 1).
    """
    half = pair(math.cos(2 * math.pi * place) / 2, math.sin(2 * math.pi * place) / 2)
    for start in range(0, beam.shape[2] - 2 * EDGE, LANES):
        here = beam[0, :, span(EDGE + start)]
        late = here + beam[0, :, span(EDGE + start + 1)] * half + beam[0, :, span(EDGE + start - 1)] * conj(half)
        row[span(start)] = ratio(norm(late), norm(here))


@kernel
def describe_echo(rows: Real2, frame: MethodFrame) -> None:
    """How much echo was taken out, and whether what is left resembles it. Both are zero where there is none."""
    for start in range(0, frame.power.size, LANES):
        k = span(start)
        if frame.now.has_echo:
            echo = frame.echo[:, k]
            rows[0, k] = log(1 + minimum(4 * norm(echo) / frame.power[k], 1e4)) * 0.3
            left = frame.spectra[frame.references[0], :, k]
            rows[1, k] = 2 * (left * conj(echo)).real / (norm(left) + sqrt(norm(left) * norm(echo)) + TINY)
        else:
            rows[0, k] = rows[1, k] = splat(0.0)


@kernel
def describe_beams(features: Real2, beam: Real3, frame: MethodFrame, beams: Beams) -> None:
    """Fill the rows that need no geometry, and leave the first output's beam in `beam`."""
    adaptive, outputs, mics = beams.adaptive, frame.references.size, frame.in_use.sum()
    for start in range(0, frame.power.size, LANES):
        k = span(start)
        power = frame.power[k]
        beam_power = reference_power = fit = in_phase = splat(0.0)
        for output in range(outputs - 1, -1, -1):
            along = adaptive.projections[LEARNT + output, :, k]
            reference = frame.spectra[frame.references[output], :, k]
            heard = along * adaptive.noise[LEARNT + output, k]
            beam[0, :, span(EDGE + start)] = heard
            beam_power += norm(heard) * (1 / outputs)
            reference_power += norm(reference) * (1 / outputs)
            fit += norm(along) * (1 / outputs)
            in_phase += cosine(heard, reference) * (1 / outputs)
        evidence = 1 / (frame.typical[k] * (1 - beams.memory) + TINY)  # undoes the units of the covariance
        features[LOUDNESS, k] = level(power)
        features[NOVELTY, k] = ratio(power, frame.typical[k]) + 0.5
        features[BEAM_LOUDNESS, k] = level(beam_power)
        features[BEAM_SHARE, k] = ratio(beam_power, 0.5 * (power + reference_power)) + 0.5
        features[BEAM_OVER_NOISE, k] = ratio(fit * evidence, splat(1.0))
        features[BEAM_PHASE, k] = in_phase
        features[LEARNT_FIT, k] = odds(fit / adaptive.energy[k])
        features[SURPRISE, k] = ratio(adaptive.energy[k] * evidence, splat(mics))
        features[BALANCE, k] = log(beams.balance[k] + TINY) * 0.4 + 0.5


@kernel
def describe_directions(features: Real2, frame: MethodFrame, beams: Beams) -> None:
    """Fill the rows that need the microphones' positions. Without those, they stay zero."""
    adaptive, diffuse, mics = beams.adaptive, beams.diffuse, frame.in_use.sum()
    for start in range(0, frame.power.size, LANES):
        k = span(start)
        steered = adaptive.projections[STEERED, :, k] * frame.steering[frame.references[0], :, k]
        fixed, leak = norm(diffuse.projections[STEERED, :, k]), diffuse.noise[STEERED, k] * diffuse.noise[STEERED, k]
        offset = turn(frame.azimuth_deg[k], frame.now.azimuth_deg) * (1 / NEARNESS_DEG)
        features[STEERED_FIT, k] = odds(norm(adaptive.projections[STEERED, :, k]) / adaptive.energy[k])
        features[STEERED_PHASE, k] = cosine(steered, adaptive.projections[LEARNT, :, k])
        features[AGREEMENT, k] = odds(beams.agreement[k])
        features[FIXED_SHARE, k] = ratio(fixed * leak, frame.power[k] * mics) + 0.5
        features[FIXED_FIT, k] = odds(fixed / diffuse.energy[k])
        features[INTERFERER_FIT, k] = odds(norm(diffuse.projections[INTERFERER, :, k]) / diffuse.energy[k])
        features[DIFFUSE_SHARE, k] = log(leak * (1 / mics) + TINY) + 1
        features[INSIDE, k] = odds(frame.inside[k])
        features[OUTSIDE, k] = odds(frame.outside[k])
        features[POSTERIOR, k] = 2 * frame.posterior[k] - 0.5
        features[NEARNESS, k] = 2 * exp(-0.5 * offset * offset) - 0.5
