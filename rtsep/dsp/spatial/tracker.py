"""Turn the peaks of the speech's response into talkers who last through their pauses.

Each frame's peak goes to the track that explains it: the one at whose bearing the response is nearly as high. So how
far apart two talkers must be follows from the array and from the sound. A peak that none explains starts a new track,
which counts as a talker once it has spoken for a moment.
"""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.angles import STEPS, nearest_row, turn, wrap
from rtsep.dsp.spatial.voices import Voices
from rtsep.runtime.jit import Real1, Real2, Whole1, decay_per_step, kernel, rate_per_step, zeros
from rtsep.runtime.records import Record

TRACKS = 8
LEAST_PEAK = 0.35  # bins' worth of speech that agree on a direction; less would take the detector's slips for speech
LEAST_AGREEMENT = 0.14  # of all the speech: babble and reverberation have no direction
EXPLAINED = 0.72  # of the peak, at a track's bearing: more would split a talker, and less would join two
SAME_DEG, FARTHEST_DEG = 13.0, 60.0  # a track always explains a peak this near, and never one this far
CONFIRMED_S = 0.2  # of clear speech, before a track counts as a talker
DOUBT = 0.05  # seconds of that which an unconfirmed track loses each second
EARNING, LONGEST_PAUSE_S = 20.0, 12.0  # a second of speech earns this many seconds of life
TURN_GAP_S = 0.8
BEARING_S = 0.35  # of their own speech: longer is steadier, but lags behind a walker
ACTIVITY_S, LOUDNESS_S = 0.15, 1.0
SPEAKING_S = 0.1  # one who talks at the same time as another leads only now and then


class Counts(Record):
    born: int = 0  # tracks so far
    confirmed: int = 0  # talkers so far
    speaking: int = -1  # the track that has this frame's peak


class Tracker(NamedTuple):
    """Each array has a place for each track."""

    step_s: float
    span_deg: float
    profile_memory: float
    activity_rate: float
    now: Counts
    identity: Whole1  # counts all tracks from 1; 0 marks a free place
    number: Real1  # counts talkers from 1; 0 until confirmed
    profile: Real2  # (TRACKS, STEPS + 1) the sum of the responses that were theirs
    bearing_deg: Real1  # its peak
    activity: Real1  # 0 to 1
    loudness: Real1  # mean power of their speech
    spoken_s: Real1  # weighted by how clear it was
    life_s: Real1
    quiet_s: Real1  # since they were last heard
    turn_s: Real1  # since they began to speak after a pause


def make_tracker(span_deg: float, step_s: float) -> Tracker:
    return Tracker(
        step_s=step_s,
        span_deg=span_deg,
        profile_memory=decay_per_step(step_s, BEARING_S),
        activity_rate=rate_per_step(step_s, ACTIVITY_S),
        now=Counts(),
        identity=zeros(TRACKS, dtype=np.int64),
        number=zeros(TRACKS),
        profile=zeros(TRACKS, STEPS + 1),
        bearing_deg=zeros(TRACKS),
        activity=zeros(TRACKS),
        loudness=zeros(TRACKS),
        spoken_s=zeros(TRACKS),
        life_s=zeros(TRACKS),
        quiet_s=zeros(TRACKS),
        turn_s=zeros(TRACKS),
    )


@kernel
def end_track(tracker: Tracker, t: int) -> None:
    tracker.identity[t] = 0
    tracker.number[t] = tracker.activity[t] = tracker.spoken_s[t] = tracker.life_s[t] = tracker.turn_s[t] = 0


@kernel
def move_track(tracker: Tracker, t: int, bearing_deg: float) -> None:
    """As when the array has turned. Its profile starts again, as a peak there of the same height."""
    profile, height = tracker.profile[t], tracker.profile[t, tracker.profile[t].argmax()]
    for row in range(STEPS + 1):
        profile[row] = height * max(1 - (turn(row * tracker.span_deg / STEPS, bearing_deg) / 40) ** 2, 0.0)
    tracker.bearing_deg[t] = bearing_deg


