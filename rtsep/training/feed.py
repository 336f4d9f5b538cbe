"""Recorded scenes for the trainer, made in its own process or in several beside it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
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

    def recorded(self, count: int, workers: int) -> Iterator[tuple[int, Clips]]:
        """The first `count`, made by that many other processes, or with none by this one."""
        return iter(DataLoader(self, batch_size=None, sampler=range(count), num_workers=workers))
