"""What tells a voice from other sounds in one signal: how its phase advances, and its harmonics."""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.windows import PITCH_HZ
from rtsep.methods.learned.features import EDGE, cosine
from rtsep.runtime.fft import Fourier, make_forward, make_inverse, transform
from rtsep.runtime.jit import Real1, Real2, Real3, aligned, kernel, zeros
from rtsep.runtime.lanes import LANES, TINY, clip, conj, norm, span, sqrt

ADVANCE_COS, ADVANCE_SIN, STEADINESS, HARMONIC = range(4)
VOICE_FEATURES = 4


class VoiceHistory(NamedTuple):
    forward: Fourier
    inverse: Fourier
    pitch_lags: Real1  # (2 * bins,) 1 at the lags of a voice's pitch
    centre_advance: Real2  # (2, bins) undoes the phase that a tone at each bin's centre gains in a step
    previous: Real2  # (2, bins) the last spectrum
    advance: Real2  # (2, bins) its phase against the one before
    spectrum: Real1  # (2 * bins,) scratch, with an imaginary half that stays zero
    lags: Real1  # scratch
    comb: Real1  # scratch


def make_voice_history(bins: int, bin_hz: float, step_s: float) -> VoiceHistory:
    size = 2 * bins
    lag_s = np.minimum(np.arange(size), size - np.arange(size)) / (size * bin_hz)
    return VoiceHistory(
        forward=make_forward(size),
        inverse=make_inverse(size),
        pitch_lags=aligned((lag_s > 1 / PITCH_HZ[1]) & (lag_s < 1 / PITCH_HZ[0])),
        centre_advance=aligned(np.exp(-2j * np.pi * (np.arange(bins) + 0.5) * bin_hz * step_s)),
        previous=zeros(2, bins),
        advance=zeros(2, bins),
        spectrum=zeros(size),
        lags=zeros(size),
        comb=zeros(size),
    )


@kernel
def describe_voice(rows: Real2, beam: Real3, history: VoiceHistory) -> None:
    """Fill the first VOICE_FEATURES of `rows`, from the spectrum in `beam`."""
    bins = history.previous.shape[1]
    for start in range(0, bins, LANES):
        k, heard = span(start), beam[0, :, span(EDGE + start)]
        advance = heard * conj(history.previous[:, k]) * history.centre_advance[:, k]
        advance *= 1 / sqrt(norm(advance) + 1e-24)
        rows[ADVANCE_COS, k], rows[ADVANCE_SIN, k] = advance.real, advance.imag
        rows[STEADINESS, k] = cosine(advance, history.advance[:, k])
        history.previous[:, k], history.advance[:, k] = heard, advance
        history.spectrum[k] = sqrt(sqrt(norm(heard) + TINY))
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
        rows[HARMONIC, k] = clip(comb / sqrt(sqrt(comb * comb + 0.25)), -3.0, 3.0)
