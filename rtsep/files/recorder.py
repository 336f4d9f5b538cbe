"""Save a live run from outside the audio thread.

A recording is a folder: input.wav (every channel, as captured), output.wav (aligned with it), tracks.csv,
config.yaml with the array beside it, and changes.jsonl (each live change, with the sample at which it took effect).
"""

import contextlib
import json
import logging
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from rtsep.arrays.array_files import write_array
from rtsep.arrays.heads import Measured
from rtsep.config import SETTINGS, Config
from rtsep.errors import InputError
from rtsep.files.encoding import HEADER_AFTER_EACH_WRITE, PLAIN_WAV_IF_SMALL, switch_on
from rtsep.files.tracks import TrackWriter
from rtsep.processor import Audio, Processor

INPUT, OUTPUT, TRACKS, CONFIG, CHANGES = "input.wav", "output.wav", "tracks.csv", "config.yaml", "changes.jsonl"

log = logging.getLogger(__name__)


def check_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder, and a recording never replaces anything. Name a new one.")


def _self_contained(processor: Processor, folder: Path) -> Config:
    """The settings, with every file that they name written out, or copied into `folder`."""
    config, array = processor.plug_ins.self_contained(processor.present_config), processor.layout.array
    copies: dict[str, Any] = {}
    for name, setting in SETTINGS.items():
        value = getattr(config, name)
        if setting.kind == "source" and isinstance(value, str) and Path(value).is_file():
            copies[name] = Path(shutil.copy(value, folder / f"{name}{Path(value).suffix}")).name
    if array.mics > 1 and not array.located:
        return config.replace(**copies)
    if not isinstance(array.head, Measured):
        write_array(folder / "array.yaml", array)
        return config.replace(**copies).with_array("array.yaml")
    return config.replace(**copies)


class Recorder:
    """Each file is valid after every write, so a kill or a full disk loses only the last moment."""

    def __init__(self, folder: Path, processor: Processor) -> None:
        check_unused(folder)
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._processor = folder, processor
        self._version, self._config = processor.version - 1, processor.plug_ins.self_contained(processor.config)
        (folder / CONFIG).write_text(_self_contained(processor, folder).to_yaml(), encoding="utf-8")
        self._count, self._first, self._frames = processor.records(0)[0], 0, 0
        self._files = contextlib.ExitStack()
        self._input, self._output = self._audio(INPUT, processor.channels), self._audio(OUTPUT, processor.outputs)
        self._changes, tracks = (
            self._files.enter_context((folder / name).open("w", buffering=1, encoding="utf-8"))
            for name in (CHANGES, TRACKS)
        )
        self._tracks = TrackWriter(tracks, processor)
        self.is_open = True
        self.failure: str | None = None  # why it ended early

    @property
    def seconds(self) -> float:
        return self._frames / self._processor.rate_hz

    def _audio(self, name: str, channels: int) -> soundfile.SoundFile:
        file = soundfile.SoundFile(self.folder / name, "w", self._processor.rate_hz, channels, "FLOAT", format="RF64")
        switch_on(file, PLAIN_WAV_IF_SMALL)
        switch_on(file, HEADER_AFTER_EACH_WRITE)
        return self._files.enter_context(file)

    def _write_changes(self) -> None:
        for version, sample, config in self._processor.changes(self._version):
            before = self._config.live_values()
            if changes := {name: value for name, value in config.live_values().items() if value != before.get(name)}:
                self._changes.write(json.dumps({"sample": max(sample - self._first, 0), "set": changes}) + "\n")
            self._version, self._config = version, config

    def _write_sound(self, rows: Audio) -> None:
        channels, early = self._processor.channels, max(self._processor.delay_samples - self._frames, 0)
        self._input.write(rows[:, :channels])
        self._output.write(rows[early:, channels:])
        self._frames += len(rows)

    def write(self, rows: Audio, first: int) -> None:
        """`rows` hold the input and the output side by side, from the processor's sample number `first`."""
        if not self.is_open:
            return
        rate_hz = self._processor.rate_hz
        if not self._frames:
            self._first, self._tracks.start_s = first, first / rate_hz
        try:
            if missing := first - self._first - self._frames:
                log.warning(
                    "The recording fell behind, and has %.2f s of silence in place of sound.", missing / rate_hz
                )
            for left in range(missing, 0, -rate_hz):
                self._write_sound(np.zeros((min(left, rate_hz), rows.shape[1]), np.float32))
            self._write_sound(rows)
            self._write_changes()
            self._count, records = self._processor.records(self._count)
            self._tracks.write(self._count, records)
        except OSError, soundfile.LibsndfileError, AssertionError:  # soundfile asserts that a write was whole
            self.failure = f"Recording to {self.folder} stopped after {self.seconds:.1f} s: is the disk full?"
            log.warning("%s What was saved can be played.", self.failure)
            self.close()

    def close(self) -> None:
        self.is_open = False
        with contextlib.suppress(OSError, soundfile.LibsndfileError):
            self._files.close()
