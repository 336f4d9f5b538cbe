"""Incremental analysis and overlap-add, with windows that windows.py shapes for the latency."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtsep.dsp.offset import Offsets, make_offsets, remove_offset
from rtsep.runtime.fft import Fourier, make_forward, make_inverse, transform
from rtsep.runtime.jit import Real1, Real2, Real3, Whole1, aligned, kernel, zeros
from rtsep.runtime.lanes import LANES, absolute, clip, copy, span, where
from rtsep.runtime.native import shaped

LOUDEST = 1e6  # keeps powers inside float32
_FINITE = 3e38


class Analysis(NamedTuple):
    fourier: Fourier
    window: Real1  # (size,)
    columns: Whole1  # (signals,) where each signal lies in a row of input
    trims: Real1  # (signals,) calibration gains
    offsets: Offsets
    history: Real2  # (signals, size + room for a hop)
    windowed: Real1  # scratch
    spectra: Real3  # (signals, 2, size / 2)


class Synthesis(NamedTuple):
    fourier: Fourier
    window: Real1  # covers the end of the frame only
    frame: Real1  # scratch
    pending: Real2  # (signals, window + hop) the overlap-add in progress


def make_analysis(
    window: NDArray[np.floating], hop: int, rate_hz: int, columns: list[int], trims: NDArray[np.floating]
) -> Analysis:
    size, signals = window.size, len(columns)
    return Analysis(
        fourier=make_forward(size),
        window=aligned(window),
        columns=aligned(columns, np.int64),
        trims=aligned(trims),
        offsets=make_offsets(signals, hop / rate_hz),
        history=zeros(signals, size + 16 * -(-hop // 16)),
        windowed=zeros(size),
        spectra=zeros(signals, 2, size // 2),
    )


def make_synthesis(size: int, window: NDArray[np.floating], hop: int, signals: int) -> Synthesis:
    return Synthesis(
        fourier=make_inverse(size),
        window=aligned(window),
        frame=zeros(size),
        pending=zeros(signals, window.size + hop),
    )


@kernel
def analyse(analysis: Analysis, samples: Real2, centred: bool) -> None:
    """Take in one hop of `samples` (hop, columns) and renew the spectra. Non-finite samples count as silence."""
    size, hop = analysis.window.size, len(samples)
    for signal in range(analysis.columns.size):
        history, column = analysis.history[signal], analysis.columns[signal]
        fresh = history[size:]
        for n in range(hop):
            fresh[n] = samples[n, column]
        for start in range(0, hop, LANES):
            k = span(start)
            value = where(absolute(fresh[k]) < _FINITE, fresh[k], 0.0)
            fresh[k] = clip(value, -LOUDEST, LOUDEST) * analysis.trims[signal]
        if centred:
            remove_offset(analysis.offsets, signal, fresh[:hop])
        for start in range(0, size, LANES):
            k = span(start)
            history[k] = history[span(start + hop)]
            analysis.windowed[k] = history[k] * analysis.window[k]
        transform(analysis.fourier, analysis.windowed, shaped(analysis.spectra[signal], (size,)))


@kernel
def synthesise(synthesis: Synthesis, spectra: Real3, out: Real2) -> None:
    """Overlap-add `spectra` (signals, 2, bins), and give the finished hop in `out` (signals, hop)."""
    size, length, hop = synthesis.frame.size, synthesis.window.size, out.shape[1]
    tail = synthesis.frame[size - length :]
    for signal in range(len(out)):
        transform(synthesis.fourier, shaped(spectra[signal], (size,)), synthesis.frame)
        pending = synthesis.pending[signal]
        earlier = pending[hop:]
        for n in range(length):
            tail[n] = tail[n] * synthesis.window[n] + earlier[n]
        copy(tail, pending)
        copy(tail[:hop], out[signal])
