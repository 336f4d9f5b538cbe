"""A recording that is open for reading, whatever it is stored in."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from rtsep.errors import InputError
from rtsep.processor import Audio

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Metadata:
    tags: Mapping[str, str] = field(default_factory=dict)  # by FFmpeg's names, in lower case
    chunks: Mapping[bytes, bytes] = field(default_factory=dict)  # of a WAV file, which only another can hold


@dataclass
class Damage:
    """What reading has found wrong so far."""

    name: str
    read_s: float = 0.0
    lost_s: float = 0.0  # that is in the file, and could not be decoded
    cut_off: bool = False

    def report(self) -> None:
        if self.lost_s:
            raise InputError(
                f"{self.name} is damaged: about {self.lost_s:.2f} s of it could not be decoded. The rest was used."
            )
        if self.cut_off:
            log.warning("%s is cut off after %.2f s, and was read that far.", self.name, self.read_s)


@dataclass(frozen=True)
class Source:
    name: str
    rate_hz: int
    channels: int
    subtype: str  # libsndfile's name for its sample format
    frames: int | None  # as its header states, if that can be trusted
    blocks: Callable[[int], Iterator[Audio]]  # given their length. Only a pipe's, and the last, may be shorter
    metadata: Metadata = field(default_factory=Metadata)
    damage: tuple[Damage, ...] = ()  # of each file in it
    is_pipe: bool = False

    def report_damage(self) -> None:
        """Call this last, once all that could be read has been put to use."""
        for damage in self.damage:
            damage.report()
