"""Feed a Recorder from the audio thread's tap. Any other thread may start, drain or stop it."""

import logging
import threading
from pathlib import Path

import numpy as np

from rtsep.files.recorder import Recorder
from rtsep.live.tap import make_tap
from rtsep.processor import Processor
from rtsep.runtime import ring

TAP_S = 16.0

log = logging.getLogger(__name__)


class LiveRecorder:
    def __init__(self, processor: Processor) -> None:
        self.tap = make_tap(processor.channels + processor.outputs, int(TAP_S * processor.rate_hz))
        self._processor, self._guard, self._lost = processor, threading.RLock(), 0
        self._recorder: Recorder | None = None

    @property
    def folder(self) -> Path | None:
        recorder = self._recorder
        return recorder.folder if recorder and not recorder.failed else None

    def start(self, folder: Path) -> None:
        with self._guard:
            self.stop()
            self._recorder = Recorder(folder, self._processor)
            ring.skip(self.tap.ring, ring.waiting(self.tap.ring))
            self.tap.is_open.value = 1

    def drain(self) -> None:
        with self._guard:
            if self._recorder:
                rows = np.empty((ring.waiting(self.tap.ring), self.tap.row.size), np.float32)
                ring.pop(self.tap.ring, rows)
                self._recorder.write(rows)
                self._lost, before = int(self.tap.lost.value), self._lost
                if self._lost > before:
                    log.warning(
                        "The recording fell behind, and lacks %.2f s.", (self._lost - before) / self._processor.rate_hz
                    )

    def stop(self) -> None:
        with self._guard:
            self.tap.is_open.value = 0
            self.drain()
            if self._recorder:
                self._recorder.close()
            self._recorder = None
