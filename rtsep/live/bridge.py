"""Carry audio from the input's clock and rate to the output's, at a steady delay.

The writer publishes when its first sample would have been written at the nominal rate. From that, the reader knows
the delay to a fraction of a sample, whatever the block sizes, and a slow second-order loop steers a resampler by it.
"""

import math
from typing import NamedTuple

import numpy as np

from rtsep.runtime.jit import Real2, aligned, kernel
from rtsep.runtime.native import load_acquire, store_release
from rtsep.runtime.records import Counter, Record
from rtsep.runtime.ring import Ring
from rtsep.runtime.sinc import PHASES, sinc_filters

TAPS, KAISER_BETA, CUTOFF = 32, 8.6, 0.9
SAFETY_S = 0.002  # beyond one block of each side; it doubles, up to a limit, each time the ring runs dry
LARGEST_SAFETY_S = 0.064
BACKLOG_S = 0.02  # a delay this much above the target is dropped, not played out
FIRST_LOOP_HZ, LAST_LOOP_HZ, LOCK_S = 0.5, 0.01, 3.0  # the loop narrows as it locks, to keep timing jitter out
LARGEST_SKEW = 0.01
FADE_S = 0.002


class Reader(Record):
    position: float = -1.0  # of the next sample, or -1 while waiting to start
    gain: float = 0.0  # of the fade over a gap
    age_s: float = 0.0
    error_s: float = 0.0  # of the delay, smoothed
    drift: float = 0.0  # between the clocks, as a share
    safety_s: float = SAFETY_S
    longest_read_s: float = 0.0
    delay_s: float = 0.0
    underruns: int = 0
    backlogs: int = 0


class Bridge(NamedTuple):
    input_hz: float
    output_hz: float
    first_loop_hz: float
    largest_skew: float
    filters: Real2  # (PHASES + 1, taps)
    epoch_ns: Counter  # these two are the writer's
    longest_write: Counter
    reader: Reader


def make_bridge(
    input_hz: float, output_hz: float, first_loop_hz: float = FIRST_LOOP_HZ, largest_skew: float = LARGEST_SKEW
) -> Bridge:
    band = min(output_hz / input_hz, 1)
    taps = 2 * math.ceil(TAPS / 2 / band)
    return Bridge(
        input_hz=float(input_hz),
        output_hz=float(output_hz),
        first_loop_hz=first_loop_hz,
        largest_skew=largest_skew,
        filters=aligned(sinc_filters(taps, CUTOFF * band, KAISER_BETA)),
        epoch_ns=Counter(),
        longest_write=Counter(),
        reader=Reader(),
    )


@kernel
def stamp(bridge: Bridge, ring: Ring, count: int, time_ns: int) -> None:
    """Note that the latest `count` samples were written to `ring` at `time_ns`."""
    store_release(bridge.longest_write, max(bridge.longest_write.value, count))
    store_release(bridge.epoch_ns, time_ns - int(ring.written.value * 1e9 / bridge.input_hz))


@kernel
def _steer(bridge: Bridge, error_s: float, block_s: float) -> float:
    """The factor on the nominal ratio that brings `error_s` to zero."""
    reader, most = bridge.reader, bridge.largest_skew
    reader.age_s += block_s
    loop = 2 * math.pi * max(bridge.first_loop_hz / (1 + reader.age_s / LOCK_S), LAST_LOOP_HZ)
    reader.error_s += min(8 * loop * block_s, 1.0) * (error_s - reader.error_s)
    reader.drift = min(max(reader.drift + loop * loop * block_s * reader.error_s, -most), most)
    return 1 + min(max(reader.drift + 1.5 * loop * reader.error_s, -most), most)


@kernel
def cross(bridge: Bridge, ring: Ring, out: Real2, time_ns: int) -> None:
    """Fill `out` (channels, samples) for a callback at `time_ns`. A gap or a dropped backlog is faded over."""
    reader, rate_hz, rows = bridge.reader, bridge.input_hz, ring.rows
    channels, count = out.shape
    taps, block_s = bridge.filters.shape[1], count / bridge.output_hz
    produced = (time_ns - load_acquire(bridge.epoch_ns)) * 1e-9 * rate_hz
    written = load_acquire(ring.written)
    reader.longest_read_s = max(reader.longest_read_s, block_s)
    lead = (reader.longest_read_s + reader.safety_s + FADE_S) * rate_hz + taps / 2
    target = lead + load_acquire(bridge.longest_write)
    if reader.position < 0:  # keep only what a start would need, and start once all of that is there
        start = min(produced, written + target - lead) - target
        store_release(ring.read, max(ring.read.value, int(start) - taps))
        if produced - target == start and start >= ring.read.value + taps / 2 and bridge.longest_write.value:
            reader.position, reader.error_s, reader.gain = start, 0.0, 0.0
        else:
            out[:] = 0
            return
    position, gain, fade = reader.position, reader.gain, 1 / (FADE_S * bridge.output_hz)
    reader.delay_s = (produced - position) / rate_hz
    backlog = written - position - target > BACKLOG_S * rate_hz
    error_s = min(max(reader.delay_s - target / rate_hz, -BACKLOG_S), BACKLOG_S)
    step = rate_hz / bridge.output_hz * _steer(bridge, error_s, block_s)
    for n in range(count):
        room = (written - position - taps / 2 - 1) / (FADE_S * rate_hz)  # reaches zero as the ring runs dry
        gain = min(gain - fade if backlog else gain + fade, room, 1.0)
        if gain <= 0:
            reader.backlogs += backlog
            reader.underruns += not backlog
            reader.safety_s = reader.safety_s if backlog else min(2 * reader.safety_s, LARGEST_SAFETY_S)
            store_release(ring.read, int(position))
            reader.position = -1
            for channel in range(channels):
                out[channel, n:] = 0
            return
        phase = (position - math.floor(position)) * PHASES
        lower, upper, share = bridge.filters[int(phase)], bridge.filters[int(phase) + 1], np.float32(phase % 1)
        first = (int(position) - taps // 2 + 1) % len(rows)
        for channel in range(channels):
            value = np.float32(0)
            for tap in range(taps):
                row = first + tap if first + tap < len(rows) else first + tap - len(rows)
                value += (lower[tap] + share * (upper[tap] - lower[tap])) * rows[row, channel]
            out[channel, n] = gain * value
        position += step
    reader.position, reader.gain = position, gain
    store_release(ring.read, max(ring.read.value, int(position) - taps))
