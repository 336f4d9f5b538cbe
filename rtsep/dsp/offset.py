"""Take out a microphone's constant offset, which in MEMS microphones can be far larger than the sound itself.

A signal with no such offset is left exactly as it is.
"""

import math
from typing import NamedTuple

import numpy as np

from rtsep.runtime.jit import Real1, kernel, rate_per_step, zeros

MEMORY_S = 1.0
FOUND_ABOVE, LOST_BELOW = 0.25, 0.02  # of the RMS; at first, when the mean is unsure, it must be nearly all of it


class Offsets(NamedTuple):
    """Each array is (signals,)."""

    rate: float
    hops: Real1  # heard so far
    mean: Real1  # running means of the samples
    power: Real1  # and of their squares
    removed: Real1


def make_offsets(signals: int, hop_s: float) -> Offsets:
    return Offsets(
        rate=rate_per_step(hop_s, MEMORY_S),
        hops=zeros(signals),
        mean=zeros(signals),
        power=zeros(signals),
        removed=zeros(signals),
    )


@kernel
def remove_offset(offsets: Offsets, signal: int, samples: Real1) -> None:
    mean = power = np.float32(0)
    for n in range(samples.size):
        mean += samples[n]
        power += samples[n] * samples[n]
    if not power:
        offsets.hops[signal] = offsets.removed[signal] = 0
        return
    offsets.hops[signal] = min(offsets.hops[signal] + 1, 1e6)
    rate = max(offsets.rate, 1 / offsets.hops[signal])
    offsets.mean[signal] += rate * (mean / samples.size - offsets.mean[signal])
    offsets.power[signal] += rate * (power / samples.size - offsets.power[signal])
    unsure = 1 - min(4 * offsets.rate * offsets.hops[signal], 1.0)
    least = LOST_BELOW if offsets.removed[signal] else FOUND_ABOVE + (0.97 - FOUND_ABOVE) * unsure
    wanted = offsets.mean[signal] if abs(offsets.mean[signal]) > least * math.sqrt(offsets.power[signal]) else 0.0
    before = wanted if offsets.hops[signal] == 1 else offsets.removed[signal]
    for n in range(samples.size if wanted or before else 0):
        samples[n] -= before + (wanted - before) * (n + 1) / samples.size
    offsets.removed[signal] = wanted
