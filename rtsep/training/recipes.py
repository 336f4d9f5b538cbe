"""What sets the shipped networks apart from each other."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from rtsep.methods.learned.network import LINES, Size
from rtsep.training.scenes import Example, World, everyone_example, mono_example, one_talker_example
from rtsep.training.shaping import Rng

LATENCIES_MS = {32: 0.46, 16: 0.04, 8: 0.17, 5: 0.26, 4: 0.04, 2: 0.03}
WORN_LATENCIES_MS = {32: 0.14, 16: 0.03, 8: 0.16, 5: 0.58, 4: 0.05, 2: 0.04}


class Recipe(NamedTuple):
    kind: str  # of the model file
    size: Size
    example: Callable[[Rng, World], Example]
    latencies_ms: dict[int, float]  # and each one's share of the scenes
    steps: int  # that the shipped model had


RECIPES = {
    "learned": Recipe(
        kind="learned",
        size=Size(lines=LINES, channels=24, width=48, context=16, wide=64, depth=1),
        example=one_talker_example,
        latencies_ms=LATENCIES_MS,
        steps=90_000,
    ),
    "learned-worn": Recipe(
        kind="learned",
        size=Size(lines=LINES, channels=24, width=48, context=16, wide=64, depth=2),
        example=functools.partial(one_talker_example, worn_share=1.0),
        latencies_ms=WORN_LATENCIES_MS,
        steps=119_000,
    ),
    "learned-everyone": Recipe(
        kind="learned-everyone",
        size=Size(lines=LINES, channels=24, width=40, context=8, wide=64, depth=1),
        example=everyone_example,
        latencies_ms=LATENCIES_MS,
        steps=97_000,
    ),
    "learned-mono": Recipe(
        kind="learned-mono",
        size=Size(lines=LINES, channels=24, width=64, context=16, wide=128, depth=2),
        example=mono_example,
        latencies_ms=LATENCIES_MS,
        steps=95_000,
    ),
}
