"""Convert between complex64 arrays (..., bins) and kernels' planes of real and imaginary parts (..., 2, bins)."""

from typing import Any

from rtsep.runtime.jit import kernel
from rtsep.runtime.native import shaped


@kernel
def interleave(planes: Any, values: Any, bins: int) -> None:
    """Fill all of `values` from the start of `planes`."""
    rows = values.size // bins
    source, target = shaped(planes, (rows, 2, bins)), shaped(values, (rows, 2 * bins))
    for row in range(rows):
        for k in range(bins):
            target[row, 2 * k], target[row, 2 * k + 1] = source[row, 0, k], source[row, 1, k]


@kernel
def split(values: Any, planes: Any, bins: int) -> None:
    """Fill the start of `planes` from all of `values`."""
    rows = values.size // bins
    source, target = shaped(values, (rows, 2 * bins)), shaped(planes, (rows, 2, bins))
    for row in range(rows):
        for k in range(bins):
            target[row, 0, k], target[row, 1, k] = source[row, 2 * k], source[row, 2 * k + 1]
