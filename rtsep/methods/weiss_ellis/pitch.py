"""The pitch mask: keep the auditory channels whose envelope repeats at the frame's dominant period."""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.method_frame import MethodFrame, split_complex
from rtsep.dsp.windows import Timing, windows
from rtsep.methods.setup import Setup
from rtsep.methods.weiss_ellis.bands import BANDS, gammatones, triangles
from rtsep.runtime.fft import Fourier, make_forward, make_inverse, transform
from rtsep.runtime.jit import Real1, Real2, aligned, kernel, zeros
from rtsep.runtime.lanes import LANES, norm, span
from rtsep.runtime.matrix import multiply_vector
from rtsep.runtime.native import shaped
from rtsep.runtime.records import Record

PITCH_HZ = (75.0, 400.0)
ENVELOPE_HZ = (60.0, 1000.0)  # a hair cell follows the waveform itself below the upper edge
VOICED, AGREES = 0.12, 0.15  # normalised autocorrelation of the sum, and of a channel: lower keeps more noise
SHORT_PERIOD_BIAS = 0.2  # so that a period wins over its own multiples


class Pitch(Record):
    hz: float = 0.0  # of this frame; 0 if it is unvoiced


class Correlogram(NamedTuple):
    forward: Fourier
    inverse: Fourier
    lag_hz: float  # half the frame's sample rate
    short_period_bias: float
    shortest: int  # lag
    longest: int
    filters: Real2  # (BANDS, bins)
    envelope_band: Real1  # (bins,)
    untaper: Real1  # (bins,) undoes half the window's taper: narrow channels ring beyond it
    spectrum: Real2  # (2, bins) scratch
    samples: Real1  # (2 * bins,) scratch
    envelope: Real1  # (2 * bins,) at half the rate; the second half stays zero, so that lags do not wrap
    channels: Real2  # (BANDS, 2 * bins) normalised autocorrelations
    summary: Real1  # (bins,)
    pitch: Pitch


def make_correlogram(timing: Timing, as_published: bool = False) -> Correlogram:
    bins, bin_hz, window = timing.frequency_hz.size, timing.bin_hz, windows(timing)[0]
    lag_hz, frequency_hz = bins * bin_hz, (np.arange(bins) + 0.5) * bin_hz / 2
    band = 1 / (1 + (frequency_hz / ENVELOPE_HZ[1]) ** 4) / (1 + (ENVELOPE_HZ[0] / frequency_hz) ** 8)
    taper = np.interp(np.linspace(0, window.size - 1, bins), np.arange(window.size), window)
    own = np.correlate(taper, taper, "full")[bins - 1 :]
    return Correlogram(
        forward=make_forward(2 * bins),
        inverse=make_inverse(2 * bins),
        lag_hz=lag_hz,
        short_period_bias=0.0 if as_published else SHORT_PERIOD_BIAS,
        shortest=int(lag_hz / PITCH_HZ[1]),
        longest=min(int(lag_hz / PITCH_HZ[0]), bins - 2),
        filters=aligned(gammatones(timing.frequency_hz)),
        envelope_band=aligned(band),
        untaper=aligned(np.sqrt(own[0] / np.maximum(own, 0.1 * own[0]))),
        spectrum=zeros(2, bins),
        samples=zeros(2 * bins),
        envelope=zeros(2 * bins),
        channels=zeros(BANDS, 2 * bins),
        summary=zeros(bins),
        pitch=Pitch(),
    )


@kernel
def pitch_mask(state: Correlogram, heard: Real2, mask: Real1) -> None:
    """Fill `mask` (BANDS,) with zeros and ones, from the spectrum `heard` (2, bins)."""
    bins, spectrum, summary = state.summary.size, state.spectrum, state.summary
    flat = shaped(spectrum, (2 * bins,))
    summary[:] = 0
    for band in range(BANDS):
        for start in range(0, bins, LANES):
            spectrum[:, span(start)] = heard[:, span(start)] * state.filters[band, span(start)]
        transform(state.inverse, flat, state.samples)
        for n in range(bins):
            state.envelope[n] = max(state.samples[2 * n], 0) + max(state.samples[2 * n + 1], 0)
        transform(state.forward, state.envelope, flat)
        for start in range(0, bins, LANES):
            k = span(start)
            spectrum[0, k], spectrum[1, k] = norm(spectrum[:, k]) * state.envelope_band[k], 0.0
        lags = state.channels[band]
        transform(state.inverse, flat, lags)
        scale = 1 / (lags[0] + 1e-20)
        for start in range(0, bins, LANES):
            k = span(start)
            lags[k] *= state.untaper[k] * scale
            summary[k] += lags[k] * (1 / BANDS)
    period, best = 0, 0.0
    for lag in range(state.shortest, state.longest):
        score = summary[lag] * (1 - state.short_period_bias * lag / state.longest)
        if score > best and summary[lag] > VOICED and summary[lag - 1] <= summary[lag] >= summary[lag + 1]:
            period, best = lag, score
    state.pitch.hz = state.lag_hz / period if period else 0.0
    for band in range(BANDS):
        mask[band] = period > 0 and state.channels[band, period] > AGREES


class PitchMask(NamedTuple):
    correlogram: Correlogram
    band_mask: Real1  # (BANDS,)
    spread: Real2  # (BANDS, bins)

    @split_complex
    @kernel
    def estimate(self, frame: MethodFrame) -> None:
        if frame.now.scale:
            pitch_mask(self.correlogram, frame.spectra[frame.references[0]], self.band_mask)
            multiply_vector(self.band_mask, self.spread, frame.gain)


def make_pitch(setup: Setup) -> PitchMask:
    return PitchMask(
        correlogram=make_correlogram(setup.layout.timing, setup.config.as_published),
        band_mask=zeros(BANDS),
        spread=aligned(triangles(setup.frequency_hz)),
    )
