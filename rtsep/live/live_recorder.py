"""Feed a Recorder from the audio thread's tap. Any other thread may start, drain or stop it."""

import threading
from pathlib import Path

import numpy as np

from rtsep.files.recorder import Recorder
from rtsep.live.tap import make_tap
from rtsep.processor import Processor
from rtsep.runtime import ring

TAP_S = 16.0


class LiveRecorder:
    def __init__(self, processor: Processor) -> None:
        self.tap = make_tap(processor.channels + processor.outputs, int(TAP_S * processor.rate_hz))
        self._processor, self._guard = processor, threading.RLock()
        self.latest: Recorder | None = None  # it may have ended

    def start(self, folder: Path) -> None:
        with self._guard:
            self.stop()
            self.latest = Recorder(folder, self._processor)
            ring.skip(self.tap.ring, ring.waiting(self.tap.ring))
            self.tap.is_open.value = 1

    def drain(self) -> None:
        with self._guard:
            if self.latest and (count := ring.waiting(self.tap.ring)):
                first = int(self.tap.ring.read.value + self.tap.skipped.value)
                rows = np.empty((count, self.tap.row.size), np.float32)
                ring.pop(self.tap.ring, rows)
                self.latest.write(rows, first)

    def stop(self) -> None:
        with self._guard:
            self.tap.is_open.value = 0
            self.drain()
            if self.latest:
                self.latest.close()
