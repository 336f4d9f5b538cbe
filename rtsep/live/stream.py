"""Run a compiled job between two sound devices, and report how that goes."""

import math
import os
import sys
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rtsep.errors import DeviceError
from rtsep.live import monitor, portaudio, sound_server
from rtsep.live.callback import ROUTE, Job, compiled_callback, make_route, work
from rtsep.live.clock import make_clock, now_ns
from rtsep.live.portaudio import Device, RefusedError
from rtsep.live.probe import PROBE, compiled_probe, make_probe
from rtsep.live.tap import Tap
from rtsep.processor import Audio
from rtsep.runtime.handles import Handle
from rtsep.runtime.jit import COMPILING

USUAL_RATES_HZ = (48_000, 16_000, 44_100)
PRIORITY = 60
DEAD_S = 1.0  # with no callback


@dataclass(frozen=True)
class Connection:
    """Two devices, and terms that they accept."""

    input: Device
    output: Device
    channels: int
    rate_hz: int
    output_hz: int
    bridged: bool
    block: int = 0  # frames per callback; 0 is the device's own period
    buffer: float | str = "low"  # PortAudio's suggested latency
    monitored: bool = False  # what the computer plays is added after the input's channels
    round_trip_ms: float | None = None  # as it was measured, to be believed over the driver

    @property
    def output_channels(self) -> int:
        return min(self.output.outputs, 2)

    def open(self, callback: int, state: int) -> list[Any]:
        capture: dict[portaudio.Direction, tuple[Device, int]] = {"input": (self.input, self.channels)}
        playback: dict[portaudio.Direction, tuple[Device, int]] = {"output": (self.output, self.output_channels)}
        if not self.bridged:
            return [portaudio.open_stream(capture | playback, self.rate_hz, self.block, self.buffer, callback, state)]
        first = portaudio.open_stream(capture, self.rate_hz, self.block, self.buffer, callback, state)
        if not self.output.outputs:
            return [first]
        try:
            return [first, portaudio.open_stream(playback, self.output_hz, self.block, self.buffer, callback, state)]
        except RefusedError:
            portaudio.close([first], None)
            raise


def negotiate(
    source: Device, sink: Device, channels: Iterable[int], rates_hz: Iterable[int], block: int = 0
) -> Connection:
    """The first of the channel counts and input rates that opens: as one stream if the devices share a clock."""
    refusals, counts = [], list(dict.fromkeys(channels))
    for rate_hz in dict.fromkeys(rates_hz):
        terms = [(rate_hz, False)] if source.shares_clock_with(sink) else []
        terms += [(output_hz, True) for output_hz in dict.fromkeys([sink.rate_hz, rate_hz, *USUAL_RATES_HZ])]
        for connection in (
            Connection(source, sink, count, rate_hz, *term, block) for count in counts for term in terms
        ):
            try:
                portaudio.close(connection.open(compiled_callback().address, 0), None)
                return connection
            except RefusedError as refusal:
                refusals.append(refusal)
    raise DeviceError(f"{refusals[0]}. Is another program using it? `rtsep devices` shows what it offers.")


def open_monitor(rate_hz: int, state: int) -> Any:
    """A stream, not yet started, of what the computer is playing."""
    try:
        ends: dict[portaudio.Direction, tuple[Device, int]] = {"input": (sound_server.playback(), monitor.CHANNELS)}
        return portaudio.open_stream(ends, rate_hz, 0, "low", monitor.monitor_callback().address, state)
    except DeviceError as error:
        raise DeviceError(
            "Cannot hear what the computer is playing. That needs PulseAudio or PipeWire with an output, and "
            f"`sudo apt install libasound2-plugins`. {error}"
        ) from None


def raise_priority(thread: int, priority: int = PRIORITY) -> bool:
    """Give a thread real-time priority if it lacks it. macOS and Windows give it to audio threads themselves."""
    if sys.platform != "linux":
        return True
    try:
        if os.sched_getscheduler(thread) & ~os.SCHED_RESET_ON_FORK not in (os.SCHED_FIFO, os.SCHED_RR):
            os.sched_setscheduler(thread, os.SCHED_FIFO, os.sched_param(priority))
    except OSError:
        return False
    return True


