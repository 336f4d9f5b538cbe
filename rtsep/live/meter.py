"""Counts that one audio thread keeps about itself, for another thread to read."""

import math
from typing import NamedTuple

import numpy as np

from rtsep.live.clock import Clock, make_clock, thread_id
from rtsep.runtime.jit import Whole1, kernel, zeros
from rtsep.runtime.records import Record

BUCKETS_PER_OCTAVE, OCTAVES = 32, 32
LEAST_STALL_NS = 20_000_000

STRAIN = 0.7  # of a block's duration


class Counts(Record):
    calls: int = 0
    frames: int = 0
    largest_block: int = 0
    busy_ns: int = 0
    worst_ns: int = 0
    last_ns: int = 0  # when the last call began
    strained: int = 0  # calls that took over STRAIN
    overruns: int = 0  # or all of their block's duration
    stalls: int = 0  # gaps between calls
    flagged: int = 0  # by the driver
    claimed_ns: int = 0  # the delay that the driver's timestamps give
    thread: int = 0


class Meter(NamedTuple):
    rate_hz: float
    clock: Clock
    counts: Counts
    histogram: Whole1  # of the time taken, in nanoseconds, on a logarithmic scale


def make_meter(rate_hz: float) -> Meter:
    return Meter(
        rate_hz=float(rate_hz),
        clock=make_clock(),
        counts=Counts(),
        histogram=zeros(BUCKETS_PER_OCTAVE * OCTAVES, dtype=np.int64),
    )


@kernel
def note(meter: Meter, began_ns: int, ended_ns: int, frames: int, flagged: bool) -> None:
    """Count a call. Drivers miss many dropouts, so a gap longer than the delay that they claim counts too."""
    counts, taken_ns = meter.counts, ended_ns - began_ns
    counts.largest_block = max(counts.largest_block, frames)
    period_ns = counts.largest_block * 1e9 / meter.rate_hz
    if not counts.calls:
        counts.thread = thread_id(meter.clock)
    elif flagged:
        counts.flagged += 1
    elif taken_ns > period_ns:
        counts.overruns += 1
    elif began_ns - counts.last_ns > max(2 * period_ns + counts.claimed_ns, LEAST_STALL_NS):
        counts.stalls += 1
    counts.strained += taken_ns > STRAIN * period_ns
    counts.frames += frames
    counts.busy_ns += taken_ns
    counts.worst_ns = max(counts.worst_ns, taken_ns)
    counts.last_ns = began_ns
    counts.calls += 1
    meter.histogram[min(int(BUCKETS_PER_OCTAVE * math.log2(max(taken_ns, 1))), meter.histogram.size - 1)] += 1
