"""A pipe that Ctrl-C, a kill or a closed terminal ends as its writer would, so that what came through is kept."""

import contextlib
import io
import os
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
DRAINED_BYTES = 1 << 20  # that may still be read once it is stopped: as much as a pipe can hold
PATIENCE_S = 3.0  # a second signal after so long means that the output is stuck, and gives up


class _Pipe(io.RawIOBase):
    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._left = descriptor, DRAINED_BYTES
        self.stopped_s: float | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            data = os.read(self._descriptor, len(buffer)) if self._left > 0 else b""
        except BlockingIOError:
            data, self._left = b"", 0
        if self.stopped_s is not None:
            self._left -= len(data)
        buffer[: len(data)] = data
        return len(data)

    def stop(self, *signalled: object) -> None:
        if self.stopped_s is not None and time.monotonic() > self.stopped_s + PATIENCE_S:
            raise KeyboardInterrupt
        self.stopped_s = self.stopped_s or time.monotonic()
        self.set_waiting(False)

    def set_waiting(self, waits: bool) -> None:
        if os.name == "posix":  # on Windows, Ctrl-C ends the writer too, and there is no other signal to catch
            os.set_blocking(self._descriptor, waits)


@contextlib.contextmanager
def until_stopped(descriptor: int) -> Iterator[io.BufferedReader]:
    pipe = _Pipe(descriptor)
    heeded = [stop for stop in STOPS if signal.getsignal(stop) != signal.SIG_IGN]  # as under nohup
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {stop: signal.signal(stop, pipe.stop) for stop in heeded if is_main}
    try:
        yield io.BufferedReader(pipe)
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, signal.SIG_IGN if pipe.stopped_s else handler)  # the command is about to end well
        pipe.set_waiting(True)
