"""What the network sees of a single microphone: levels against their past, steadiness of phase, and harmonics."""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.method_frame import MethodFrame
from rtsep.dsp.windows import PITCH_HZ
from rtsep.methods.learned.features import EDGE, cosine, level, ratio
from rtsep.runtime.fft import Fourier, make_forward, make_inverse, transform
from rtsep.runtime.jit import Real1, Real2, Real3, aligned, kernel, zeros
from rtsep.runtime.lanes import LANES, clip, conj, maximum, minimum, norm, span, sqrt

LOUDNESS, NOVELTY, ONSET, OVER_FLOOR, RECENCY, ADVANCE_COS, ADVANCE_SIN, STEADINESS, HARMONIC = range(9)
MONO_FEATURES = HARMONIC + 5
FLOOR_RISE_DB_PER_S = 6.0


class MonoHistory(NamedTuple):
    forward: Fourier
    inverse: Fourier
    floor_rise: float
    pitch_lags: Real1  # (2 * bins,) 1 at the lags of a voice's pitch
    centre_advance: Real2  # (2, bins) undoes the phase that a tone at each bin's centre gains in a step
    previous: Real2  # (2, bins) the last spectrum
    advance: Real2  # (2, bins) its phase against the one before
    floor: Real1  # (bins,) follows the troughs of the power
    spectrum: Real1  # (2 * bins,) scratch, with an imaginary half that stays zero
    lags: Real1  # scratch
    comb: Real1  # scratch


def make_mono_history(bins: int, bin_hz: float, step_s: float) -> MonoHistory:
    size = 2 * bins
    lag_s = np.minimum(np.arange(size), size - np.arange(size)) / (size * bin_hz)
    pitch_lags = (lag_s > 1 / PITCH_HZ[1]) & (lag_s < 1 / PITCH_HZ[0])
    centre_advance = np.exp(-2j * np.pi * (np.arange(bins) + 0.5) * bin_hz * step_s)
    return MonoHistory(
        forward=make_forward(size),
        inverse=make_inverse(size),
        floor_rise=10 ** (FLOOR_RISE_DB_PER_S * step_s / 10),
        pitch_lags=aligned(pitch_lags),
        centre_advance=aligned(centre_advance),
        previous=zeros(2, bins),
        advance=zeros(2, bins),
        floor=aligned(np.full(bins, 1e6)),
        spectrum=zeros(size),
        lags=zeros(size),
        comb=zeros(size),
    )


@kernel
def describe_mono(features: Real2, beam: Real3, frame: MethodFrame, history: MonoHistory) -> None:
    """Fill every changing row but RECENCY, and leave the reference microphone's spectrum in `beam`."""
    bins = frame.power.size
    for start in range(0, bins, LANES):
        k = span(start)
        heard, power = frame.spectra[frame.references[0], :, k], frame.power[k]
        beam[0, :, span(EDGE + start)] = heard
        advance = heard * conj(history.previous[:, k]) * history.centre_advance[:, k]
        advance *= 1 / sqrt(norm(advance) + 1e-24)
        history.floor[k] = minimum(
            history.floor[k] * history.floor_rise, maximum(frame.recent[k], 1e-3 * frame.typical[k])
        )
        features[LOUDNESS, k] = level(power)
        features[NOVELTY, k] = ratio(power, frame.typical[k]) + 0.5
        features[ONSET, k] = ratio(power, frame.recent[k]) + 0.3
        features[OVER_FLOOR, k] = ratio(power, history.floor[k]) - 0.5
        features[ADVANCE_COS, k], features[ADVANCE_SIN, k] = advance.real, advance.imag
        features[STEADINESS, k] = cosine(advance, history.advance[:, k])
        history.previous[:, k], history.advance[:, k] = heard, advance
        history.spectrum[k] = sqrt(sqrt(power))
    transform(history.inverse, history.spectrum, history.lags)
    scale = 1 / (history.lags[0] + 1e-9)
    for start in range(0, 2 * bins, LANES):  # cubing leaves the strongest period, whose comb the transform draws
        k = span(start)
        lag = history.lags[k] * history.pitch_lags[k] * scale
        history.lags[k] = lag * lag * lag
    transform(history.forward, history.lags, history.comb)
    for start in range(0, bins, LANES):
        k = span(start)
        comb = 300 * history.comb[k]
        features[HARMONIC, k] = clip(comb / sqrt(sqrt(comb * comb + 0.25)), -3.0, 3.0)