class Stream:
    """A running job. `owner` keeps the job's state alive for as long as a callback could reach it."""

    def __init__(
        self,
        connection: Connection,
        job: Job,
        owner: object,
        worker_margin: int = 0,
        ceilings: Sequence[float] = (1.0, 1.0),
        tap: Tap | None = None,
    ) -> None:
        self.connection, self._owner = connection, owner
        self.route = make_route(
            job,
            connection.rate_hz,
            connection.output_hz,
            connection.output_channels,
            worker_margin,
            connection.bridged,
            ceilings,
            tap,
            connection.monitored,
        )
        self._handle = Handle(self.route, ROUTE)
        self._worker = threading.Thread(target=self._work, args=[portaudio.sleep_function()], daemon=True)
        if worker_margin and COMPILING:
            work.compile("(int64, int64)")  # type: ignore[attr-defined]
        self._streams = connection.open(compiled_callback().address, self._handle.address)
        self._meters = [self.route.input_meter, self.route.output_meter][: len(self._streams)]
        self._stated_s = [portaudio.stated_latency_s(stream) for stream in self._streams]
        self._monitor = Handle(self.route.monitor, monitor.MONITOR)
        self._started_ns = time.perf_counter_ns()
        try:
            if connection.monitored:
                self._streams.insert(0, open_monitor(connection.rate_hz, self._monitor.address))
            if worker_margin:
                self._worker.start()
            for stream in self._streams:
                portaudio.start(stream)
            while not all(each.counts.calls for each in self._meters):
                if time.perf_counter_ns() - self._started_ns > 5e9 * DEAD_S:
                    raise DeviceError(
                        f"{connection.input.title} or {connection.output.name} opened, but moves no audio."
                    )
                time.sleep(0.005)
        except BaseException:
            self.close()
            raise
        threads = [(int(each.counts.thread), PRIORITY) for each in self._meters]
        threads += (
            [(self._worker.native_id or 0, 1)] if worker_margin else []
        )  # below any callback, which must preempt it
        self.realtime = all([raise_priority(*thread) for thread in threads])  # noqa: C419 - every one must be tried

    def _work(self, sleep: int) -> None:
        """As a method, it keeps all that the job uses alive, even if it is still stalled when the stream has gone."""
        work(self._handle.address, sleep)

    @property
    def is_working(self) -> bool:
        """Whether the job may still be running. No other stream may run it until then."""
        return self._worker.is_alive()

    def close(self) -> None:
        streams, self._streams = self._streams, []
        portaudio.close(streams, self)
        self.route.stop.value = 1
        if self._worker.is_alive():
            self._worker.join(DEAD_S)

    @property
    def is_dead(self) -> bool:
        time_ns = now_ns(make_clock())
        return any(time_ns - each.counts.last_ns > 1e9 * (DEAD_S + self.period_s) for each in self._meters)

    @property
    def heard_s(self) -> float:
        return int(self.route.progress.heard) / self.connection.rate_hz

    @property
    def silent_s(self) -> float:
        """For how long every input sample has been exactly zero."""
        return self.heard_s - int(self.route.progress.last_sound) / self.connection.rate_hz

    @property
    def period_s(self) -> float:
        return int(self.route.input_meter.counts.largest_block) / self.connection.rate_hz

    @property
    def claimed_s(self) -> float:
        """From the callbacks' timestamps. Where there are none, from the stated latency, which is less true."""
        claims_s = zip(self._meters, self._stated_s, strict=True)
        return sum(int(meter.counts.claimed_ns) / 1e9 or stated_s for meter, stated_s in claims_s)

    def dropouts(self) -> dict[str, int]:
        counts, reader, progress = [each.counts for each in self._meters], self.route.bridge.reader, self.route.progress
        found = {
            "reported_by_driver": sum(each.flagged for each in counts),
            "callback_too_slow": sum(each.overruns for each in counts),
            "stalls": sum(each.stalls for each in counts),
            "output_ran_dry": reader.underruns + progress.late,
            "backlogs_dropped": reader.backlogs + progress.lost,
        }
        return {name: int(count) for name, count in found.items()}

    def delays_ms(self) -> dict[str, float]:
        """The delay outside the algorithm. Unless it was measured, the device's share is its driver's claim."""
        route, rate_hz = self.route, self.connection.rate_hz
        resampler_s = route.bridge.filters.shape[1] / 2 / rate_hz if route.bridged else 0.0
        buffer_s = float(route.bridge.reader.delay_s) - resampler_s if route.bridged else route.worker_margin / rate_hz
        device_s, measured_ms = max(self.claimed_s, self.period_s), self.connection.round_trip_ms
        if measured_ms:  # that went through the same bridge
            device_s, buffer_s, resampler_s = measured_ms / 1000, route.worker_margin / rate_hz, 0.0
        delays_s = {
            "device": device_s,
            "buffer": max(buffer_s, 0.0) + monitor.HOLD_S * self.connection.monitored,
            "resampler": resampler_s,
        }
        return {name: 1000 * delay_s for name, delay_s in delays_s.items()}


def exchange(connection: Connection, signal: Audio) -> tuple[Audio, Stream]:
    """Play `signal` (samples,) and record in step with it. The stream, closed by then, can be asked how it went."""
    probe = make_probe(signal, connection.channels + monitor.CHANNELS * connection.monitored)
    handle = Handle(probe, PROBE)
    stream = Stream(connection, Job(compiled_probe().address, handle.address, probe.recorded.shape[1], 1), handle)
    try:
        while probe.done.value < signal.size:
            if stream.is_dead:
                raise DeviceError(
                    f"{connection.input.title} or {connection.output.name} stopped. Is it still plugged in?"
                )
            time.sleep(0.02)
    finally:
        stream.close()
    return probe.recorded, stream


def listen_for(connection: Connection, seconds: float) -> tuple[Audio, Stream]:
    return exchange(connection, np.zeros(math.ceil(seconds * connection.rate_hz), np.float32))
