"""Who spoke when and from where: as a CSV while processing, and summed up for `rtsep locate`."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

import numpy as np

from rtsep.assembly.snapshot import Records, talkers_in
from rtsep.dsp.angles import turn
from rtsep.dsp.telemetry import Summary
from rtsep.processor import Processor

ROW_S = 0.1
SAME_TALKER_DEG, RECENT = 14, 20  # between the middles of this many moments
LEAST_SPEECH_S, TURN_GAP_S = 0.4, 1.0


def _sampled(processor: Processor, count: int, records: Records) -> Iterator[tuple[float, Summary]]:
    """Of `records`, which end with estimate number `count`, one about every ROW_S, with its time."""
    first, every = count - len(records) + 1, round(ROW_S / processor.layout.timing.step_s)
    return ((processor.time_of(first + index), records[index]) for index in range(-first % every, len(records), every))


class TrackWriter:
    """A row for each known talker, about ten times a second."""

    def __init__(self, file: TextIO, processor: Processor, first: int = 0) -> None:
        self._rows, self._processor = csv.writer(file, lineterminator="\n"), processor
        self._start_s = first * processor.layout.timing.step_s
        self._rows.writerow(["time_s", "talker", "azimuth_deg", "activity"])

    def write(self, count: int, records: Records) -> None:
        for time_s, record in _sampled(self._processor, count, records):
            for talker in talkers_in(record, self._processor.layout.grid):
                self._rows.writerow(
                    [
                        f"{time_s - self._start_s:.3f}",
                        talker.number,
                        f"{talker.azimuth_deg:.1f}",
                        f"{talker.activity:.2f}",
                    ]
                )


@dataclass
class Person:
    """A talker over a whole recording: the moments at which they were heard, ROW_S apart at least."""

    times_s: list[float]
    azimuths_deg: list[float]
    activity: float = 0.0  # share of the recording

    @property
    def azimuth_deg(self) -> float:
        return _middle(self.azimuths_deg)

    def turns(self) -> Iterator[tuple[float, float, float]]:
        """Start, end and azimuth of each stretch of speech."""
        breaks = np.flatnonzero(np.diff(self.times_s) > TURN_GAP_S) + 1
        for times_s, azimuths_deg in zip(
            np.split(np.array(self.times_s), breaks), np.split(np.array(self.azimuths_deg), breaks), strict=True
        ):
            yield max(times_s[0] - ROW_S, 0.0), times_s[-1], _middle(azimuths_deg.tolist())


def _middle(azimuths_deg: list[float]) -> float:
    middle_deg = float(np.median(np.unwrap(azimuths_deg, period=360)))
    return middle_deg % 360 if min(azimuths_deg) >= 0 else middle_deg


class Census:
    """Gathers tracks into people. A track that starts where an earlier one ended is the same person."""

    def __init__(self, processor: Processor) -> None:
        self._processor, self._tracks, self._moments = processor, dict[int, Person](), 0

    def write(self, count: int, records: Records) -> None:
        for time_s, record in _sampled(self._processor, count, records):
            self._moments += 1
            for talker in talkers_in(record, self._processor.layout.grid):
                if talker.speaking:
                    track = self._tracks.setdefault(talker.number, Person([], []))
                    track.times_s.append(time_s)
                    track.azimuths_deg.append(talker.azimuth_deg)

    def people(self, least_share: float) -> list[Person]:
        """Those with at least this share of the busiest one's speech, most active first."""
        found: list[Person] = []
        for track in self._tracks.values():
            start_deg = _middle(track.azimuths_deg[:RECENT])
            apart = [abs(turn(_middle(person.azimuths_deg[-RECENT:]), start_deg)) for person in found]
            if min(apart, default=360) > SAME_TALKER_DEG:
                found.append(Person(list(track.times_s), list(track.azimuths_deg)))
                continue
            person = found[int(np.argmin(apart))]
            heard = sorted(
                dict(zip(person.times_s + track.times_s, person.azimuths_deg + track.azimuths_deg, strict=True)).items()
            )
            person.times_s, person.azimuths_deg = (
                [time_s for time_s, _ in heard],
                [azimuth_deg for _, azimuth_deg in heard],
            )
        for person in found:
            person.activity = len(person.times_s) / self._moments
        least = max(LEAST_SPEECH_S / ROW_S, least_share * max((len(person.times_s) for person in found), default=0))
        return sorted((person for person in found if len(person.times_s) >= least), key=lambda person: -person.activity)
