"""Turn down the wearer's voice. It is frontal, like the talker's, but far louder, and alike at both ears."""

import math
from typing import NamedTuple

from rtsep.runtime.jit import kernel
from rtsep.runtime.records import Record

RELEASE_DB_PER_S = 25.0
RISE_DB_PER_S, FALL_DB_PER_S, CREEP_DB_PER_S = 6.0, 1.0, 0.2  # of the usual level: with speech, and while ducking
LEARNING_S = 1.5
SPEECH_RANGE_DB, OWN_ABOVE_DB, BALANCE_DB = 12.0, 5.0, 4.0


class Loudness(Record):
    peak_db: float = -200.0  # of the latest syllables
    usual_db: float = -200.0  # of the other talkers
    heard_s: float = 0.0  # of speech so far


class OwnVoice(NamedTuple):
    step_s: float
    now: Loudness


def make_own_voice(step_s: float) -> OwnVoice:
    return OwnVoice(step_s=step_s, now=Loudness())


@kernel
def duck(state: OwnVoice, left: float, right: float, most_db: float) -> float:
    """The gain for a frame with these powers: down to the usual level, by at most `most_db`."""
    now, step_s = state.now, state.step_s
    level_db = 10 * math.log10(left + right + 1e-20)
    balanced = abs(10 * math.log10((left + 1e-20) / (right + 1e-20))) < BALANCE_DB
    now.peak_db = max(level_db if balanced else min(level_db, now.usual_db), now.peak_db - RELEASE_DB_PER_S * step_s)
    excess_db = now.peak_db - now.usual_db
    if now.heard_s < LEARNING_S:
        now.heard_s = 0.0 if level_db > now.usual_db + 2 * SPEECH_RANGE_DB else now.heard_s + step_s
        now.usual_db = max(now.usual_db, level_db - 2)
        return 1.0
    if excess_db > 0:
        now.usual_db += (CREEP_DB_PER_S if excess_db > OWN_ABOVE_DB else RISE_DB_PER_S) * step_s
        now.heard_s = 0.0 if excess_db > 2.5 * SPEECH_RANGE_DB else now.heard_s  # only noise had been heard
    elif excess_db > -SPEECH_RANGE_DB:
        now.usual_db -= FALL_DB_PER_S * step_s
    return 10 ** (-min(max(3 * (excess_db - OWN_ABOVE_DB / 2), 0.0), max(excess_db + 3, 0.0), most_db) / 20)
