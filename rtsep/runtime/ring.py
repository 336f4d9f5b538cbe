"""A lock-free queue of float32 rows between one writing thread and one reading thread."""

from typing import NamedTuple

from rtsep.runtime.jit import Real1, Real2, kernel, zeros
from rtsep.runtime.lanes import copy
from rtsep.runtime.native import load_acquire, shaped, store_release
from rtsep.runtime.records import Counter


class Ring(NamedTuple):
    rows: Real2
    written: Counter  # rows ever written; it is stored after the rows that it covers
    read: Counter  # likewise


def make_ring(capacity: int, width: int, filled: int = 0) -> Ring:
    """A ring that starts with `filled` rows of zeros in it."""
    return Ring(rows=zeros(capacity, width), written=Counter(value=filled), read=Counter())


@kernel
def waiting(ring: Ring) -> int:
    return load_acquire(ring.written) - load_acquire(ring.read)


@kernel
def overwrite(ring: Ring, rows: Real2) -> None:
    """Append `rows`, over the oldest ones if the ring is full: for readers that want only the latest."""
    capacity, width = ring.rows.shape
    at = ring.written.value % capacity
    first = min(len(rows), capacity - at)
    source, target = shaped(rows, (rows.size,)), shaped(ring.rows, (ring.rows.size,))
    copy(source[: first * width], target[at * width :])
    copy(source[first * width :], target)
    store_release(ring.written, ring.written.value + len(rows))


@kernel
def push(ring: Ring, rows: Real2) -> bool:
    """Append all of `rows`, or none if they do not fit."""
    if waiting(ring) + len(rows) > len(ring.rows):
        return False
    overwrite(ring, rows)
    return True


@kernel
def skip(ring: Ring, count: int) -> None:
    store_release(ring.read, ring.read.value + count)


@kernel
def pop(ring: Ring, rows: Real2) -> bool:
    """Fill all of `rows` with the oldest ones, or none if too few are waiting."""
    if waiting(ring) < len(rows):
        return False
    capacity, width = ring.rows.shape
    at = ring.read.value % capacity
    first = min(len(rows), capacity - at)
    source, target = shaped(ring.rows, (ring.rows.size,)), shaped(rows, (rows.size,))
    copy(source[at * width : (at + first) * width], target)
    copy(source[: (len(rows) - first) * width], target[first * width :])
    skip(ring, len(rows))
    return True


@kernel
def latest(ring: Ring, row: Real1) -> int:
    """Copy the newest row, and return how many were ever written."""
    written = load_acquire(ring.written)
    copy(ring.rows[(written - 1) % len(ring.rows)], row)
    return written
