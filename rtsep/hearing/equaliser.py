"""Give each ear its gain in each band, by a minimum-phase filter on the samples.

A steep gain applied to the spectra would distort, since a short delay leaves their windows no room for its ringing.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtsep.runtime.fft import Fourier, make_inverse, size_for, transform
from rtsep.runtime.jit import Real1, Real2, Real3, aligned, kernel, zeros
from rtsep.runtime.lanes import LANES, copy, pair, span, splat, total
from rtsep.runtime.native import shaped
from rtsep.runtime.records import Record

LENGTH_S = 0.008  # resolves the lowest bands
SQUARINGS = 6  # exp(z) is that of z / 64, squared six times


class Glide(Record):
    hops_left: int = 0  # until the taps are as wanted
    is_flat: bool = True  # they are wanted to change nothing


class Equaliser(NamedTuple):
    glide_hops: int
    inverse: Fourier
    shapes: Real3  # (bands, 2, bins) the complex logarithm of the response to 1 dB in each band, over 2 ** SQUARINGS
    gain_db: Real2  # (ears, bands) that `wanted` is for
    wanted: Real2  # (ears, taps) the longest delay first
    applied: Real2  # at the end of this hop
    before: Real2  # and at its start
    history: Real2  # (signals, taps + hop)
    response: Real2  # (2, bins) scratch
    impulse: Real1  # scratch
    now: Glide


def _shapes(centres_hz: NDArray[np.floating], size: int, rate_hz: int) -> NDArray[np.floating]:
    """Gains are linear over log frequency between the centres. The least phase follows from the causal cepstrum."""
    fine = 8 * size
    octaves = np.log2(np.maximum(np.fft.rfftfreq(fine, 1 / rate_hz), 1))
    triangles = [np.interp(octaves, np.log2(centres_hz), row) for row in np.eye(centres_hz.size)]
    cepstra = np.fft.irfft(triangles)[:, : fine // 2] * np.r_[1, np.full(fine // 2 - 1, 2)]
    logarithms = np.fft.rfft(cepstra, fine)[:, 4::8] * math.log(10) / 20 / 2**SQUARINGS
    return np.stack([logarithms.real, logarithms.imag], axis=1)


def make_equaliser(
    centres_hz: NDArray[np.floating], ears: int, signals: int, rate_hz: int, hop: int, glide_hops: int
) -> Equaliser:
    size = size_for(round(2 * LENGTH_S * rate_hz))
    unchanged = np.tile(np.eye(size // 2)[-1], (ears, 1))
    return Equaliser(
        glide_hops=glide_hops,
        inverse=make_inverse(size),
        shapes=aligned(_shapes(centres_hz, size, rate_hz)),
        gain_db=zeros(ears, centres_hz.size),
        wanted=aligned(unchanged),
        applied=aligned(unchanged),
        before=aligned(unchanged),
        history=zeros(signals, size // 2 + hop),
        response=zeros(2, size // 2),
        impulse=zeros(size),
        now=Glide(),
    )


@kernel
def _design(state: Equaliser, ear: int) -> None:
    taps = state.wanted.shape[1]
    for start in range(0, taps, LANES):
        z = pair(0.0, 0.0)
        for band in range(len(state.shapes)):
            z += state.shapes[band, :, span(start)] * state.gain_db[ear, band]
        one = pair(1.0, 0.0)
        value = one + z * (one + z * (one + z * (one + z * 0.25) * (1 / 3)) * 0.5)
        for _ in range(SQUARINGS):
            value = value * value
        state.response[:, span(start)] = value
    transform(state.inverse, shaped(state.response, (2 * taps,)), state.impulse)
    for tap in range(taps):
        state.wanted[ear, tap] = state.impulse[taps - 1 - tap]


@kernel
def set_gains(state: Equaliser, gain_db: Real2) -> None:
    state.now.is_flat = True
    for ear in range(len(gain_db)):
        has_changed = False
        for band in range(gain_db.shape[1]):
            has_changed |= gain_db[ear, band] != state.gain_db[ear, band]
            state.gain_db[ear, band] = gain_db[ear, band]
            state.now.is_flat &= not gain_db[ear, band]
        if has_changed:
            _design(state, ear)
            state.now.hops_left = state.glide_hops


@kernel
def _filtered(taps: Real1, samples: Real1) -> float:
    summed = splat(0.0)
    for start in range(0, taps.size, LANES):
        summed += taps[span(start)] * samples[span(start)]
    return total(summed)


@kernel
def equalise(state: Equaliser, samples: Real2) -> None:
    """Filter `samples` (signals, hop) in place. Each signal is the next ear's."""
    (ears, taps), hop, hops_left = state.wanted.shape, samples.shape[1], state.now.hops_left
    for ear in range(ears if hops_left else 0):
        for start in range(0, taps, LANES):
            k = span(start)
            state.before[ear, k] = state.applied[ear, k]
            state.applied[ear, k] += (state.wanted[ear, k] - state.applied[ear, k]) * (1 / hops_left)
    state.now.hops_left = max(hops_left - 1, 0)
    for signal in range(len(samples)):
        history, out, ear = state.history[signal], samples[signal], signal % ears
        copy(history[hop:], history)
        copy(out, history[taps:])
        for n in range(0 if state.now.is_flat and not hops_left else hop):
            out[n] = _filtered(state.applied[ear], history[n + 1 :])
            if hops_left:
                out[n] += (_filtered(state.before[ear], history[n + 1 :]) - out[n]) * (hop - 1 - n) / hop
