"""End acoustic feedback, and only that.

Nothing in a steady sound tells whether it is the output coming back. So the guard tries it: it dips the gain around
the sound for a moment. A howl collapses at the microphone, returns with the gain, and collapses again after the same
round trip. Only then does the band get a lasting cap. A sound that carries on is remembered as an outside one.
"""

import math
from typing import NamedTuple

import numpy as np

from rtsep.runtime.jit import Real1, Real2, aligned, kernel, zeros
from rtsep.runtime.records import Record

NO_CAP_DB = 200.0
# For how long a sound must hold its level to be tried. Voices have bass, and can hold a vowel.
LOUD_S, LOUD_WITH_BASS_S, QUIET_S, QUIET_WITH_BASS_S = 0.07, 0.22, 0.2, 0.6
STEADY_DB, SAG_DB_PER_S = 3.0, 8.0  # a howl sags as it settles on one frequency
BASS_BANDS, BASS_SHARE = 3, 0.1
PASSED_DB = -15.0  # a quiet sound that the method removes is no howl
DIP_DB, DIP_BANDS, COLLAPSE_DB = 12.0, 2, 7.0
CONTROL_FALL_DB, CONTROL_SHARE = 5.0, 0.003  # if the bass below the dip falls too, the sound itself has stopped
PATIENCE_S, LONG_PATIENCE_S = 0.065, 0.3  # for the round trip of a hearing aid, and that of a sound server
LONG_AFTER_S, LONG_EVERY_S = 0.12, 10.0  # a loud sound that carries on for so long gets the long dip, so seldom
SAME_LAG_S, SAME_DB = 0.006, 3.0
# It must come back this near, and stay: for one time and then the other, so that no rhythm of beeps can keep step.
RETURN_DB, RETURN_S = 4.0, (0.052, 0.03)
PROMPT_S, FORGET_S = 0.3, 3.0
PROOF, PROOF_WITH_BASS = 2.0, 3.0  # a collapse counts 1 after a prompt return, and else a half
LOUD_MEMORY_S, QUIET_MEMORY_S = 2.0, 60.0  # of an outside sound
MARGINS_DB = (4.0, 3.0, 0.0, -2.0, -5.0)  # below the gain at which it howled, by distance in bands: a leak is broad
DEEPEST_METHOD_DB = -12.0  # of the method's gain at that moment, which may rise again
TRUST_S = 2.0  # after a howl, one collapse proves the next
HOLD_S, RECOVERY_DB_PER_S = 10.0, 0.5  # the hold triples each time that a howl comes back


class Watch(Record):
    time_s: float = 0.0
    steady_s: float = 0.0  # of the sound so far
    suspicion: float = 0.0  # at 1, it is tried
    highest_db: float = 0.0
    returned_s: float = 0.0  # for how long it has been back since a collapse
    has_bass: bool = False
    # The latest dip:
    dips: int = 0
    dipping: bool = False
    band: int = 0
    level_db: float = 0.0  # at the microphone, as it began
    control_db: float = 0.0
    gain_db: float = 0.0  # at which the sound was going round
    began_s: float = -math.inf
    ended_s: float = -math.inf
    patience_s: float = 0.0
    long_dip_s: float = -math.inf  # when the last long one began
    # What the dips have shown:
    lag_s: float = 0.0  # of the latest collapse
    collapsed_db: float = 0.0  # and the level that it fell from
    evidence: float = 0.0
    howl_s: float = -math.inf  # when the last howl was proved
    howls: int = 0
    relapses: int = 0


class HowlGuard(NamedTuple):
    step_s: float
    now: Watch
    lasting_db: Real1  # (bands,) caps on the gain, volume included
    pending_db: Real1  # those that the collapses so far would call for
    cap_db: Real1  # the lasting ones and the dip: the result
    outside_db: Real1  # the level of the last outside sound in each band
    outside_s: Real1  # and how long ago that was tried


class Loop(NamedTuple):
    """What goes round. Each array is (ears, bands)."""

    heard: Real2  # power at the reference microphones
    rendered: Real2  # and after the method
    gain_db: Real2  # applied to that, before the volume and the limiter


