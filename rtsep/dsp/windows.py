"""Frame size, hop and windows for a sample rate and a latency.

The analysis window is always 32 ms long. For a shorter delay it ends abruptly, and only its last part is resynthesised.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rtsep.runtime.fft import size_for

BINS = 256  # that estimates are made for, at most: up to about 8 kHz
PITCH_HZ = (70.0, 500.0)  # of a voice, as far as the analysis window resolves it
FRAME_MS, STEP_MS, SHORTEST_STEP_MS = 32, 8, 7


@dataclass(frozen=True)
class Timing:
    """Lengths are in samples."""

    rate_hz: int
    size: int  # of the transform
    frame: int  # of the analysis window
    overlap: int  # of the synthesis window
    hop: int
    hops_per_estimate: int

    @property
    def delay(self) -> int:
        return self.overlap - 1

    @property
    def step_s(self) -> float:
        """From one estimate to the next."""
        return self.hop * self.hops_per_estimate / self.rate_hz

    @property
    def bin_hz(self) -> float:
        return self.rate_hz / self.size

    @property
    def all_frequency_hz(self) -> NDArray[np.floating]:
        return (np.arange(self.size // 2) + 0.5) * self.bin_hz

    @property
    def frequency_hz(self) -> NDArray[np.floating]:
        """Of the bins that estimates are made for."""
        return self.all_frequency_hz[:BINS]


def plan(rate_hz: int, latency_ms: float) -> Timing:
    frame = rate_hz * FRAME_MS // 1000
    overlap = 2 * int(rate_hz * latency_ms / 2000 + 1e-9)
    hops_per_estimate = math.ceil(rate_hz * SHORTEST_STEP_MS / 1000 / (overlap // 2))
    hop = min(overlap // 2, rate_hz * STEP_MS // (1000 * hops_per_estimate))
    return Timing(
        rate_hz=rate_hz,
        size=size_for(frame),
        frame=frame,
        overlap=overlap,
        hop=hop,
        hops_per_estimate=hops_per_estimate,
    )


def _rise(length: int) -> NDArray[np.floating]:
    return np.sin(np.pi / 2 * (np.arange(length) + 0.5) / length)


def windows(timing: Timing) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    """Analysis (size,) and synthesis (overlap,) windows, whose product overlap-adds to exactly one."""
    fall = _rise(timing.overlap // 2)[::-1]
    analysis = np.concatenate([np.zeros(timing.size - timing.frame), _rise(timing.frame - fall.size), fall])
    product = np.concatenate([fall[::-1], fall]) ** 2
    phase = np.arange(timing.overlap) % timing.hop
    return analysis, product / np.bincount(phase, product)[phase] / analysis[-timing.overlap :]
