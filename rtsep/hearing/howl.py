"""Notice acoustic feedback and turn the gain down until it stops.

A howl is a steady tone that grows or is near the ceiling, or any steady sound that pins the limiter. If turning down
does not make it quieter at the microphone, it came from outside, and the gain is given back.
"""

import math
from typing import NamedTuple

from rtsep.runtime.jit import Real1, kernel
from rtsep.runtime.records import Record

TONAL_SHARE, TONE_BINS = 0.8, 3  # of the power, within this many bins of the peak
LOWEST_BIN = 14  # below about 450 Hz, a voice's fundamental can be as steady
DIP_DB, STEADY_DB = 1.0, 2.0  # speech never holds its level this well
SAG_DB_PER_S = 8.0  # a howl sags as it settles on one frequency
TONE_S, GROWTH_DB, NEAR_CEILING_DB = 0.2, 12.0, 6.0
PINNED_BELOW, PINNED_S = 0.95, 0.26  # the limiter's gain
BASS_SHARE = 0.03
NARROW_BINS, SHRILL_S, SHRILL_LEAK = 12.0, 0.19, 0.05  # a mask chops a howl into bursts, so shrill moments add up
VOWEL_WEIGHT = 0.4  # a sound with bass in it must pin the limiter for longer
MISTAKEN_S, RESUMED_DB = 3.0, 10.0  # if a voice comes back this near while the gain is down, it was no howl
CUT_DB_PER_S, DEEPEST_DB, ENDED_DB = 200.0, 45.0, 20.0
LEAST_CUT_DB = 12.0
HOLD_S, RECOVERY_DB_PER_S = 10.0, 0.5  # the hold triples with each howl
RETURN_DB_PER_S = 300.0
SETTLE_FRAMES = 6  # until an onset has filled the analysis window


class Watch(Record):
    cut_db: float = 0.0  # in force
    wanted_db: float = 0.0  # once the howl has ended
    before_db: float = 0.0  # what that was before this howl
    cutting: bool = False
    outside: bool = False  # the sound did not yield to a cut
    howl_db: float = 0.0  # its level at the microphone
    peak_bin: int = 0
    tone_frames: int = 0
    start_db: float = 0.0  # of the tone
    highest_db: float = 0.0
    pinned_so_far_s: float = 0.0
    pinned_db: float = 0.0
    shrill_so_far_s: float = 0.0
    since_s: float = 0.0  # the last howl ended
    howls: int = 0


class HowlGuard(NamedTuple):
    step_s: float
    now: Watch


def make_howl_guard(step_s: float) -> HowlGuard:
    return HowlGuard(step_s=step_s, now=Watch())


@kernel
def _has_bass(power: Real1) -> bool:
    return bool(power[:LOWEST_BIN].sum() > BASS_SHARE * power.sum())


@kernel
def _is_howling(guard: HowlGuard, power: Real1, level_db: float, output_db: float, limiter_gain: float) -> bool:
    now, peak = guard.now, power.argmax()
    tonal = peak >= LOWEST_BIN and power[peak - TONE_BINS : peak + TONE_BINS + 1].sum() > TONAL_SHARE * power.sum()
    if tonal and abs(int(peak) - now.peak_bin) <= 1 and level_db > now.highest_db - DIP_DB:
        now.tone_frames, now.highest_db = now.tone_frames + 1, max(now.highest_db, level_db)
    else:
        now.tone_frames, now.peak_bin, now.highest_db = 0, int(peak), level_db
    now.start_db = level_db if now.tone_frames <= SETTLE_FRAMES else now.start_db
    pinned = limiter_gain < PINNED_BELOW and level_db > now.pinned_db - STEADY_DB
    now.pinned_db = max(now.pinned_db - SAG_DB_PER_S * guard.step_s, level_db) if pinned else level_db
    now.pinned_so_far_s = (
        now.pinned_so_far_s + guard.step_s * (VOWEL_WEIGHT if _has_bass(power) else 1) if pinned else 0
    )
    growing = level_db > now.start_db + GROWTH_DB and output_db > -4 * NEAR_CEILING_DB
    ringing = now.tone_frames * guard.step_s > TONE_S and (growing or output_db > -NEAR_CEILING_DB)
    squares = 0.0
    for value in power:
        squares += 1.0 * value * value
    shrill = (
        output_db > -2 * NEAR_CEILING_DB and (1.0 * power.sum()) ** 2 < NARROW_BINS * squares and not _has_bass(power)
    )
    now.shrill_so_far_s = min(
        max(now.shrill_so_far_s + guard.step_s * (1 if shrill else -SHRILL_LEAK), 0.0), 1.1 * SHRILL_S
    )
    return bool(ringing or now.pinned_so_far_s > PINNED_S or (shrill and now.shrill_so_far_s > SHRILL_S))


@kernel
def watch(guard: HowlGuard, power: Real1, output_db: float, limiter_gain: float) -> float:
    """The gain to apply. `power` (bins,) is the microphone's, and `output_db` is against the ceiling."""
    now, step_s = guard.now, guard.step_s
    level_db = 10 * math.log10(power.sum() + 1e-30)
    howling = _is_howling(guard, power, level_db, output_db, limiter_gain)
    resumed = level_db > now.howl_db - RESUMED_DB and _has_bass(power)
    now.since_s += step_s
    if now.cutting:
        if level_db < now.howl_db - ENDED_DB or (now.cut_db >= DEEPEST_DB and level_db < now.howl_db - 6):
            now.cutting, now.since_s, now.howls = False, 0, now.howls + 1
            now.wanted_db = now.cut_db = min(max(now.cut_db, now.before_db + LEAST_CUT_DB), DEEPEST_DB)
        elif now.cut_db >= DEEPEST_DB:
            now.cutting, now.outside, now.wanted_db = False, True, now.before_db
        else:
            now.cut_db += CUT_DB_PER_S * step_s
    elif now.outside:
        now.outside = now.howl_db - ENDED_DB < level_db < now.howl_db + ENDED_DB / 2
    elif howling:
        now.cutting, now.howl_db, now.before_db = True, level_db, now.wanted_db
    elif resumed and 0.1 < now.since_s < MISTAKEN_S and now.wanted_db > now.before_db:
        now.wanted_db, now.howls = now.before_db, now.howls - 1
    if not now.cutting:
        if now.since_s > HOLD_S * 3.0 ** min(now.howls - 1, 3):
            now.wanted_db = max(now.wanted_db - RECOVERY_DB_PER_S * step_s, 0.0)
        now.cut_db = max(now.wanted_db, now.cut_db - RETURN_DB_PER_S * step_s)
    return 10 ** (-now.cut_db / 20)
