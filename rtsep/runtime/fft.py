"""The Fourier transform of a real frame, as two matrix products with a twiddle between them.

Bin k lies at (k + 1/2) / size of the sample rate. A frame of `size` samples then has exactly size / 2 complex
bins, and neither 0 Hz nor the Nyquist frequency is a special case.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtsep.runtime.jit import Real1, Real2, Real3, aligned, kernel, zeros
from rtsep.runtime.lanes import LANES, span
from rtsep.runtime.matrix import NO_FLOOR, multiply
from rtsep.runtime.native import shaped


def size_for(frame: int) -> int:
    """The least size that holds a frame. Small ones come in finer steps, to keep the bins' spacing alike."""
    step = 128 if frame <= 640 else 256
    return step * math.ceil(frame / step)


class Fourier(NamedTuple):
    """One direction of the transform."""

    first: Real2
    twiddle: Real3
    second: Real2
    middle: Real2  # scratch


def _sides(size: int) -> tuple[int, int]:
    """Two factors, as nearly equal as can be: a multiple of 16, and a multiple of 8 that is one of 16 if it can be."""
    steps = size // 256 if size % 256 == 0 else 1
    first = 16 * max(factor for factor in range(1, math.isqrt(steps) + 1) if steps % factor == 0)
    return first, size // first


def _factors(rows: int, columns: int) -> tuple[NDArray[np.complex128], ...]:
    """Sample n = n1 * columns + n2 meets bin k = k1 + rows * k2 through [n1, k1] * [n2, k1] * [n2, k2]."""
    size = rows * columns
    n1, n2, k1, k2 = np.arange(rows), np.arange(columns), np.arange(rows) + 0.5, np.arange(columns // 2)
    turns = np.outer(n1, k1) / rows, np.outer(n2, k1) / size, np.outer(n2, k2) / columns
    return tuple(np.exp(-2j * np.pi * turn) for turn in turns)


def make_forward(size: int) -> Fourier:
    coarse, twiddle, fine = _factors(*_sides(size))
    second = np.stack([np.hstack([fine.real, fine.imag]), np.hstack([-fine.imag, fine.real])], axis=1)
    first = np.hstack([coarse.real, coarse.imag])
    return Fourier(
        first=aligned(first),
        twiddle=aligned(twiddle),
        second=aligned(second.reshape(2 * len(fine), -1)),
        middle=zeros(len(fine), 2 * len(coarse)),
    )


def make_inverse(size: int) -> Fourier:
    rows, columns = _sides(size)
    rows, columns = (columns, rows) if columns % 16 else (rows, columns)  # here the registers run along a row
    coarse, twiddle, fine = (factor.conj().T for factor in _factors(rows, columns))
    first = np.block([[fine.real, fine.imag], [-fine.imag, fine.real]])
    second = np.stack([coarse.real, -coarse.imag], axis=1).reshape(2 * len(coarse), -1) * 2 / size
    return Fourier(
        first=aligned(first),
        twiddle=aligned(twiddle),
        second=aligned(second),
        middle=zeros(len(coarse), first.shape[1]),
    )


@kernel
def transform(fourier: Fourier, source: Real1, target: Real1) -> None:
    """Samples to a flattened spectrum (2, bins), or back, according to how `fourier` was made."""
    rows, _, columns = fourier.twiddle.shape
    multiply(shaped(source, (columns, rows)), fourier.first, fourier.middle, NO_FLOOR)
    middle = shaped(fourier.middle, (rows, 2, columns))
    for row in range(rows):
        for start in range(0, columns, LANES):
            k = span(start)
            middle[row, :, k] *= fourier.twiddle[row, :, k]
    multiply(fourier.second, shaped(middle, (2 * rows, columns)), shaped(target, (rows, columns)), NO_FLOOR)
