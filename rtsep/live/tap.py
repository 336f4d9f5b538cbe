"""Copy input and output off the audio thread, for a recorder."""

from typing import NamedTuple

from rtsep.runtime.jit import Real2, kernel, zeros
from rtsep.runtime.lanes import copy
from rtsep.runtime.native import load_acquire, store_release
from rtsep.runtime.records import Counter
from rtsep.runtime.ring import Ring, make_ring, push, waiting


class Tap(NamedTuple):
    """After a gap, rows go in again only once the ring has been emptied. So those in it always follow each other."""

    ring: Ring  # rows of input and output side by side
    is_open: Counter
    offered: Counter  # frames that the processor has had
    skipped: Counter  # how many of those before the ring's rows never went in
    row: Real2  # (1, width) scratch


def make_tap(width: int, frames: int = 1) -> Tap:
    return Tap(
        ring=make_ring(frames, width), is_open=Counter(), offered=Counter(), skipped=Counter(), row=zeros(1, width)
    )


@kernel
def offer(tap: Tap, block: Real2, made: Real2) -> None:
    skipped = tap.offered.value - tap.ring.written.value
    tap.offered.value += len(block)
    if load_acquire(tap.is_open) and (skipped == tap.skipped.value or not waiting(tap.ring)):
        store_release(tap.skipped, skipped)
        for n in range(min(len(block), len(tap.ring.rows) - waiting(tap.ring))):
            copy(block[n], tap.row[0])
            copy(made[n], tap.row[0, block.shape[1] :])
            push(tap.ring, tap.row)
