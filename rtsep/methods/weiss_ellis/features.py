"""The classifier's input: log band powers of this frame and the five before it, free of the input's level."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtsep.methods.weiss_ellis.bands import BANDS, triangles
from rtsep.runtime.jit import Real1, Real2, aligned, kernel, rate_per_step, zeros
from rtsep.runtime.lanes import LANES, log, span, splat, where
from rtsep.runtime.records import Counter

CONTEXT = 6
FEATURES = CONTEXT * BANDS
BACKGROUND_RISE_S, BACKGROUND_FALL_S = 3.0, 0.5  # slow enough to sit out a phrase, and quick enough to find a pause


class Context(NamedTuple):
    rise: float
    fall: float
    gather: Real2  # (bins, BANDS)
    frames: Counter  # heard so far
    background: Real1  # (BANDS,) log power that leans towards the pauses
    stacked: Real1  # (CONTEXT * BANDS,) log power over the background, newest first


def make_context(frequency_hz: NDArray[np.floating], step_s: float) -> Context:
    bands = triangles(frequency_hz)
    return Context(
        rise=rate_per_step(step_s, BACKGROUND_RISE_S),
        fall=rate_per_step(step_s, BACKGROUND_FALL_S),
        gather=aligned(bands.T / np.maximum(bands.sum(1), 1e-9)),  # a band may lie above the stream's bandwidth
        frames=Counter(),
        background=zeros(BANDS),
        stacked=zeros(FEATURES),
    )


@kernel
def describe(context: Context, bin_power: Real1) -> None:
    stacked = context.stacked
    for start in range(FEATURES - LANES, BANDS - 1, -LANES):
        stacked[span(start)] = stacked[span(start - BANDS)]
    context.frames.value += 1
    settling = 2 / (context.frames.value + 1)
    for start in range(0, BANDS, LANES):
        b, power = span(start), splat(1e-6)
        for k in range(bin_power.size):
            power += bin_power[k] * context.gather[k, b]
        excess = log(power) - context.background[b]
        context.background[b] += excess * where(excess > 0, max(context.rise, settling), max(context.fall, settling))
        stacked[b] = log(power) - context.background[b]
