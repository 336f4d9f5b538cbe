"""Volume, then a ceiling that no sample passes. The outputs share one gain, so a talker stays in place."""

import math
from typing import NamedTuple

from rtsep.runtime.jit import Real1, Real2, kernel, rate_per_step, zeros
from rtsep.runtime.records import Record

ATTACK_S, RELEASE_S = 0.001, 0.08  # quicker would distort, and slower would duck the words after a bang
VOLUME_S = 0.02
MARGIN = 0.9999  # so that rounding to 16 bits cannot cross the ceiling


class Gains(Record):
    """At the end of the last hop."""

    volume: float
    reduction: float = 1.0
    deepest: float = 1.0  # reduction so far


class Limiter(NamedTuple):
    attack: float  # the most that the gain falls per sample, where the hop gives warning of a peak
    release: float
    glide: float  # per hop
    held: Gains
    gains: Real1  # (hop,) scratch


def make_limiter(rate_hz: int, hop: int, volume: float) -> Limiter:
    return Limiter(
        attack=1 / (ATTACK_S * rate_hz),
        release=rate_per_step(1 / rate_hz, RELEASE_S),
        glide=rate_per_step(hop / rate_hz, VOLUME_S),
        held=Gains(volume=volume),
        gains=zeros(hop),
    )


@kernel
def limit(limiter: Limiter, samples: Real2, outputs: int, volume: float, ceilings: Real1) -> None:
    """Scale `samples` (signals, hop) in place. The first `outputs` set the gain; any parts after them follow it.

    `ceilings` are the left output's and the right's.
    """
    hop, gains = samples.shape[1], limiter.gains
    before = limiter.held.volume
    limiter.held.volume += limiter.glide * (volume - before)
    slope = (limiter.held.volume - before) / hop
    over = 0
    for signal in range(len(samples)):
        row, ceiling = samples[signal], MARGIN * ceilings[min(signal, 1)]
        for n in range(hop):
            value = row[n] * (before + slope * n)
            row[n] = value if math.fabs(value) < 1e30 else 0.0
            over += math.fabs(value) > ceiling
    if not over and limiter.held.reduction > MARGIN:
        return
    allowed = 1.0
    for n in range(hop - 1, -1, -1):
        allowed += limiter.attack
        for output in range(outputs):
            ceiling = MARGIN * ceilings[min(output, 1)]
            allowed = min(allowed, ceiling / max(math.fabs(samples[output, n]), ceiling))
        gains[n] = allowed
    gain = limiter.held.reduction
    for n in range(hop):
        gain = min(gains[n], gain + limiter.release * (1 - gain))
        for signal in range(len(samples)):
            samples[signal, n] *= gain
    limiter.held.reduction = gain
    limiter.held.deepest = min(limiter.held.deepest, gain)
