"""PortAudio's callback, compiled: no Python, allocation or lock runs on the audio thread.

    input -> [monitor] -> [backlog ring -> worker thread] -> job -> playback ring -> [bridge] -> output

With one clock and no worker, a callback drains both rings itself, so they add no delay.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rtsep.dsp.limiter import Limiter, limit, make_limiter
from rtsep.live.bridge import FADE_S, Bridge, cross, make_bridge, stamp
from rtsep.live.clock import now_ns
from rtsep.live.meter import Meter, make_meter, note
from rtsep.live.monitor import CALLBACK, Monitor, join, make_monitor
from rtsep.live.portaudio import LONGEST_LATENCY_S
from rtsep.live.tap import Tap, make_tap, offer
from rtsep.runtime.handles import machine_type, state_at
from rtsep.runtime.jit import Real1, Real2, aligned, c_function, kernel, zeros
from rtsep.runtime.lanes import copy
from rtsep.runtime.native import address_of, call, load_acquire, shaped
from rtsep.runtime.records import Counter, Record
from rtsep.runtime.ring import Ring, make_ring, pop, push, skip, waiting

CHUNK = 4096
RING_S = 2.0
_TROUBLE = 0b1111  # PortAudio's flags for underflow and overflow


class Progress(Record):
    heard: int = 0  # frames of input
    last_sound: int = 0  # how many had been heard when one last was not zero
    lost: int = 0  # blocks, to a full ring
    late: int = 0  # times that the worker missed a callback
    owed: int = 0  # frames that it missed, to be dropped when they come
    fading: int = 0  # frames left of the fade over that


class Job(NamedTuple):
    """A C function (state, input, output, frames) on interleaved float32, and its state's address."""

    function: int
    state: int
    inputs: int
    outputs: int


class Route(NamedTuple):
    job: Job
    device_outputs: int
    worker_margin: int  # frames by which a worker thread may lag; 0 runs the job in the callback
    bridged: bool  # the output has its own stream and clock
    ceilings: Real1
    fade_frames: float
    stop: Counter  # ends the worker
    progress: Progress
    backlog: Ring
    playback: Ring
    tap: Tap
    monitor: Monitor
    bridge: Bridge
    limiter: Limiter  # a resampled signal can peak between the samples that were limited
    input_meter: Meter
    output_meter: Meter
    worker_meter: Meter
    taken: Real2  # scratch for whichever thread runs the job
    made: Real2
    played: Real2  # scratch for the output's thread
    planar: Real1
    last: Real1  # (outputs,) the last frame played


def make_route(
    job: Job,
    input_hz: float,
    output_hz: float,
    device_outputs: int,
    worker_margin: int,
    bridged: bool,
    ceilings: Sequence[float],
    tap: Tap | None = None,
    monitored: bool = False,
) -> Route:
    frames = int(RING_S * input_hz)
    return Route(
        job=job,
        device_outputs=device_outputs,
        worker_margin=worker_margin,
        bridged=bridged,
        ceilings=aligned(ceilings),
        fade_frames=FADE_S * input_hz,
        stop=Counter(),
        progress=Progress(),
        backlog=make_ring(frames if worker_margin else 1, job.inputs),
        playback=make_ring(frames + worker_margin + 2 * CHUNK, job.outputs, 0 if bridged else worker_margin),
        tap=tap or make_tap(job.inputs + job.outputs),
        monitor=make_monitor(job.inputs, input_hz, CHUNK, monitored),
        bridge=make_bridge(input_hz, output_hz),
        limiter=make_limiter(int(output_hz), CHUNK, 1.0),
        input_meter=make_meter(input_hz),
        output_meter=make_meter(output_hz),
        worker_meter=make_meter(input_hz),
        taken=zeros(CHUNK, job.inputs),
        made=zeros(CHUNK, job.outputs),
        played=zeros(CHUNK, job.outputs),
        planar=zeros(CHUNK * job.outputs),
        last=zeros(job.outputs),
    )


@kernel
def _run_job(route: Route, block: Real2, time_ns: int) -> None:
    made = route.made[: len(block)]
    call(route.job.function, (route.job.state, address_of(block), address_of(made), len(block)))
    route.progress.lost += not push(route.playback, made)
    stamp(route.bridge, route.playback, len(block) + route.worker_margin, time_ns)
    offer(route.tap, block, made)


