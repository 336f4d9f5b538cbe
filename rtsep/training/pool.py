"""The scenes that batches are drawn from. With too few of them, a network learns those and forgets the rest.

Each scene is played a clip at a time, and keeps the network's state from one of its clips to the next.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rtsep.training.recording import Clips
from rtsep.training.shaping import Rng, by_chance


class Batch(NamedTuple):
    latency_ms: int
    scenes: Tensor  # their places on the shelf
    clips: Clips
    state: Tensor


class _Shelf:
    """Scenes of one latency. A new one replaces the oldest."""

    def __init__(self, like: Clips, capacity: int, state_size: int) -> None:
        self.clips = Clips(*(torch.empty(capacity, *part.shape, dtype=part.dtype) for part in like))
        self.states = torch.zeros(capacity, state_size)
        self.next_clip = np.zeros(capacity, np.int64)
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, len(self.next_clip))


class Pool:
    def __init__(self, capacities: dict[int, int], state_size: int) -> None:
        """`capacities` are in scenes, for each latency."""
        self._capacities, self._state_size = capacities, state_size
        self._shelves: dict[int, _Shelf] = {}

    def add(self, latency_ms: int, scene: Clips) -> None:
        if latency_ms not in self._shelves:
            self._shelves[latency_ms] = _Shelf(scene, self._capacities[latency_ms], self._state_size)
        shelf = self._shelves[latency_ms]
        place = shelf.added % len(shelf.next_clip)
        for stored, part in zip(shelf.clips, scene, strict=True):
            stored[place] = part
        shelf.next_clip[place] = 0
        shelf.added += 1

    def draw(self, rng: Rng, count: int) -> Batch:
        """The next clip of `count` scenes that have one latency. They differ, if there are enough."""
        latency_ms = by_chance(rng, {latency_ms: len(shelf) for latency_ms, shelf in self._shelves.items()})
        shelf = self._shelves[latency_ms]
        chosen, length = np.resize(rng.permutation(len(shelf)), count), shelf.clips.wanted.shape[1]
        scenes, turns = torch.from_numpy(chosen), torch.from_numpy(shelf.next_clip[chosen])
        shelf.next_clip[chosen] = (shelf.next_clip[chosen] + 1) % length
        carries_on = (turns > 0) & (turns < length - 1)  # a scene's last clip is a take of its own
        clips = Clips(*(stored[scenes, turns] for stored in shelf.clips))
        return Batch(latency_ms, scenes, clips, shelf.states[scenes] * carries_on[:, None])

    def keep_state(self, batch: Batch, state: Tensor) -> None:
        """As the batch's clips left it."""
        self._shelves[batch.latency_ms].states[batch.scenes] = state
