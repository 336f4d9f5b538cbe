"""A file for every talker in a recording: one pass to find them, then one steered at each."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rtsep.config import SETTINGS, Config
from rtsep.dsp.angles import turn
from rtsep.errors import InputError
from rtsep.files.audio import AUDIO_SUFFIXES
from rtsep.files.processing import OnProgress, check_apart, take_census
from rtsep.files.sources import PIPE, open_sink, open_source
from rtsep.files.tracks import Person
from rtsep.parsing.storage import replacing
from rtsep.processor import Audio, Processor

LEAST_SHARE = 0.03
AROUND_S, RESTEER_DEG = 1.0, 6.0


def _steered(processor: Processor, blocks: Iterable[Audio], person: Person) -> Iterator[Audio]:
    """Keep the sector on a person who moves."""
    done, times_s, path_deg = 0, np.array(person.times_s), np.unwrap(person.azimuths_deg, period=360)
    for block in blocks:
        first, last = np.searchsorted(times_s, done / processor.rate_hz + np.array([-AROUND_S, AROUND_S]))
        azimuth_deg = float(np.median(path_deg[first : last + 1])) if first < times_s.size else path_deg[-1]
        if abs(turn(azimuth_deg, processor.config.azimuth_deg or 0)) > RESTEER_DEG:
            processor.set(azimuth_deg=azimuth_deg % 360)
        done += len(block)
        yield block


def split_talkers(
    paths: Sequence[Path], out: Path, config: Config, stages: Sequence[Any], on_progress: OnProgress
) -> dict[Path, Person]:
    """`out` is a folder, or a file name to number. Progress runs from 0 to 1."""
    if any(path == PIPE or path.is_fifo() for path in [*paths, out]):
        raise InputError("--all-talkers reads the recording more than once, so it needs files, not pipes.")
    with open_source(paths) as source:
        people = take_census(source, config, lambda done: None).people(LEAST_SHARE)
    if not people:
        raise InputError(f"No talker was found in {source.name}. `rtsep check` tells whether the audio fits the array.")
    people.sort(key=lambda person: person.times_s[0])
    pattern = out if out.suffix.lower() in AUDIO_SUFFIXES else out / "talker.wav"
    table = pattern.with_suffix(".csv") if pattern == out else out / "talkers.csv"
    files = {pattern.with_stem(f"{pattern.stem}-{number}"): person for number, person in enumerate(people, 1)}
    check_apart([*paths, config.array], [table, *files])
    pattern.parent.mkdir(parents=True, exist_ok=True)
    for number, (path, person) in enumerate(files.items()):
        apart = [abs(turn(other.azimuth_deg, person.azimuth_deg)) for other in people if other is not person]
        width_deg = max(min([config.width_deg, *np.divide(apart, 2)]), SETTINGS["width_deg"].low)
        with open_source(paths) as source:
            processor = Processor(
                config.replace(azimuth_deg=person.azimuth_deg, width_deg=width_deg),
                source.rate_hz,
                source.channels,
                stages=stages,
            )
            with open_sink(path, source, processor.outputs) as write:
                for block in processor.aligned(_steered(processor, source.blocks(source.rate_hz // 4), person)):
                    write(block)
        on_progress((number + 1) / len(files))
    turns = sorted((*each, number) for number, person in enumerate(people, 1) for each in person.turns())
    with replacing(table) as partial, partial.open("w") as file:
        rows = [
            (number, f"{start_s:.2f}", f"{end_s:.2f}", f"{azimuth_deg:.1f}")
            for start_s, end_s, azimuth_deg, number in turns
        ]
        csv.writer(file, lineterminator="\n").writerows([("talker", "start_s", "end_s", "azimuth_deg"), *rows])
    return files
