"""What the dashboard and OSC may do to a run, whether it is live or a file being played."""

import os
from typing import Any, Protocol

from rtsep.config import Config
from rtsep.errors import InputError
from rtsep.files.recorder import Recorder
from rtsep.processor import Processor


class Session(Protocol):
    processor: Processor

    @property
    def recorder(self) -> Recorder | None:
        """The latest, which may have ended."""

    def status(self) -> dict[str, Any]:
        """The source's name, whether it is connected, and its delay_ms, load and dropouts."""

    def settings(self) -> Config:
        """As they are now, for another run to start from."""

    def start_recording(self, folder: str | os.PathLike[str]) -> None: ...

    def stop_recording(self) -> None: ...


def pick(processor: Processor, number: object) -> None:
    """Hear a tracked talker, and stay with them as they walk."""
    for talker in processor.snapshot().talkers:
        if talker.number == number:
            processor.set(azimuth_deg=(talker.azimuth_deg + processor.config.yaw_deg) % 360, lock_on=True)
            return
    raise InputError(f"There is no talker {str(number)[:20]} now.")
