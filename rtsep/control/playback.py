"""Play a file through the pipeline at its own pace, round and round, for the dashboard to show and sound."""

import collections
import os
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from rtsep.config import Config
from rtsep.errors import InputError
from rtsep.files.headroom import Input
from rtsep.files.recorder import Recorder
from rtsep.files.replay import Change, Replay, replaying
from rtsep.files.sources import is_pipe
from rtsep.processor import Audio, Processor

BLOCK_S, HELD_BLOCKS = 0.02, 25


def _from_the_top(replay: Replay, config: Config) -> Replay:
    """Each time round, what the recording changes starts as it was recorded. Other settings stay as they are set."""
    changed = {name for change in replay for name in change.settings}
    return [Change(0, {name: value for name, value in config.live_values().items() if name in changed}), *replay]


class Playback:
    def __init__(
        self, paths: Sequence[Path], config: Config, stages: Sequence[Any] = (), replay: Replay | None = None
    ) -> None:
        if any(map(is_pipe, paths)):
            raise InputError("--ui plays its input round and round, so it needs a file, not a pipe.")
        self._input = Input(paths, config, as_recorded=replay is not None)
        with self._input.open() as source:
            self.processor = Processor(config, source.rate_hz, source.channels, stages=stages)
        self._replay = _from_the_top(replay, self.processor.config) if replay else []
        self._ended, self._guard = threading.Event(), threading.Lock()
        self.recorder: Recorder | None = None
        self._failure: Exception | None = None
        self._busy_s, self._frames = 0.0, 0
        self.blocks: collections.deque[tuple[int, Audio]] = collections.deque(maxlen=HELD_BLOCKS)  # numbered output

    def _play_once(self, due: float) -> float:
        with self._input.open() as source:
            blocks = source.blocks(round(BLOCK_S * source.rate_hz))
            for block in replaying(self._replay, self.processor, blocks):
                if self._ended.wait(max(due - time.monotonic(), 0)):
                    break
                with self._guard:
                    began = time.thread_time()
                    out = self.processor.process(block)
                    self._busy_s += time.thread_time() - began
                    if self.recorder:
                        self.recorder.write(np.hstack([block, out]), self._frames)
                self.blocks.append((self.blocks[-1][0] + 1 if self.blocks else 0, out))
                self.processor.notices.log()
                self._frames += len(block)
                due = max(due + len(block) / source.rate_hz, time.monotonic() - HELD_BLOCKS * BLOCK_S / 2)
        if not self._frames and not self._ended.is_set():
            raise InputError(f"{source.name} holds no audio.")
        return due

    def _play(self) -> None:
        due = time.monotonic()
        try:
            while not self._ended.is_set():
                due = self._play_once(due)
        except Exception as error:  # handed to whoever waits
            self._failure = error
            self._ended.set()

    def __enter__(self) -> Self:
        self._thread = threading.Thread(target=self._play, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._ended.set()
        self._thread.join()
        self.stop_recording()

    def wait(self) -> None:
        while not self._ended.wait(0.1):
            pass
        if self._failure:
            raise self._failure

    def start_recording(self, folder: str | os.PathLike[str]) -> None:
        self.stop_recording()
        with self._guard:
            self.recorder = Recorder(Path(folder), self.processor)

    def stop_recording(self) -> None:
        with self._guard:
            if self.recorder:
                self.recorder.close()

    def settings(self) -> Config:
        return self.processor.present_config

    def status(self) -> dict[str, Any]:
        delay_ms = 1000 * self.processor.delay_samples / self.processor.rate_hz
        return {
            "source": self._input.paths[0].name,
            "connected": True,
            "delay_ms": delay_ms,
            "load": self._busy_s / max(self._frames / self.processor.rate_hz, BLOCK_S),
            "dropouts": None,
        }