def make_howl_guard(bands: int, step_s: float) -> HowlGuard:
    return HowlGuard(
        step_s=step_s,
        now=Watch(),
        lasting_db=aligned(np.full(bands, NO_CAP_DB)),
        pending_db=aligned(np.full(bands, NO_CAP_DB)),
        cap_db=aligned(np.full(bands, NO_CAP_DB)),
        outside_db=aligned(np.full(bands, NO_CAP_DB)),
        outside_s=zeros(bands),
    )


@kernel
def _level_db(power: Real2, first: int, end: int) -> float:
    return 10 * math.log10(power[:, max(first, 0) : max(end, 0)].sum() + 1e-30)


@kernel
def _loudest(loop: Loop) -> tuple[int, int]:
    """The ear and the band with the most output."""
    found, most = (0, 0), 0.0
    for ear in range(len(loop.heard)):
        for band in range(loop.heard.shape[1]):
            power = loop.rendered[ear, band] * math.exp(loop.gain_db[ear, band] * math.log(10) / 10)
            found, most = ((ear, band), power) if power > most else (found, most)
    return found


@kernel
def _suspect(guard: HowlGuard, loop: Loop, band: int, is_loud: bool) -> bool:
    """Whether the sound around `band` has now held its level for long enough."""
    now, level_db = guard.now, _level_db(loop.heard, band - 1, band + 2)
    is_steady = level_db > now.highest_db - STEADY_DB
    now.highest_db = max(now.highest_db - SAG_DB_PER_S * guard.step_s, level_db) if is_steady else level_db
    now.steady_s = now.steady_s + guard.step_s if is_steady else 0.0
    now.has_bass = has_bass = _level_db(loop.heard, 0, BASS_BANDS) > level_db + 10 * math.log10(BASS_SHARE)
    is_passed = band >= BASS_BANDS and _level_db(loop.rendered, band - 1, band + 2) > level_db + PASSED_DB
    is_masked = _level_db(loop.rendered, band - 1, band + 2) < level_db - STEADY_DB
    if is_steady and is_loud:
        now.suspicion += guard.step_s / (LOUD_WITH_BASS_S if has_bass else LOUD_S)
    elif is_steady and is_passed:
        now.suspicion += guard.step_s / (QUIET_WITH_BASS_S if has_bass else QUIET_S)
    else:  # a mask chops a howl into bursts, so loud ones add up
        now.suspicion = max(now.suspicion - guard.step_s, 0.0) if is_masked and not has_bass else 0.0
    return bool(now.suspicion >= 1)


@kernel
def _patience_s(guard: HowlGuard, loop: Loop, band: int, is_loud: bool) -> float:
    """For how long to dip the gain now, if at all."""
    now, level_db = guard.now, _level_db(loop.heard, band - 1, band + 2)
    is_suspect, since_s = _suspect(guard, loop, band, is_loud), now.time_s - now.ended_s
    now.evidence = now.evidence if since_s < FORGET_S else 0.0
    is_alike = abs(band - now.band) <= 1 or is_loud  # another frequency may win the race back to the limit
    is_back = is_alike and level_db > now.level_db - RETURN_DB and now.steady_s > 0
    now.returned_s = now.returned_s + guard.step_s if is_back else 0.0
    is_expected = now.time_s - now.howl_s < TRUST_S or (now.evidence and since_s < PROMPT_S)
    if (now.evidence and now.returned_s > RETURN_S[now.dips % 2]) or (is_suspect and is_expected):
        return max(1.3 * now.lag_s, PATIENCE_S)
    if not is_suspect:
        return 0.0
    now.evidence = 0.0
    is_known = abs(level_db - guard.outside_db[band]) < SAME_DB
    if not is_known or guard.outside_s[band] > (LOUD_MEMORY_S if is_loud else QUIET_MEMORY_S):
        return PATIENCE_S
    now.suspicion = 1.0
    if is_loud and LONG_AFTER_S < since_s < now.steady_s and now.time_s - now.long_dip_s > LONG_EVERY_S:
        now.long_dip_s = now.time_s
        return LONG_PATIENCE_S
    return 0.0


@kernel
def _listen(guard: HowlGuard, loop: Loop, later_db: float, is_loud: bool) -> None:
    now, (ear, band) = guard.now, _loudest(loop)
    now.patience_s = _patience_s(guard, loop, band, is_loud)
    if now.patience_s:
        method_db = 10 * math.log10((loop.rendered[ear, band] + 1e-30) / (loop.heard[ear, band] + 1e-30))
        now.gain_db = loop.gain_db[ear, band] + later_db + min(max(method_db, DEEPEST_METHOD_DB), 0.0)
        now.dipping, now.band, now.began_s, now.dips = True, band, now.time_s, now.dips + 1
        now.level_db = _level_db(loop.heard, band - 1, band + 2)
        now.control_db = _level_db(loop.heard, 0, min(band - DIP_BANDS, BASS_BANDS))


