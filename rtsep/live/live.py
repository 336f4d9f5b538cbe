"""Listen live: a Processor between two sound devices, with a thread that watches over it."""

import contextlib
import dataclasses
import logging
import math
import os
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from rtsep.assembly.build import array_for
from rtsep.assembly.snapshot import Snapshot
from rtsep.config import FILE_LATENCY_MS, Config
from rtsep.dsp.windows import STEP_MS
from rtsep.errors import DeviceError, RtsepError
from rtsep.files.recorder import Recorder, check_unused
from rtsep.live import budget, monitor, portaudio, sound_server
from rtsep.live.callback import Job
from rtsep.live.live_recorder import LiveRecorder
from rtsep.live.portaudio import Choice, Device, Direction
from rtsep.live.recognise import connect, expected_array, finding_input, lasting_name
from rtsep.live.stats import Stats, Tally, summarise
from rtsep.live.stream import Connection, Stream, listen_for, open_monitor
from rtsep.processor import Processor

WATCH_S, RETRY_S = 0.05, 0.5
VANISHED_S = 1.5  # of digital silence after sound: a device that has gone often leaves its stream running
PROVING_S, MUTE_S = 0.6, 5.0  # to show a usable array; a device that gives nothing at all may be slow to start
STRAINED_SHARE = 0.3  # of estimates, above which the work moves to a worker thread
WORKER_POLL_S = 0.002
OVER_BUDGET_MS, OVER_BUDGET_S = 0.2, 1.5  # by so much for so long, the delay has grown: drivers' claims waver

log = logging.getLogger(__name__)


def _found_again(device: Device, direction: Direction) -> Device:
    found = portaudio.find(lasting_name(device), direction)
    return dataclasses.replace(device, index=found.index, name=found.name)