@kernel
def _play_in_step(playback: Ring, progress: Progress, fade_frames: float, last: Real1, out: Real2) -> None:
    """What a late worker missed is faded over, and dropped when it comes, so that the delay never grows."""
    progress.owed = max(progress.owed, 0)
    dropped = min(progress.owed, waiting(playback))
    skip(playback, dropped)
    progress.owed -= dropped
    ready = not progress.owed and pop(playback, out)
    if not ready:
        progress.late += progress.fading < fade_frames
        progress.owed += len(out)
        progress.fading = int(fade_frames) + 1
    for n in range(len(out) if progress.fading else 0):
        progress.fading = max(progress.fading - ready, 0)
        for channel in range(last.size):
            last[channel] *= 1 - 4 / fade_frames
            share = min(progress.fading / fade_frames, 1.0)
            out[n, channel] = (1 - share) * out[n, channel] + share * last[channel]
    if ready and not progress.fading:
        copy(out[-1], last)


@kernel
def _play(route: Route, out: Real2, time_ns: int) -> None:
    count, outputs = len(out), route.job.outputs
    planar, played = shaped(route.planar, (outputs, count)), route.played[:count]
    if route.bridged:
        cross(route.bridge, route.playback, planar, time_ns)
        limit(route.limiter, planar, outputs, 1.0, route.ceilings)
    else:
        _play_in_step(route.playback, route.progress, route.fade_frames, route.last, played)
    for n in range(count):
        for channel in range(route.device_outputs):
            source = min(channel, outputs - 1)
            out[n, channel] = planar[source, n] if route.bridged else played[n, source]


ROUTE = machine_type(Route)


def _on_audio(source: int, target: int, frames: int, times: Any, status: int, state: int) -> int:
    route = state_at(state, ROUTE)
    meter, progress, count = route.input_meter if source else route.output_meter, route.progress, np.int64(frames)
    began_ns = now_ns(meter.clock)
    for start in range(0, count, CHUNK):
        if source:
            block = shaped(source, (count, route.job.inputs - route.monitor.channels))[start : start + CHUNK]
            progress.heard += len(block)
            for value in shaped(block, (block.size,)):
                if value:
                    progress.last_sound = progress.heard
                    break
            if route.monitor.channels:
                join(route.monitor, block, began_ns)
                block = route.monitor.joined[: len(block)]
            if route.worker_margin:
                if not push(route.backlog, block):
                    progress.lost += 1
                    progress.owed -= len(block)  # these will never come
            else:
                _run_job(route, block, began_ns)
        if target:
            _play(route, shaped(target, (count, route.device_outputs))[start : start + CHUNK], began_ns)
    captured_s, current_s, sounded_s = times[0], times[1], times[2]
    input_s = abs(current_s - captured_s) if source else 0.0  # WASAPI's has the wrong sign in PortAudio 19.7
    claimed_s = input_s + (sounded_s - current_s if target else 0.0)
    has_times = (captured_s or not source) and (sounded_s or not target)  # MME gives none
    meter.counts.claimed_ns = int(1e9 * claimed_s) if has_times and 0 < claimed_s < LONGEST_LATENCY_S else 0
    note(meter, began_ns, now_ns(meter.clock), int(count), (status & _TROUBLE) != 0)
    return 0


def compiled_callback() -> Any:
    return c_function(_on_audio, CALLBACK)


@kernel
def work(state: int, sleep_ms: int) -> None:
    """Run the job on the backlog until stopped. `sleep_ms` is a C function; polling spares the callback a lock."""
    route = state_at(state, ROUTE)
    meter = route.worker_meter
    while not load_acquire(route.stop):
        block = route.taken[: min(waiting(route.backlog), CHUNK)]
        if len(block) and pop(route.backlog, block):
            began_ns = now_ns(meter.clock)
            _run_job(route, block, route.input_meter.counts.last_ns)
            note(meter, began_ns, now_ns(meter.clock), len(block), False)
        else:
            call(sleep_ms, (1,))