@kernel
def _note_collapse(guard: HowlGuard) -> None:
    now, lag_s = guard.now, guard.now.time_s - guard.now.began_s
    is_again = abs(lag_s - now.lag_s) < SAME_LAG_S + 0.1 * lag_s
    is_same = is_again and abs(now.level_db - now.collapsed_db) < RETURN_DB
    is_prompt = now.began_s - now.ended_s < PROMPT_S + now.lag_s
    now.evidence = now.evidence + (1.0 if is_prompt else 0.5) if is_same and now.evidence else 1.0
    now.lag_s, now.collapsed_db = lag_s, now.level_db
    if now.evidence == 1:
        guard.pending_db[:] = NO_CAP_DB
    for band in range(min(now.band - 1, BASS_BANDS), guard.cap_db.size):
        if band >= 0 and abs(band - now.band) < len(MARGINS_DB):
            guard.pending_db[band] = min(guard.pending_db[band], now.gain_db - MARGINS_DB[abs(band - now.band)])
    if now.evidence >= (PROOF_WITH_BASS if now.has_bass else PROOF) or (is_again and now.time_s - now.howl_s < TRUST_S):
        for band in range(guard.cap_db.size):
            guard.lasting_db[band] = min(guard.lasting_db[band], guard.pending_db[band])
        now.relapses += now.howls > 0 and now.time_s - now.howl_s > HOLD_S
        now.howl_s, now.howls, now.evidence = now.time_s, now.howls + 1, 0.0


@kernel
def _judge(guard: HowlGuard, loop: Loop) -> None:
    now = guard.now
    level_db = _level_db(loop.heard, now.band - 1, now.band + 2)
    now.level_db = max(now.level_db, level_db)  # a howl grows until the dip has come round
    if level_db < now.level_db - COLLAPSE_DB:
        control_db = _level_db(loop.heard, 0, min(now.band - DIP_BANDS, BASS_BANDS))
        has_control = now.control_db > now.level_db + 10 * math.log10(CONTROL_SHARE)
        if not (has_control and control_db < now.control_db - CONTROL_FALL_DB):
            _note_collapse(guard)
    elif now.time_s - now.began_s > now.patience_s:
        guard.outside_db[now.band], guard.outside_s[now.band], now.evidence = now.level_db, 0.0, 0.0
        is_taken_for_a_howl = (
            guard.lasting_db[now.band] < NO_CAP_DB and abs(now.level_db - now.collapsed_db) < RETURN_DB
        )
        if is_taken_for_a_howl and now.time_s - now.howl_s < HOLD_S:
            guard.lasting_db[:], now.howl_s = NO_CAP_DB, -math.inf
    else:
        return
    now.dipping, now.ended_s, now.suspicion, now.highest_db = False, now.time_s, 0.0, level_db
    now.returned_s = 0.0
    now.steady_s = now.time_s - now.began_s if level_db > now.level_db - COLLAPSE_DB else 0.0


@kernel
def watch(guard: HowlGuard, loop: Loop, later_db: float, is_loud: bool) -> None:
    """Renew `cap_db`. `later_db` is the gain of the volume and the limiter, and `is_loud` that a limit is reached."""
    now = guard.now
    now.time_s += guard.step_s
    if now.dipping:
        _judge(guard, loop)
    else:
        _listen(guard, loop, later_db, is_loud)
    recovers = now.time_s - now.howl_s > HOLD_S * 3.0 ** min(now.relapses, 3)
    for band in range(guard.cap_db.size):
        guard.lasting_db[band] = min(guard.lasting_db[band] + recovers * RECOVERY_DB_PER_S * guard.step_s, NO_CAP_DB)
        guard.cap_db[band] = guard.lasting_db[band]
        guard.outside_s[band] += guard.step_s
        if now.dipping and abs(band - now.band) <= DIP_BANDS:
            guard.cap_db[band] = min(guard.cap_db[band], now.gain_db - DIP_DB)
