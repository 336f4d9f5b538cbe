"""Copy input and output off the audio thread, for a recorder."""

from typing import NamedTuple

from rtsep.runtime.jit import Real2, kernel, zeros
from rtsep.runtime.lanes import copy
from rtsep.runtime.native import load_acquire
from rtsep.runtime.records import Counter
from rtsep.runtime.ring import Ring, make_ring, push


class Tap(NamedTuple):
    ring: Ring  # rows of input and output side by side
    is_open: Counter
    lost: Counter  # frames, to a full ring
    row: Real2  # (1, width) scratch


def make_tap(width: int, frames: int = 1) -> Tap:
    return Tap(ring=make_ring(frames, width), is_open=Counter(), lost=Counter(), row=zeros(1, width))


@kernel
def offer(tap: Tap, block: Real2, made: Real2) -> None:
    for n in range(len(block) if load_acquire(tap.is_open) else 0):
        copy(block[n], tap.row[0])
        copy(made[n], tap.row[0, block.shape[1] :])
        tap.lost.value += not push(tap.ring, tap.row)
