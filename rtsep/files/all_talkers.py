"""A signal for every talker in a recording: one pass to find them, then one steered at each."""

import csv
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rtsep.assembly.build import array_for, width_for
from rtsep.config import SETTINGS, Config
from rtsep.dsp.angles import turn, wrap
from rtsep.errors import InputError
from rtsep.files.audio import AUDIO_SUFFIXES
from rtsep.files.census import Person, locate
from rtsep.files.headroom import Input
from rtsep.files.processing import OnProgress, take_census
from rtsep.files.sinks import check_replaceable, holds_something, is_own_output, open_sink, refusal_to_replace
from rtsep.files.sources import is_pipe
from rtsep.parsing.storage import check_writable, is_input, replacing
from rtsep.processor import Audio, Processor, as_audio, pieces

AROUND_S, RESTEER_DEG = 1.0, 6.0
BLOCKS_PER_S = 4
COLUMNS = ("talker", "start_s", "end_s", "azimuth_deg")

log = logging.getLogger(__name__)


def _steered(processor: Processor, blocks: Iterable[Audio], person: Person) -> Iterator[Audio]:
    """Keep the sector on a person who moves."""
    done, times_s, path_deg = 0, person.times_s, np.unwrap(person.azimuths_deg, period=360)
    for block in blocks:
        first, last = np.searchsorted(times_s, done / processor.rate_hz + np.array([-AROUND_S, AROUND_S]))
        azimuth_deg = float(np.median(path_deg[first : last + 1])) if first < times_s.size else path_deg[-1]
        if abs(turn(azimuth_deg, processor.config.azimuth_deg or 0)) > RESTEER_DEG:
            processor.set(azimuth_deg=wrap(azimuth_deg))
        done += len(block)
        yield block


def _settings_for(person: Person, people: Sequence[Person], config: Config) -> Config:
    """A sector on one person, which reaches at most half-way to any other."""
    halves_deg = [abs(turn(other.azimuth_deg, person.azimuth_deg)) / 2 for other in people if other is not person]
    width_deg = max(min([width_for(config, array_for(config)), *halves_deg]), SETTINGS["width_deg"].low)
    return config.replace(azimuth_deg=person.azimuth_deg, width_deg=width_deg, yaw_deg=0)


def _by_first_word(people: Iterable[Person]) -> list[Person]:
    return sorted(people, key=lambda person: person.turns[0].start_s)


def separate_all(
    audio: ArrayLike, rate_hz: int, config: Config, stages: Sequence[Any] = ()
) -> list[tuple[Person, Audio]]:
    """Each person who speaks in `audio` (samples, channels), with their own voice, in the order of first words."""
    samples, voices = as_audio(audio), []
    people = _by_first_word(locate(samples, rate_hz, config))
    for person in people:
        processor = Processor(_settings_for(person, people, config), rate_hz, samples.shape[1], stages=stages)
        blocks = _steered(processor, pieces(samples, rate_hz // BLOCKS_PER_S), person)
        voices.append((person, np.concatenate(list(processor.aligned(blocks)))))
    return voices


def _write_turns(people: Sequence[Person], table: Path, rttm: Path, recording: Path) -> None:
    turns = sorted((each, number) for number, person in enumerate(people, 1) for each in person.turns)
    with replacing(table) as partial, partial.open("w") as file:
        rows = [
            (number, f"{each.start_s:.2f}", f"{each.end_s:.2f}", f"{each.azimuth_deg:.1f}") for each, number in turns
        ]
        csv.writer(file, lineterminator="\n").writerows([COLUMNS, *rows])
    name = re.sub(r"\s", "_", recording.stem)  # RTTM parts its fields by spaces
    with replacing(rttm) as partial, partial.open("w", encoding="utf-8", errors="replace") as file:
        for (start_s, end_s, _), number in turns:
            file.write(f"SPEAKER {name} 1 {start_s:.3f} {end_s - start_s:.3f} <NA> <NA> talker-{number} <NA> <NA>\n")


def _check_turns_replaceable(table: Path, rttm: Path) -> None:
    """Their names are not the user's choice, and a study's own annotations could bear them."""
    for path, mark in ((table, ",".join(COLUMNS)), (rttm, "<NA> talker-")):
        if holds_something(path):
            with path.open("rb") as file:
                if mark.encode() not in file.readline(1000):
                    raise refusal_to_replace(path)


def _numbered(pattern: Path, number: int) -> Path:
    return pattern.with_stem(f"{pattern.stem}-{number}")


def _remove_earlier_talkers(pattern: Path, count: int) -> None:
    """Those of a run that found more than `count`."""
    for path in pattern.parent.iterdir():
        found = re.fullmatch(rf"{re.escape(pattern.stem)}-([1-9]\d*){re.escape(pattern.suffix)}", path.name)
        if found and int(found[1]) > count and not is_input(path):
            if is_own_output(path):
                path.unlink()
            else:
                log.warning("%s is not one of these talkers. It is not marked as rtsep's, so it was left.", path)


def split_talkers(
    paths: Sequence[Path], out: Path, config: Config, stages: Sequence[Any], overwrite: bool, on_progress: OnProgress
) -> Iterator[tuple[Path, Person]]:
    """Write each person's file. `out` is a folder, or a file name to number. Progress runs from 0 to 1."""
    if any(map(is_pipe, [*paths, out])):
        raise InputError("--all-talkers reads the recording more than once, so it needs files, not pipes.")
    pattern = out if out.suffix.lower() in AUDIO_SUFFIXES else out / "talker.wav"
    table = pattern.with_suffix(".csv") if pattern == out else out / "talkers.csv"
    recording = Input(paths, config)
    with recording.open() as source:
        people = _by_first_word(take_census(source, config, lambda done: None))
    if not people:
        raise InputError(f"No talker was found in {source.name}. `rtsep check` tells whether the audio fits the array.")
    files = {_numbered(pattern, number): person for number, person in enumerate(people, 1)}
    pattern.parent.mkdir(parents=True, exist_ok=True)
    check_writable(table, rttm := table.with_suffix(".rttm"), *files)
    for path in files:
        check_replaceable(path, overwrite)
    if not overwrite:
        _check_turns_replaceable(table, rttm)
    for number, (path, person) in enumerate(files.items(), 1):
        with recording.open() as source:
            processor = Processor(_settings_for(person, people, config), source.rate_hz, source.channels, stages=stages)
            blocks = _steered(processor, source.blocks(source.rate_hz // BLOCKS_PER_S), person)
            with open_sink(path, source, processor.outputs) as write:
                for block in processor.aligned(blocks):
                    write(block)
        on_progress(number / len(files))
        yield path, person
    _write_turns(people, table, rttm, paths[0])
    _remove_earlier_talkers(pattern, len(files))
    source.report_damage()
