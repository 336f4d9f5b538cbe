"""Add what the computer is playing to the microphones' channels, as the reference of the echo canceller.

It comes from the sound server in a stream of its own, on another clock. A bridge brings it onto the microphones'.
"""

from typing import Any, NamedTuple

import numpy as np

from rtsep.live.bridge import Bridge, cross, make_bridge, stamp
from rtsep.live.clock import Clock, make_clock, now_ns
from rtsep.runtime.handles import machine_type, state_at
from rtsep.runtime.jit import Real1, Real2, c_function, kernel, zeros
from rtsep.runtime.lanes import copy
from rtsep.runtime.native import shaped
from rtsep.runtime.ring import Ring, make_ring, pop, push

CALLBACK = "intc(intp, intp, ulong, CPointer(float64), ulong, intp)"  # PortAudio's
CHANNELS = 2
HOLD_S = 0.04  # the microphones wait this long, since the server's copy can come later than the echo itself
RING_S = 2.0
LOOP_HZ, LARGEST_SKEW = 0.01, 2e-4  # of the bridge: the canceller can follow only a slow and smooth drift


class Monitor(NamedTuple):
    channels: int  # 0 if there is none
    clock: Clock
    played: Ring
    bridge: Bridge
    held: Ring  # the microphones
    microphones: Real2  # scratch
    planar: Real1
    joined: Real2  # (chunk, microphones and channels) the result


def make_monitor(inputs: int, rate_hz: float, chunk: int, wanted: bool) -> Monitor:
    channels, hold = CHANNELS * wanted, int(HOLD_S * rate_hz)
    return Monitor(
        channels=channels,
        clock=make_clock(),
        played=make_ring(int(RING_S * rate_hz) * wanted, channels),
        bridge=make_bridge(rate_hz, rate_hz, LOOP_HZ, LARGEST_SKEW),
        held=make_ring((hold + chunk) * wanted, inputs - channels, filled=hold),
        microphones=zeros(chunk * wanted, inputs - channels),
        planar=zeros(chunk * channels),
        joined=zeros(chunk * wanted, inputs),
    )


@kernel
def join(monitor: Monitor, block: Real2, time_ns: int) -> None:
    """Fill the start of `joined` with the held microphones, and the playback beside them."""
    count, inputs = block.shape
    planar = shaped(monitor.planar, (monitor.channels, count))
    push(monitor.held, block)
    pop(monitor.held, monitor.microphones[:count])
    cross(monitor.bridge, monitor.played, planar, time_ns)
    for n in range(count):
        copy(monitor.microphones[n], monitor.joined[n])
        for channel in range(monitor.channels):
            monitor.joined[n, inputs + channel] = planar[channel, n]


MONITOR = machine_type(Monitor)


def _on_playback(source: int, target: int, frames: int, times: Any, status: int, state: int) -> int:
    monitor, count = state_at(state, MONITOR), int(np.int64(frames))
    push(monitor.played, shaped(source, (count, monitor.channels)))
    stamp(monitor.bridge, monitor.played, count, now_ns(monitor.clock))
    return 0


def monitor_callback() -> Any:
    return c_function(_on_playback, CALLBACK)
