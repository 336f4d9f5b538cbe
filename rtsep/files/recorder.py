"""Save a live run from outside the audio thread, and replay it.

A recording is a folder: input.wav (every channel, as captured), output.wav (aligned with it), tracks.csv,
config.yaml with the array beside it, and changes.jsonl (each live change, with the sample at which it took effect).
"""

import contextlib
import json
import logging
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from rtsep.arrays.array_files import write_array
from rtsep.arrays.heads import Measured
from rtsep.config import SETTINGS, Config
from rtsep.errors import InputError
from rtsep.files.audio import HEADER_AFTER_EACH_WRITE, PLAIN_WAV_IF_SMALL, switch_on
from rtsep.files.tracks import TrackWriter
from rtsep.methods.table import is_code
from rtsep.parsing.storage import read_text, read_yaml
from rtsep.processor import Audio, Processor

INPUT, OUTPUT, TRACKS, CONFIG, CHANGES = "input.wav", "output.wav", "tracks.csv", "config.yaml", "changes.jsonl"

log = logging.getLogger(__name__)


def check_unused(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder, and a recording never replaces anything. Name a new one.")


def _self_contained(processor: Processor, folder: Path) -> Config:
    """The settings, with every file that they name written out, or copied into `folder`."""
    config, array = processor.plug_ins.self_contained(processor.config), processor.layout.array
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
        (folder / CONFIG).write_text(_self_contained(processor, folder).to_yaml(), encoding="utf-8")
        self.folder, self._processor, self._config = (
            folder,
            processor,
            processor.plug_ins.self_contained(processor.config),
        )
        self._first = self._count = processor.records(0)[0]
        self._early, self._files = processor.delay_samples, contextlib.ExitStack()
        self._input, self._output = self._audio(INPUT, processor.channels), self._audio(OUTPUT, processor.outputs)
        self._changes, tracks = (
            self._files.enter_context((folder / name).open("w", buffering=1, encoding="utf-8"))
            for name in (CHANGES, TRACKS)
        )
        self._tracks, self.failed = TrackWriter(tracks, processor, self._first), False

    def _audio(self, name: str, channels: int) -> soundfile.SoundFile:
        file = soundfile.SoundFile(self.folder / name, "w", self._processor.rate_hz, channels, "FLOAT", format="RF64")
        switch_on(file, PLAIN_WAV_IF_SMALL)
        switch_on(file, HEADER_AFTER_EACH_WRITE)
        return self._files.enter_context(file)

    def _write_changes(self, count: int, versions: Iterable[float]) -> None:
        timing = self._processor.layout.timing
        for index, version in enumerate(versions, count - self._first):
            config = self._processor.history.get(int(version), self._config)
            before = self._config.live_values()
            if changes := {name: value for name, value in config.live_values().items() if value != before.get(name)}:
                self._changes.write(
                    json.dumps({"sample": index * timing.hop * timing.hops_per_estimate, "set": changes}) + "\n"
                )
            self._config = config

    def write(self, rows: Audio) -> None:
        """`rows` hold the input and the output side by side."""
        if self.failed:
            return
        try:
            self._input.write(rows[:, : self._processor.channels])
            self._output.write(rows[self._early :, self._processor.channels :])
            self._early = max(self._early - len(rows), 0)
            self._count, records = self._processor.records(self._count)
            self._write_changes(self._count - len(records), records["version"])
            self._tracks.write(self._count, records)
        except (OSError, soundfile.LibsndfileError, AssertionError):  # soundfile asserts that a write was whole
            log.warning("Recording to %s has stopped: is the disk full? What was saved can be played.", self.folder)
            self.failed = True

    def close(self) -> None:
        with contextlib.suppress(OSError, soundfile.LibsndfileError):
            self._files.close()


def settings_for_replay(folder: Path, overrides: dict[str, Any]) -> tuple[Config, set[str]]:
    """The recording's settings under `overrides`, and the names of those whose recorded changes are passed over."""
    stored = read_yaml(folder / CONFIG)
    before_follow = {} if "follow" in stored else {"follow": True}  # no azimuth then meant follow
    config = Config.load(folder / CONFIG, **before_follow | overrides)
    held = {*overrides, *(overrides.get("parameters") or ())}
    vouched_for = is_code(config.method) and config.method == stored.get("method")
    return config, held - {"method"} if vouched_for else held


def _repeat(processor: Processor, changes: dict[str, Any]) -> None:
    """Make a recorded change. The parameters of a method that a flag has replaced are passed over."""
    processor.set_by_name(**{name: value for name, value in changes.items() if name in SETTINGS})
    processor.set(**{name: changes[name] for name in changes.keys() & (processor.config.parameters or {})})


def replaying(
    folder: Path, processor: Processor, blocks: Iterable[Audio], overridden: Collection[str]
) -> Iterator[Audio]:
    """`blocks`, cut so that each recorded change is made at its sample."""
    changes, done = [], 0
    for line in (
        read_text(folder / CHANGES, limit=None).splitlines(keepends=True) if (folder / CHANGES).exists() else []
    ):
        try:
            change = json.loads(line)
            changes.append(
                (
                    int(change["sample"]),
                    {name: value for name, value in change["set"].items() if name not in overridden},
                )
            )
        except (ValueError, KeyError, TypeError, AttributeError):
            if line.endswith("\n"):  # a kill may leave the last line unfinished
                raise InputError(f"{folder / CHANGES} is damaged at {line[:60]!r}.") from None
    changes.reverse()
    for block in blocks:
        while changes and changes[-1][0] < done + len(block):
            sample, settings = changes.pop()
            before, block = np.split(block, [max(sample - done, 0)])
            done += len(before)
            yield before
            _repeat(processor, settings)
        done += len(block)
        yield block
