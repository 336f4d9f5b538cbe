"""Recorded scenes for the trainer, made in its own process or in several beside it."""

import itertools
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch.utils.data import DataLoader

from rtsep.training.network import MaskNetwork, export
from rtsep.training.recipes import Recipe
from rtsep.training.recording import Clips, record_scene
from rtsep.training.scenes import World
from rtsep.training.shaping import by_chance


@dataclass(frozen=True)
class Scenes:
    """A series that is fixed by its seed. Each scene is recorded with `network` as it is by then."""

    recipe: Recipe
    world: World
    network: MaskNetwork  # in shared memory
    seed: tuple[int, ...]

    def __getitem__(self, index: int) -> tuple[int, Clips]:
        """Its latency, and its clips."""
        rng = np.random.default_rng([*self.seed, index])
        latency_ms, example = by_chance(rng, self.recipe.latencies_ms), self.recipe.example(rng, self.world)
        return latency_ms, record_scene(example, latency_ms, self.recipe.kind, export(self.network), rng)


class Feed:
    def __init__(self, scenes: Scenes, count: int, workers: int, device: torch.device) -> None:
        pinned = device.type == "cuda"
        loader = DataLoader(scenes, None, sampler=range(count), num_workers=workers, pin_memory=pinned, in_order=False)
        self._recorded, self._has_workers = iter(loader), workers > 0
        self._waiter = ThreadPoolExecutor(1)
        self._ahead = deque(self._waiter.submit(next, self._recorded) for _ in range(workers))

    def take(self, least: int) -> Iterator[tuple[int, Clips]]:
        """That many scenes, and any more that the workers have ready."""
        if not self._has_workers:
            yield from itertools.islice(self._recorded, max(least, 0))
            return
        ready = sum(future.done() and not isinstance(future.exception(), StopIteration) for future in self._ahead)
        for _ in range(max(least, ready)):
            self._ahead.append(self._waiter.submit(next, self._recorded))
            yield self._ahead.popleft().result()
