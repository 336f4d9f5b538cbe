"""What the loudspeaker made of the playback: it is late, runs on a clock of its own, and flattens its peaks.

The delay, its drift and a cubic term are each followed by a small Kalman filter. The room is left to paths.py.
"""

import math
from typing import NamedTuple

from rtsep.runtime.jit import Real2, aligned, kernel, zeros
from rtsep.runtime.lanes import LANES, copy, span, splat, total
from rtsep.runtime.records import Record
from rtsep.runtime.sinc import PHASES, sinc_filters

TAPS = 16
LEAD_S = 0.003  # that the paths start before the echo's peak
JITTER_S = 3.4e-6  # of the delay in a block: real devices slip by whole samples, and less would take long to follow
DRIFT, DRIFT_CHANGE = 1e-4, 4e-8  # as shares of the rate: expected at first, and gained in a block
CUBIC_VARIANCE, CUBIC_CHANGE = 0.02, 2e-6  # likewise, of the cubic term at the peak
CUBIC_RANGE = (-0.33, 0.05)  # beyond the first, the peaks would fold over
TRUST = 0.4  # neighbouring bins and blocks are not independent, so their evidence counts for this much


class Estimates(Record):
    delay: float = 0.0  # in samples
    drift: float = 0.0  # samples a block
    delay_variance: float = 0.0
    covariance: float = 0.0
    drift_variance: float = 0.0
    peak: float = 0.0  # the largest sample so far
    cubic: float = 0.0  # the sound is x + cubic * x^3 / peak^2
    cubic_variance: float = CUBIC_VARIANCE


class Loudspeaker(NamedTuple):
    rate_hz: int
    filters: Real2
    history: Real2  # (channels, many blocks) of playback, ending with the block that is filling
    sound: Real2  # (channels, 2 * block) the last block and this one, delayed and distorted
    cubes: Real2  # what the cubic term multiplies
    now: Estimates


def make_loudspeaker(channels: int, block: int, blocks: int, rate_hz: int) -> Loudspeaker:
    return Loudspeaker(
        rate_hz=rate_hz,
        filters=aligned(sinc_filters(TAPS, 1.0, 6.0)),
        history=zeros(channels, blocks * block),
        sound=zeros(channels, 2 * block),
        cubes=zeros(channels, 2 * block),
        now=Estimates(),
    )


@kernel
def start_at(speaker: Loudspeaker, lag: int) -> None:
    """For an echo whose peak is so late. One that is hardly late leaves no room to read between samples."""
    now, block = speaker.now, speaker.sound.shape[1] // 2
    now.delay = max(lag - LEAD_S * speaker.rate_hz, TAPS / 2) if lag >= TAPS else 0.0
    now.drift = now.delay_variance = now.covariance = 0.0
    now.drift_variance = (DRIFT * block) ** 2


@kernel
def sound_out(speaker: Loudspeaker, blocks_ago: int, first: int, end: int) -> None:
    """Fill these samples of the second half of `sound` and `cubes`."""
    now, block = speaker.now, speaker.sound.shape[1] // 2
    start = speaker.history.shape[1] - (blocks_ago + 1) * block
    for channel in range(len(speaker.history)):
        played = speaker.history[channel]
        for n in range(first, end):
            value = played[start + n]
            if now.delay:
                position = min(n - now.delay - now.drift * n / block, n - TAPS / 2)
                whole = math.floor(position)
                taps, summed = speaker.filters[int((position - whole) * PHASES + 0.5)], splat(0.0)
                for tap in range(0, TAPS, LANES):
                    summed += taps[span(tap)] * played[span(start + whole + tap - TAPS // 2 + 1)]
                value = total(summed)
            cube = value * (value / (now.peak + 1e-20)) ** 2
            speaker.sound[channel, block + n], speaker.cubes[channel, block + n] = value + now.cubic * cube, cube


@kernel
def next_block(signals: Real2, block: int) -> None:
    """Move each signal a block back, and clear its last block."""
    for signal in range(len(signals)):
        row = signals[signal]
        copy(row[block:], row)
        row[row.size - block :] = 0


@kernel
def raise_peak(now: Estimates, peak: float) -> None:
    """Louder playback than ever reaches a part of the loudspeaker's curve that is not yet known."""
    if peak > now.peak:
        now.cubic_variance = min(now.cubic_variance + (1 - now.peak / peak) * CUBIC_VARIANCE, CUBIC_VARIANCE)
        now.peak = peak


@kernel
def follow_delay(speaker: Loudspeaker, evidence: float, information: float, longest: float) -> None:
    """A block says that the delay is `evidence / information` samples more, with the variance 1 / `information`."""
    now, block = speaker.now, speaker.sound.shape[1] // 2
    if not now.delay:
        return
    now.delay_variance += 2 * now.covariance + now.drift_variance + (JITTER_S * speaker.rate_hz) ** 2
    now.covariance += now.drift_variance
    now.drift_variance += (DRIFT_CHANGE * block) ** 2
    share = TRUST / (1 + now.delay_variance * information * TRUST)
    now.drift += now.covariance * share * evidence
    now.delay = min(max(now.delay + now.drift + now.delay_variance * share * evidence, TAPS / 2), longest)
    now.drift_variance -= now.covariance**2 * share * information
    now.covariance -= now.covariance * now.delay_variance * share * information
    now.delay_variance -= now.delay_variance**2 * share * information


@kernel
def follow_distortion(now: Estimates, evidence: float, information: float) -> None:
    now.cubic_variance = 1 / (1 / min(now.cubic_variance + CUBIC_CHANGE, CUBIC_VARIANCE) + TRUST * information)
    now.cubic = min(max(now.cubic + now.cubic_variance * TRUST * evidence, CUBIC_RANGE[0]), CUBIC_RANGE[1])
