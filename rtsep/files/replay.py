"""Run a recording again, with each live change made at its sample."""

import json
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rtsep.config import SETTINGS, Config
from rtsep.errors import InputError
from rtsep.files.recorder import CHANGES, CONFIG
from rtsep.methods.table import is_code
from rtsep.parsing.storage import read_text, read_yaml
from rtsep.processor import Audio, Processor


class Change(NamedTuple):
    sample: int
    settings: dict[str, Any]


Replay = list[Change]


def read_changes(path: Path, passed_over: Collection[str]) -> Replay:
    changes = []
    for line in read_text(path, limit=None).splitlines(keepends=True) if path.exists() else []:
        try:
            change = json.loads(line)
            settings = {name: value for name, value in change["set"].items() if name not in passed_over}
            changes.append(Change(int(change["sample"]), settings))
        except ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError:
            if line.endswith("\n") and line.strip():  # a kill may leave the last line unfinished
                raise InputError(f"{path} is damaged at {line[:60]!r}.") from None
    return changes


def read_recording(folder: Path, overrides: dict[str, Any]) -> tuple[Config, Replay]:
    """Its settings under `overrides`, and its changes to any others."""
    stored = read_yaml(folder / CONFIG)
    before_follow = {} if "follow" in stored else {"follow": True}  # no azimuth then meant follow
    config = Config.load(folder / CONFIG, **before_follow | overrides)
    held = {*overrides, *(overrides.get("parameters") or ())}
    vouched_for = is_code(config.method) and config.method == stored.get("method")
    return config, read_changes(folder / CHANGES, held - {"method"} if vouched_for else held)


def _repeat(processor: Processor, changes: dict[str, Any]) -> None:
    """Make a recorded change. The parameters of a method that a flag has replaced are passed over."""
    processor.set_by_name(**{name: value for name, value in changes.items() if name in SETTINGS})
    processor.set(**{name: changes[name] for name in changes.keys() & (processor.config.parameters or {})})


def replaying(replay: Replay, processor: Processor, blocks: Iterable[Audio]) -> Iterator[Audio]:
    """`blocks`, cut so that each change is made at its sample."""
    changes, done = replay[::-1], 0
    for block in blocks:
        while changes and changes[-1].sample < done + len(block):
            sample, settings = changes.pop()
            before, block = np.split(block, [max(sample - done, 0)])
            done += len(before)
            yield before
            _repeat(processor, settings)
        done += len(block)
        yield block
