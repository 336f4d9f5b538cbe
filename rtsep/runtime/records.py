"""Named numbers that kernels change in place.

    class Level(Record):
        peak_db: float = -100.0
        frames: int = 0

`Level()` is a NumPy record. Python and kernels both write `level.frames += 1`, and see the same memory.
"""

import functools
import typing
from typing import Any, dataclass_transform

import numpy as np
from numpy.typing import DTypeLike

from rtsep.runtime.jit import Real2, zeros


def fixed(length: int, dtype: DTypeLike = np.float32) -> Any:
    """The default of a field that holds a small array."""
    return np.zeros(length, dtype)


@functools.cache
def dtype_of(kind: type) -> np.dtype[Any]:
    fields = []
    for name, annotation in typing.get_type_hints(kind).items():
        default = getattr(kind, name, None)
        fields.append((name, default.dtype, default.shape) if isinstance(default, np.ndarray) else (name, annotation))
    return np.dtype((np.record, np.dtype(fields, align=True)))


@dataclass_transform(kw_only_default=True)
class Record:
    """Fields are floats, ints, bools or `fixed` arrays. One with no default must be given."""

    def __new__(cls: Any, **values: Any) -> Any:
        record = zeros(1, dtype=dtype_of(cls))[0]
        for name in {*record.dtype.names, *values}:
            record[name] = values[name] if name in values else getattr(cls, name)
        return record


class Counter(Record):
    """A whole number that one thread writes with `store_release`, and others read with `load_acquire`."""

    value: int = 0


def as_row(record: Record) -> Real2:
    """The record's own memory as (1, words), which a ring can carry."""
    return np.asarray(record).reshape(1, 1).view(np.float32)
