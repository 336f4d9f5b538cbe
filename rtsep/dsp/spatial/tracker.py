"""Turn the mixture's passing components into talkers that last through their pauses."""

import math
from typing import NamedTuple

from rtsep.dsp.angles import turn, wrap
from rtsep.dsp.spatial.mixture import BIRTH_SHARE, SLOTS, Mixture, seed
from rtsep.runtime.jit import Real1, inline, kernel, rate_per_step, zeros
from rtsep.runtime.records import Counter

TRACKS = 8
MATCH_DEG = 15.0
LEAST_SHARE, LEAST_PRESENCE = 0.07, 0.2
LEAST_PROMINENCE = 1.7  # of the component's peak, over a flat histogram
EARNING, LONGEST_PAUSE_S = 10.0, 12.0  # a second of speech earns this many seconds of life
CONFIRMED_S = 0.15  # of speech, before a track counts as a talker
TURN_GAP_S = 0.8
LEAD = 0.8  # of the way from a component's mean to its latest evidence, which keeps up with a walker
BEARING_S, ACTIVITY_S = 0.1, 0.15


class Tracker(NamedTuple):
    step_s: float
    bearing_rate: float
    activity_rate: float
    issued: Counter  # talkers numbered so far
    number: Real1  # (TRACKS,) counts from 1; 0 until confirmed
    bearing_deg: Real1
    activity: Real1  # 0 to 1
    life_s: Real1  # 0 marks a free slot
    quiet_s: Real1  # since the talker was last heard
    spoken_s: Real1
    presence: Real1  # their share of the latest evidence
    turn_s: Real1  # since they began to speak after a pause


def make_tracker(step_s: float) -> Tracker:
    return Tracker(
        step_s=step_s,
        bearing_rate=rate_per_step(step_s, BEARING_S),
        activity_rate=rate_per_step(step_s, ACTIVITY_S),
        issued=Counter(),
        number=zeros(TRACKS),
        bearing_deg=zeros(TRACKS),
        activity=zeros(TRACKS),
        life_s=zeros(TRACKS),
        quiet_s=zeros(TRACKS),
        spoken_s=zeros(TRACKS),
        presence=zeros(TRACKS),
        turn_s=zeros(TRACKS),
    )


@inline
def _is_speaking(mixture: Mixture, i: int) -> bool:
    prominence = mixture.span_deg * mixture.weight[i] / (math.sqrt(2 * math.pi) * max(mixture.spread_deg[i], 1.0))
    return mixture.weight[i] > LEAST_SHARE and prominence > LEAST_PROMINENCE and mixture.presence[i] > LEAST_PRESENCE


@kernel
def nearest_track(tracker: Tracker, bearing_deg: float, reach_deg: float) -> int:
    """The slot of the living track nearest to a bearing, or -1 if none is within reach."""
    found = -1
    for t in range(TRACKS):
        apart_deg = abs(turn(tracker.bearing_deg[t], bearing_deg))
        if tracker.life_s[t] > 0 and apart_deg <= reach_deg:
            found, reach_deg = t, apart_deg
    return found


@kernel
def track(tracker: Tracker, mixture: Mixture) -> None:
    for t in range(TRACKS):
        tracker.quiet_s[t] += tracker.step_s
        tracker.presence[t] = 0
        tracker.turn_s[t] = 0 if tracker.quiet_s[t] > TURN_GAP_S else tracker.turn_s[t] + tracker.step_s
    for i in range(SLOTS):
        if not _is_speaking(mixture, i):
            continue
        t = nearest_track(tracker, float(mixture.mean_deg[i]), MATCH_DEG)
        if t < 0:
            t = int(tracker.life_s.argmin())
            tracker.bearing_deg[t] = mixture.mean_deg[i]
            tracker.number[t] = tracker.activity[t] = tracker.life_s[t] = tracker.spoken_s[t] = tracker.turn_s[t] = 0
        step_deg = tracker.bearing_rate * turn(mixture.mean_deg[i] + LEAD * mixture.lead_deg[i], tracker.bearing_deg[t])
        tracker.bearing_deg[t] = wrap(tracker.bearing_deg[t] + step_deg)
        tracker.life_s[t] = min(tracker.life_s[t] + (EARNING + 1) * tracker.step_s, LONGEST_PAUSE_S)
        tracker.spoken_s[t] += tracker.step_s
        tracker.quiet_s[t], tracker.presence[t] = 0, mixture.presence[i]
    for t in range(TRACKS):
        tracker.life_s[t] = max(tracker.life_s[t] - tracker.step_s, 0.0)
        for other in range(TRACKS):  # of two tracks that have met, the one that has spoken more goes on
            met = abs(turn(tracker.bearing_deg[t], tracker.bearing_deg[other])) < MATCH_DEG / 2
            if met and tracker.life_s[other] > 0 and tracker.spoken_s[other] > tracker.spoken_s[t]:
                tracker.life_s[t] = 0
        tracker.activity[t] += tracker.activity_rate * ((tracker.quiet_s[t] == 0) - tracker.activity[t])
        if tracker.life_s[t] == 0:
            tracker.number[t] = tracker.activity[t] = 0
        elif tracker.number[t]:
            seed(mixture, float(tracker.bearing_deg[t]), BIRTH_SHARE)  # ready for their next word
        elif tracker.spoken_s[t] >= CONFIRMED_S:
            tracker.issued.value += 1
            tracker.number[t] = tracker.issued.value