class Live:
    """Separates from `input` to `output` while its `with` block lasts. Devices are a part of a name, or an index.

    The keywords are the options of `rtsep listen`. `budget_ms` bounds the whole delay and chooses `latency_ms`. It
    counts on the drivers' word, unless `round_trip_ms` gives what `rtsep latency` measured. `record` names a new
    folder. With `virtual_mic`, the output is a microphone for other programs. With `system_playback`, which that
    implies, the echo of whatever the computer plays is cancelled. `worker` forces the work off the audio thread, or
    onto it. A device that cannot be used raises `DeviceError`.
    """

    processor: Processor
    _stream: Stream
    _recorder: LiveRecorder

    def __init__(
        self,
        config: Config | None = None,
        input: Choice = None,
        output: Choice = None,
        *,
        rate_hz: int | None = None,
        block: int = 0,
        budget_ms: float | None = None,
        round_trip_ms: float | None = None,
        record: str | os.PathLike[str] | None = None,
        virtual_mic: bool = False,
        system_playback: bool | None = None,
        worker: bool | None = None,
        stages: Sequence[Any] = (),
    ) -> None:
        self._config, self._choices = config or Config(), (input, output)
        self._rate_hz, self._block, self._budget_ms = rate_hz, block, budget_ms
        self._round_trip_ms, self._within_budget_s = round_trip_ms, 0.0
        self._folder, self._virtual, self._worker = Path(record) if record else None, virtual_mic, worker
        self._stages, self._system_playback = stages, system_playback
        self._stack, self._ended, self._guard = contextlib.ExitStack(), threading.Event(), threading.Lock()
        self._tally, self._reconnections, self._margin = Tally(), 0, 0
        self._failure: BaseException | None = None
        self.connected = self._proven = False
        self._first_sound_s = math.inf

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            if self._folder:
                check_unused(self._folder)
            config, source, self._server_input = stack.enter_context(finding_input(self._config, self._choices[0]))
            if self._virtual:
                stack.enter_context(sound_server.virtual_microphone(48_000, 1 + config.binaural))
            sink = sound_server.feed() if self._virtual else portaudio.find(self._choices[1], "output")
            if config.binaural and sink.outputs < 2:
                raise DeviceError(
                    f"binaural needs two output channels, but {sink.name} has one. Choose another --output."
                )
            connection = connect(expected_array(config, source), source, sink, self._rate_hz, self._block)
            connection = dataclasses.replace(connection, round_trip_ms=self._round_trip_ms)
            self._named_playback = config.playback_channels
            config, connection = self._with_playback(config, connection)
            if self._budget_ms:
                connection, others_ms = budget.fit_buffers(connection, self._budget_ms)
                latency_ms = budget.window_within(self._budget_ms, others_ms, config.latency_ms or FILE_LATENCY_MS)
                config = config.replace(latency_ms=latency_ms)
            self._build(config.as_live, connection)
            self.processor.notices.introduce()
            if not self.processor.run_on_audio_thread(not self._worker):
                self._use_worker(listen_for(connection, budget.TRIAL_S)[1])
            stack.callback(self.stop_recording)
            if self._folder:
                self.start_recording(self._folder)
            self._start(connection)
            stack.callback(lambda: self._stream.close())
            watcher = threading.Thread(target=self._watch, daemon=True)
            watcher.start()
            stack.callback(watcher.join)
            stack.callback(self._ended.set)
            if not self._stream.realtime:
                log.warning(
                    "Real-time priority was refused, so a busy machine will cause dropouts. To allow it, put "
                    "`@audio - rtprio 95` in /etc/security/limits.d/audio.conf, join the group audio, and log in again."
                )
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def _with_playback(self, config: Config, connection: Connection) -> tuple[Config, Connection]:
        """Take what the computer plays as further channels, if that is wanted and the array has none of its own."""
        array = array_for(config, connection.channels, spare_channels=True)
        by_default = self._system_playback is None and self._virtual and config.playback_channels is None
        if array.playback_channels or not (self._system_playback or by_default):
            return config, connection
        try:
            portaudio.close([open_monitor(connection.rate_hz, 0)], None)
        except DeviceError as error:
            if not by_default:
                raise
            log.warning("No echo will be cancelled, so use headphones. %s", error)
            return config, connection
        config = config.with_array(array) if array.located and array.width < array_for(config).width else config
        added = range(connection.channels, connection.channels + monitor.CHANNELS)
        return config.replace(playback_channels=added), dataclasses.replace(connection, monitored=True)

    def _build(self, config: Config, connection: Connection) -> None:
        self.processor = processor = Processor(
            config,
            connection.rate_hz,
            connection.channels + monitor.CHANNELS * connection.monitored,
            stages=self._stages,
            spare_channels=True,
        )
        self._job = Job(processor.engine.function, processor.engine.state, processor.channels, processor.outputs)
        self._recorder = LiveRecorder(processor)

    def _start(self, connection: Connection) -> None:
        ceilings = self.processor.plug_ins.ceilings
        stream = Stream(connection, self._job, self.processor, self._margin, ceilings, self._recorder.tap)
        with self._guard:
            self._tally = self._tally.plus(self._stream) if hasattr(self, "_stream") else self._tally
            self._stream, self.connected = stream, True

    def _fit_budget(self, connection: Connection, others_ms: dict[str, float]) -> None:
        """While no stream runs, shorten the window to make room for the other delays, or else refuse."""
        config = self.processor.config
        if not self._budget_ms or not config.latency_ms:
            return
        latency_ms = budget.window_within(self._budget_ms, others_ms, config.latency_ms)
        if latency_ms != config.latency_ms:
            folder = self.recording
            self.stop_recording()
            self._build(self.processor.present_config.replace(latency_ms=latency_ms), connection)
            self.processor.run_on_audio_thread(not self._margin)
            if folder:
                self.start_recording(folder / "continued")

    def _use_worker(self, closed: Stream) -> None:
        """A worker has the time between two estimates to finish one, and must then catch the next callback."""
        periods = math.ceil((STEP_MS / 2000 + WORKER_POLL_S) / closed.period_s)
        self._margin, others_ms = round(periods * closed.period_s * closed.connection.rate_hz), closed.delays_ms()
        self.processor.run_on_audio_thread(False)
        others_ms["buffer"] += 1000 * periods * closed.period_s
        self._fit_budget(closed.connection, others_ms)

    def _is_over_budget(self) -> bool:
        if not self._budget_ms or self.stats.delay_ms <= self._budget_ms + OVER_BUDGET_MS:
            self._within_budget_s = self._stream.heard_s
        return self._stream.heard_s > self._within_budget_s + OVER_BUDGET_S

    def _stop_stream(self) -> Stream:
        stream = self._stream
        stream.close()
        while stream.is_working and not self._ended.wait(WATCH_S):
            pass
        self._within_budget_s = 0.0
        return stream

    def _keep_budget(self) -> None:
        log.warning("The delay has grown to %.1f ms, so the window is shortened.", self.stats.delay_ms)
        others_ms = self._stream.delays_ms()
        connection = self._stop_stream().connection
        self._fit_budget(connection, others_ms)
        if not self._ended.is_set():
            self._start(connection)

    def _is_strained(self) -> bool:
        stream, step_s = self._stream, self.processor.layout.timing.step_s
        estimates = stream.heard_s / max(step_s, stream.period_s)
        strained = stream.route.input_meter.counts.strained
        return (
            self._worker is None and not self._margin and stream.heard_s > 0.3 and strained > STRAINED_SHARE * estimates
        )

    def _move_to_worker(self, cause: str) -> None:
        stream = self._stop_stream()
        self._use_worker(stream)
        log.warning(
            "%s A worker thread takes over, which adds %.1f ms.", cause, 1000 * self._margin / self.processor.rate_hz
        )
        self._start(stream.connection)

    def _reconnect(self, cause: str) -> None:
        """Wait for both devices to be there again. The processor keeps what it has learnt."""
        old = self._stream.connection
        log.warning("%s Waiting for it to come back.", cause)
        self.connected = False
        self._stop_stream()
        self._recorder.drain()
        while not self._ended.is_set():
            with contextlib.suppress(DeviceError):
                if self._virtual:
                    sound_server.ensure(48_000, self.processor.outputs)
                if self._server_input:
                    self._server_input.ensure()
                portaudio.rescan()
                source, sink = _found_again(old.input, "input"), _found_again(old.output, "output")
                self.processor.plug_ins.fade_in()
                self._start(dataclasses.replace(old, input=source, output=sink))
                self._reconnections += 1
                log.warning("Reconnected to %s.", source.title)
                return
            self._ended.wait(RETRY_S)

    def _look_over(self, stream: Stream) -> None:
        """Pass on what the pipeline has noticed, and give up if there never was a usable array."""
        processor = self.processor
        processor.plug_ins.check()
        if stream.silent_s < stream.heard_s:
            self._first_sound_s = min(self._first_sound_s, time.monotonic())
        due = time.monotonic() > self._first_sound_s + PROVING_S or stream.silent_s > MUTE_S
        if due and not self._proven:
            self._proven, problem = True, processor.notices.unusable()
            if problem:
                advice = portaudio.silence_advice() * (stream.silent_s == stream.heard_s)
                raise DeviceError(f"{stream.connection.input.title}: {problem}{advice}")
        processor.notices.log()

    def _watch(self) -> None:
        try:
            while not self._ended.wait(WATCH_S):
                stream = self._stream
                self._recorder.drain()
                self._look_over(stream)
                if stream.is_dead:
                    self._reconnect(f"{stream.connection.input.title} or its sound server has stopped.")
                elif VANISHED_S < stream.silent_s < stream.heard_s:
                    self._reconnect(f"{stream.connection.input.title} gives only digital silence: it is muted or gone.")
                elif self._is_strained():
                    self._move_to_worker(
                        f"A frame does not fit in the device's {1000 * stream.period_s:.2f} ms period."
                    )
                elif not self._margin and self.processor.needs_python:
                    self._move_to_worker("The method is plain Python.")
                elif self._is_over_budget():
                    self._keep_budget()
        except Exception as error:  # handed to whoever waits
            self._failure = error
            self._stream.close()
            self._ended.set()

    @property
    def recorder(self) -> Recorder | None:
        """The latest recording, which may have ended. Its `failure` says why, if that was early."""
        return self._recorder.latest

    @property
    def recording(self) -> Path | None:
        """The folder that is being recorded to."""
        return self.recorder.folder if self.recorder and self.recorder.is_open else None

    def settings(self) -> Config:
        """As they are now, without the channels that were added for the computer's playback."""
        return self.processor.present_config.replace(playback_channels=self._named_playback)

    def status(self) -> dict[str, Any]:
        stats = self.stats
        return {
            "source": stats.input,
            "connected": self.connected,
            "delay_ms": stats.delay_ms,
            "load": stats.load,
            "dropouts": stats.dropouts,
        }

    def start_recording(self, folder: str | os.PathLike[str]) -> None:
        """Record to a new or empty folder, from now on."""
        self._recorder.start(Path(folder))

    def stop_recording(self) -> None:
        """Finish the recording, if there is one."""
        self._recorder.stop()

    def wait(self, seconds: float | None = None) -> None:
        """Return after `seconds`, or on Ctrl-C raise KeyboardInterrupt. Raises whatever ended the run early."""
        deadline = time.monotonic() + (math.inf if seconds is None else seconds)
        while (left_s := deadline - time.monotonic()) > 0 and not self._ended.wait(min(left_s, 0.1)):
            pass
        if self._failure:
            raise self._failure

    def set(self, **changes: Any) -> None:
        """As `Processor.set`."""
        self.processor.set(**changes)

    def snapshot(self) -> Snapshot:
        """As `Processor.snapshot`."""
        return self.processor.snapshot()

    @property
    def stats(self) -> Stats:
        """Of the run so far. They stay readable after it ends."""
        with self._guard:
            if not hasattr(self, "_stream"):
                raise RtsepError("There are no stats before the `with` block starts.")
            algorithm_ms = 1000 * self.processor.delay_samples / self.processor.rate_hz
            return summarise(self._tally, self._stream, algorithm_ms, self._reconnections)
