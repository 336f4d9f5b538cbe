"""A record of each estimate, for displays and logs on other threads.

Logs get the talkers of every estimate. Displays also get the details, but only the latest: a long ring of spectra
would push the network out of the processor's cache.
"""

import math
from typing import NamedTuple

import numpy as np

from rtsep.dsp.angles import STEPS
from rtsep.dsp.method_frame import Moment
from rtsep.dsp.spatial.chain import Spatial
from rtsep.dsp.spatial.mixture import SLOTS
from rtsep.dsp.spatial.tracker import TRACKS
from rtsep.dsp.windows import BINS
from rtsep.runtime.jit import Real1, Whole2, inline, kernel, zeros
from rtsep.runtime.lanes import copy
from rtsep.runtime.native import shaped
from rtsep.runtime.records import Record, dtype_of, fixed
from rtsep.runtime.ring import Ring, make_ring, overwrite

MOST_MICS = 32
SUMMARIES, DETAILS = 256, 8  # estimates that are held: about two seconds, and long enough to copy one
HISTORY = 1000  # changes that are remembered for a recorder


class Summary(Record):
    sector_deg: float = math.nan  # bearings, as are all angles here
    beam_deg: float = math.nan
    width_deg: float = 0.0
    speaker: int = 0  # the identity of the track that has this frame's speech, if any has
    speaker_deg: float = 0.0
    speaker_number: int = 0  # 0 while it is not confirmed
    has_echo: bool = False
    number: Real1 = fixed(TRACKS)
    bearing_deg: Real1 = fixed(TRACKS)
    activity: Real1 = fixed(TRACKS)
    quiet_s: Real1 = fixed(TRACKS)


class Details(Record):
    mean_deg: Real1 = fixed(SLOTS)
    spread_deg: Real1 = fixed(SLOTS)
    weight: Real1 = fixed(SLOTS)
    histogram: Real1 = fixed(STEPS)
    mic_power: Real1 = fixed(MOST_MICS)
    fault: Real1 = fixed(MOST_MICS)
    before: Real1 = fixed(BINS)  # power of the first reference microphone
    after: Real1 = fixed(BINS)  # and of its output


class Telemetry(NamedTuple):
    summary: Summary  # scratch
    details: Details
    summaries: Ring
    latest_details: Ring
    applied: Whole2  # (HISTORY, 2) by version of the controls: that version, and the first estimate made with it


def make_telemetry() -> Telemetry:
    return Telemetry(
        summary=Summary(),
        details=Details(),
        summaries=make_ring(SUMMARIES, dtype_of(Summary).itemsize // 4),
        latest_details=make_ring(DETAILS, dtype_of(Details).itemsize // 4),
        applied=zeros(HISTORY, 2, dtype=np.int64),
    )


@inline
def _publish(record: Record, ring: Ring) -> None:
    overwrite(ring, shaped(record, (1, ring.rows.shape[1])))


@kernel
def report(
    telemetry: Telemetry,
    version: int,
    moment: Moment,
    spatial: Spatial,
    mic_power: Real1,
    fault: Real1,
    before: Real1,
    after: Real1,
) -> None:
    summary, details, tracker, mixture = telemetry.summary, telemetry.details, spatial.tracker, spatial.mixture
    if telemetry.applied[version % HISTORY, 0] != version:
        telemetry.applied[version % HISTORY, 1] = telemetry.summaries.written.value
        telemetry.applied[version % HISTORY, 0] = version
    summary.sector_deg = spatial.sector.now.centre_deg
    summary.beam_deg = spatial.sector.now.beam_deg
    summary.width_deg, summary.has_echo, speaking = moment.width_deg, moment.has_echo, tracker.now.speaking
    summary.speaker = tracker.identity[speaking] if speaking >= 0 else 0
    summary.speaker_deg, summary.speaker_number = tracker.bearing_deg[speaking], int(tracker.number[speaking])
    for t in range(TRACKS):
        summary.number[t] = tracker.number[t]
        summary.bearing_deg[t] = tracker.bearing_deg[t]
        summary.activity[t] = tracker.activity[t]
        summary.quiet_s[t] = tracker.quiet_s[t]
    for i in range(SLOTS):
        details.mean_deg[i] = mixture.mean_deg[i]
        details.spread_deg[i] = mixture.spread_deg[i]
        details.weight[i] = mixture.weight[i]
    copy(mixture.slow, details.histogram[:])
    copy(mic_power, details.mic_power[:])
    copy(fault, details.fault[:])
    copy(before, details.before[:])
    copy(after, details.after[:])
    _publish(details, telemetry.latest_details)
    _publish(summary, telemetry.summaries)
