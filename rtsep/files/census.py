"""Who spoke in a whole recording, when and from where."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rtsep.arrays.heads import Floats
from rtsep.assembly.snapshot import Records
from rtsep.config import ARRAY_SETTINGS, Config
from rtsep.dsp.angles import turn, wrap
from rtsep.errors import InputError
from rtsep.processor import Audio, Processor, as_audio, pieces

SAME_TALKER_DEG, RECENT = 14, 250  # between the middles of this many moments
LAG_S = 0.04  # from the start of a word until it is heard in a direction
TURN_GAP_S = 1.0  # a longer pause ends a turn, as does anyone else's turn
BURST_GAP_S, LEAST_BURST_S = 0.35, 0.1  # a shorter sound on its own is no turn
FADING_S = 0.1  # a word goes on for this long after its last onset


class Turn(NamedTuple):
    """A stretch of one person's speech."""

    start_s: float
    end_s: float
    azimuth_deg: float


@dataclass
class Person:
    """A talker over a whole recording."""

    times_s: Floats = field(repr=False)  # the moments at which they were heard
    azimuths_deg: Floats = field(repr=False)  # and from where
    azimuth_deg: float = 0.0  # the middle of those
    activity: float = 0.0  # share of the recording that their turns take
    turns: list[Turn] = field(default_factory=list)


def _middle(azimuths_deg: Floats) -> float:
    middle_deg = float(np.median(np.unwrap(azimuths_deg, period=360)))
    return float(wrap(middle_deg)) if azimuths_deg.min() >= 0 else middle_deg


def _apart_deg(person: Person, times_s: Floats, azimuths_deg: Floats) -> float:
    """Between a track's start and where the person was last heard before it."""
    end = max(int(np.searchsorted(person.times_s, times_s[0])), RECENT)
    return abs(turn(_middle(person.azimuths_deg[end - RECENT : end]), _middle(azimuths_deg[:RECENT])))


def _bursts(person: Person, step_s: float) -> list[slice]:
    edges = [0, *(np.flatnonzero(np.diff(person.times_s) > BURST_GAP_S) + 1), person.times_s.size]
    bursts = [slice(first, end) for first, end in itertools.pairwise(edges)]
    return [burst for burst in bursts if (burst.stop - burst.start) * step_s >= LEAST_BURST_S] or bursts


def _add_turns(people: list[Person], step_s: float, seconds: float) -> None:
    bursts = [(who, burst) for who, person in enumerate(people) for burst in _bursts(person, step_s)]
    joined: list[list[slice]] = [[] for _ in people]
    last = -1
    for who, burst in sorted(bursts, key=lambda item: people[item[0]].times_s[item[1].start]):
        times_s, own = people[who].times_s, joined[who]
        if who == last and times_s[burst.start] - times_s[own[-1].stop - 1] <= TURN_GAP_S:
            burst = slice(own.pop().start, burst.stop)
        own.append(burst)
        last = who
    for person, own in zip(people, joined, strict=True):
        for burst in own:
            start_s, end_s = person.times_s[burst][[0, -1]] + [-LAG_S, FADING_S - LAG_S]
            person.turns.append(
                Turn(max(float(start_s), 0.0), min(float(end_s), seconds), _middle(person.azimuths_deg[burst]))
            )
        person.azimuth_deg = _middle(person.azimuths_deg)
        person.activity = sum(each.end_s - each.start_s for each in person.turns) / seconds


class Census:
    """Gathers tracks into people. A track that starts where an earlier one was is the same person."""

    def __init__(self, config: Config, rate_hz: int, channels: int) -> None:
        settings = {name: getattr(config, name) for name in (*ARRAY_SETTINGS, "ignore_deg")}
        self.processor = Processor(Config(**settings), rate_hz, channels)
        if not self.processor.layout.array.located:
            raise InputError("Finding talkers needs two microphones or more, at known positions. Name their --array.")
        self._count, self._heard = 0, [np.zeros((0, 4), np.float64)]

    def take(self, blocks: Iterable[Audio]) -> list[Person]:
        """Everyone who speaks in `blocks`, most active first."""
        for block in blocks:
            self.processor.process(block)
            self.processor.notices.log()
            self._note(*self.processor.records(self._count))
        return sorted(self._people(), key=lambda person: -person.activity)

    def _note(self, count: int, records: Records) -> None:
        layout, self._count = self.processor.layout, count
        times_s = self.processor.time_of(count) - layout.timing.step_s * np.arange(len(records))[::-1]
        columns = records["speaker"], records["speaker_number"], times_s, layout.grid.azimuth(records["speaker_deg"])
        self._heard.append(np.stack(columns, axis=1)[records["speaker"] > 0])

    def _people(self) -> list[Person]:
        heard = np.concatenate(self._heard)
        heard = heard[np.argsort(heard[:, 0], kind="stable")]
        tracks = [track.T for track in np.split(heard, np.flatnonzero(np.diff(heard[:, 0])) + 1) if len(track)]
        people: list[Person] = []
        for _, numbers, times_s, azimuths_deg in sorted(tracks, key=lambda track: not track[1].any()):
            apart_deg = [_apart_deg(person, times_s, azimuths_deg) for person in people]
            if min(apart_deg, default=360) <= SAME_TALKER_DEG:
                person = people[int(np.argmin(apart_deg))]
                places = np.searchsorted(person.times_s, times_s)
                person.times_s = np.insert(person.times_s, places, times_s)
                person.azimuths_deg = np.insert(person.azimuths_deg, places, azimuths_deg)
            elif numbers.any():  # a track that was never confirmed can only be a known talker's short word
                people.append(Person(times_s, azimuths_deg))
        _add_turns(people, self.processor.layout.timing.step_s, self.processor.time_of(self._count))
        return people


def locate(audio: ArrayLike, rate_hz: int, config: Config) -> list[Person]:
    """Everyone who speaks in `audio` (samples, channels), most active first."""
    samples = as_audio(audio)
    census = Census(config, rate_hz, samples.shape[1])
    return census.take(pieces(samples, census.processor.longest_unread_block))
