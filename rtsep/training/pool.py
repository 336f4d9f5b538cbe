"""The clips that batches are drawn from. With too few scenes in it, a network learns those and forgets the rest."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from rtsep.training.shaping import Rng, one_of

if TYPE_CHECKING:
    from rtsep.training.recording import Clip

USES = 3  # of each clip. Recording a scene takes as long as a step or two


@dataclass
class _Entry:
    latency_ms: int
    clip: "Clip"
    uses_left: int = USES


class Pool:
    def __init__(self) -> None:
        self._entries: list[_Entry] = []

    def __len__(self) -> int:
        return len(self._entries)

    def add(self, latency_ms: int, clips: list["Clip"]) -> None:
        self._entries.extend(_Entry(latency_ms, clip) for clip in clips)

    def draw(self, rng: Rng, most_clips: int) -> tuple[int, list["Clip"]]:
        """A latency, and clips that were recorded at it."""
        latency_ms = one_of(rng, self._entries).latency_ms
        alike = [entry for entry in self._entries if entry.latency_ms == latency_ms]
        chosen = [alike[index] for index in rng.permutation(len(alike))[:most_clips]]
        for entry in chosen:
            entry.uses_left -= 1
        self._entries = [entry for entry in self._entries if entry.uses_left]
        return latency_ms, [entry.clip for entry in chosen]
