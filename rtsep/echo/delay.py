"""Find whether the playback is in the microphone, and how late, by their phase-transformed cross-correlation.

Lags before zero are searched too. Playback that follows the microphone is its own sound passed on, such as rtsep's
output on headphones, and cancelling that would cancel the talker.
"""

import math
from typing import NamedTuple

import numpy as np

from rtsep.runtime.fft import Fourier, make_forward, make_inverse, transform
from rtsep.runtime.jit import Real1, Real2, Real3, Whole1, aligned, decay_per_step, kernel, zeros
from rtsep.runtime.lanes import LANES, absolute, conj, maximum, norm, span, splat, sqrt, total
from rtsep.runtime.native import shaped
from rtsep.runtime.records import Record

EARLY_BLOCKS, LATE_BLOCKS = 4, 18  # searched: from 70 ms early to 280 ms late
ROWS = EARLY_BLOCKS + LATE_BLOCKS
ROWS_PER_BLOCK = 8  # that are turned into lags, in turn
MEMORY_S = 1.0  # longer finds a fainter echo, but drift smears its peak
FAINT = 1e-3  # of the playback's mean power: a weaker bin is not raised to count as much as the others


class Peak(Record):
    lag: int = 0  # samples by which the microphone follows the playback
    clarity: float = 0.0  # its height over the correlation's RMS; chance alone gives up to about 5.5
    blocks: int = 0
    mean_power: float = 0.0  # of a bin of the playback


class DelayFinder(NamedTuple):
    forward: Fourier
    inverse: Fourier
    memory: float
    window: Real1  # (2 * block,)
    played: Real3  # (LATE_BLOCKS, 2, block) whitened spectra, in a ring
    heard: Real3  # (EARLY_BLOCKS + 1, 2, block) likewise
    cross: Real3  # (ROWS, 2, block) for each whole number of blocks between them
    heights: Real1  # (ROWS,) of each row's peak
    lags: Whole1
    energies: Real1
    samples: Real1  # scratch
    peak: Peak


def make_delay_finder(block: int, block_s: float) -> DelayFinder:
    return DelayFinder(
        forward=make_forward(2 * block),
        inverse=make_inverse(2 * block),
        memory=decay_per_step(block_s, MEMORY_S),
        window=aligned(np.hanning(2 * block)),
        played=zeros(LATE_BLOCKS, 2, block),
        heard=zeros(EARLY_BLOCKS + 1, 2, block),
        cross=zeros(ROWS, 2, block),
        heights=zeros(ROWS),
        lags=zeros(ROWS, dtype=np.int64),
        energies=zeros(ROWS),
        samples=zeros(2 * block),
        peak=Peak(),
    )


@kernel
def _analyse(finder: DelayFinder, signals: Real2, spectrum: Real2) -> float:
    """The spectrum of the sum of the last two blocks of `signals`. Returns its mean power."""
    size = finder.window.size
    for start in range(0, size, LANES):
        summed = splat(0.0)
        for signal in range(len(signals)):
            summed += signals[signal, span(signals.shape[1] - size + start)]
        finder.samples[span(start)] = summed * finder.window[span(start)]
    transform(finder.forward, finder.samples, shaped(spectrum, (size,)))
    power = splat(0.0)
    for start in range(0, size // 2, LANES):
        power += norm(spectrum[:, span(start)])
    return total(power) / (size // 2)


@kernel
def _search_row(finder: DelayFinder, row: int) -> None:
    """Half a block to either side of the row's own lag."""
    lags, block = finder.samples, finder.cross.shape[2]
    transform(finder.inverse, shaped(finder.cross[row], (2 * block,)), lags)
    energy = height = splat(0.0)
    for start in range(0, block // 2, LANES):
        after, before = lags[span(start)], lags[span(3 * block // 2 + start)]
        energy += after * after + before * before
        height = maximum(height, maximum(absolute(after), absolute(before)))
    finder.energies[row] = total(energy)
    lags[span(block // 2)] = height
    finder.heights[row] = lags[block // 2 + lags[block // 2 : block // 2 + LANES].argmax()]
    for lag in range(-block // 2, block // 2):
        if abs(lags[lag]) == finder.heights[row]:
            finder.lags[row] = (row - EARLY_BLOCKS) * block + lag


@kernel
def find_delay(finder: DelayFinder, playback: Real2, microphone: Real2) -> None:
    """Take in a block, with which `playback` (channels, any) and `microphone` (1, any) end, and renew the peak."""
    peak, block = finder.peak, finder.cross.shape[2]
    peak.blocks += 1
    played, heard = finder.played[peak.blocks % LATE_BLOCKS], finder.heard[peak.blocks % (EARLY_BLOCKS + 1)]
    peak.mean_power += (1 - finder.memory) * (_analyse(finder, playback, played) - peak.mean_power)
    _analyse(finder, microphone, heard)
    for start in range(0, block, LANES):
        k = span(start)
        played[:, k] *= 1 / sqrt(norm(played[:, k]) + (FAINT * peak.mean_power + 1e-30))
        heard[:, k] *= 1 / sqrt(norm(heard[:, k]) + 1e-30)
    for row in range(ROWS):
        late = row - EARLY_BLOCKS
        played = finder.played[(peak.blocks - max(late, 0)) % LATE_BLOCKS]
        heard = finder.heard[(peak.blocks + min(late, 0)) % (EARLY_BLOCKS + 1)]
        for start in range(0, block, LANES):
            k = span(start)
            finder.cross[row, :, k] = finder.cross[row, :, k] * finder.memory + heard[:, k] * conj(played[:, k])
    for index in range(ROWS_PER_BLOCK):
        _search_row(finder, (peak.blocks * ROWS_PER_BLOCK + index) % ROWS)
    best, searched = finder.heights.argmax(), 0
    for energy in finder.energies:
        searched += energy > 0
    is_complete = peak.blocks * ROWS_PER_BLOCK >= 2 * ROWS  # so that a peak before zero has had its chance
    peak.lag = finder.lags[best]
    peak.clarity = (
        is_complete * finder.heights[best] / math.sqrt(finder.energies.sum() / (searched * block + 1) + 1e-30)
    )