@kernel
def _peak_deg(profile: Real1, span_deg: float) -> float:
    row = int(profile.argmax())
    before, after = (STEPS - 1, 1) if span_deg == 360 else (1, STEPS - 1)  # the neighbours beyond the two ends
    below, above = profile[row - 1 if row else before], profile[row + 1 if row < STEPS else after]
    offset = 0.5 * (above - below) / max(2 * profile[row] - above - below, 1e-9)
    return wrap((row + offset) * span_deg / STEPS)


@kernel
def _explaining(tracker: Tracker, response: Real1, peak: int) -> int:
    """The track whose peak this is, a talker's before any other. If it is nobody's, a new one."""
    found, best = -1, 0.0
    for t in range(TRACKS):
        apart_deg = abs(turn(tracker.bearing_deg[t], peak * tracker.span_deg / STEPS))
        share = response[nearest_row(float(tracker.bearing_deg[t]), tracker.span_deg)] / response[peak]
        if tracker.identity[t] and apart_deg < FARTHEST_DEG and (share > EXPLAINED or apart_deg < SAME_DEG):
            score = 2 + share + (tracker.number[t] > 0)
            found, best = (t, score) if score > best else (found, best)
    if found < 0:
        found = int(tracker.life_s.argmin())
        end_track(tracker, found)
        tracker.now.born += 1
        tracker.identity[found] = tracker.now.born
        tracker.profile[found] = 0
    return found


@kernel
def _hear(tracker: Tracker, t: int, voices: Voices, clarity: float) -> int:
    """Give a track this frame. Returns it, or the one that it has met and become."""
    profile, step_s = tracker.profile[t], tracker.step_s
    for row in range(STEPS + 1):
        profile[row] = tracker.profile_memory * profile[row] + voices.response[row]
    tracker.bearing_deg[t] = _peak_deg(profile, tracker.span_deg)
    tracker.spoken_s[t] += clarity * step_s
    tracker.loudness[t] += (
        clarity * step_s / min(tracker.spoken_s[t], LOUDNESS_S) * (voices.now.power - tracker.loudness[t])
    )
    tracker.life_s[t] = min(tracker.life_s[t] + (EARNING + 1) * clarity * step_s + step_s, LONGEST_PAUSE_S)
    for other in range(TRACKS):
        if (
            other != t
            and tracker.identity[other]
            and abs(turn(tracker.bearing_deg[t], tracker.bearing_deg[other])) < SAME_DEG
        ):
            t, ended = (t, other) if tracker.spoken_s[t] > tracker.spoken_s[other] else (other, t)
            end_track(tracker, ended)
    tracker.quiet_s[t] = 0
    if not tracker.number[t] and tracker.spoken_s[t] >= CONFIRMED_S:
        tracker.now.confirmed += 1
        tracker.number[t] = tracker.now.confirmed
    return t


@kernel
def track(tracker: Tracker, voices: Voices) -> None:
    step_s, peak = tracker.step_s, int(voices.response.argmax())
    for t in range(TRACKS):
        tracker.quiet_s[t] += step_s
        tracker.turn_s[t] = 0 if tracker.quiet_s[t] > TURN_GAP_S else tracker.turn_s[t] + step_s
        tracker.life_s[t] -= step_s
        tracker.spoken_s[t] -= 0 if tracker.number[t] else DOUBT * step_s
        if tracker.life_s[t] <= 0 or tracker.spoken_s[t] <= 0:
            end_track(tracker, t)
    height, tracker.now.speaking = voices.response[peak] * voices.heeded[peak], -1
    if height > max(LEAST_PEAK, LEAST_AGREEMENT * voices.now.amount):
        clarity = min(height / (4 * LEAST_PEAK), 1.0)
        tracker.now.speaking = _hear(tracker, _explaining(tracker, voices.response, peak), voices, clarity)
    for t in range(TRACKS):
        is_speaking = tracker.identity[t] > 0 and tracker.quiet_s[t] < SPEAKING_S
        tracker.activity[t] += tracker.activity_rate * (is_speaking - tracker.activity[t])
