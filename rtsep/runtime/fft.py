"""The Fourier transform of a real frame: 16 points by a matrix product, and the rest by butterflies on whole rows.

Bin k lies at (k + 1/2) / size of the sample rate. A frame of `size` samples then has exactly size / 2 complex
bins, and neither 0 Hz nor the Nyquist frequency is a special case.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtsep.runtime.jit import Real1, Real2, Real3, Whole2, aligned, kernel, zeros
from rtsep.runtime.lanes import LANES, pair, span, splat
from rtsep.runtime.matrix import multiply
from rtsep.runtime.native import shaped

COLUMNS = 16

Complexes = NDArray[np.complex128]


def size_for(frame: int) -> int:
    """The least size that holds a frame. Small ones come in finer steps, to keep the bins' spacing alike."""
    step = 128 if frame <= 640 else 256
    return step * math.ceil(frame / step)


class Fourier(NamedTuple):
    """One direction of the transform. The butterflies leave groups of rows, and each result comes from one group."""

    first: Real2  # (COLUMNS, 2 * COLUMNS)
    twiddle: Real3  # (rows, 2, COLUMNS)
    roots: Real2  # (2, rows) of unity
    last: Real3  # (rows / 2, group, 4) weights on a row's real and imaginary parts, for each of two results
    places: Whole2  # (rows / 2, 3) where those two come from and go: the group's first row, and their own rows
    middle: Real2  # scratch


def _turned(turns: NDArray[np.floating]) -> Complexes:
    return np.exp(-2j * np.pi * turns)


def _make(
    first: NDArray[np.floating], twiddle: Complexes, frequencies: NDArray[np.int64], factors: Complexes
) -> Fourier:
    """Each row of the result is the real part of its factor times one frequency of the DFT along the rows."""
    rows = group = len(twiddle)
    residues = np.zeros(1, int)  # of each group's frequencies, modulo the number of groups
    while group % 8 == 0:
        residues, group = (residues[:, None] + residues.size * np.arange(4)).ravel(), group // 4
    groups = np.argsort(residues)[frequencies % residues.size]
    order = np.argsort(groups, kind="stable").reshape(-1, 2)
    weights = factors[:, None] * _turned(np.outer(frequencies // residues.size, np.arange(group)) / group)
    parts = np.stack([weights.real, -weights.imag], axis=2)
    return Fourier(
        first=aligned(first),
        twiddle=aligned(twiddle),
        roots=aligned(_turned(np.arange(rows) / rows)),
        last=aligned(np.concatenate([parts[order[:, 0]], parts[order[:, 1]]], axis=2)),
        places=aligned(np.c_[group * groups[order[:, 0]], order], np.int64),
        middle=zeros(rows, 2 * COLUMNS),
    )


def make_forward(size: int) -> Fourier:
    """Sample n1 * rows + n2 meets bin k1 + COLUMNS * k2."""
    rows = size // COLUMNS
    n1, n2, k1, k2 = np.arange(COLUMNS), np.arange(rows), np.arange(COLUMNS) + 0.5, np.arange(rows // 2)
    first = _turned(np.outer(n1, k1) / COLUMNS)
    real_then_imaginary = np.repeat([1, -1j], k2.size)
    return _make(
        np.hstack([first.real, first.imag]), _turned(np.outer(n2, k1) / size), np.tile(k2, 2), real_then_imaginary
    )


def make_inverse(size: int) -> Fourier:
    """Bin k1 + rows * k2 meets sample n1 * COLUMNS + n2."""
    rows = size // COLUMNS
    n1, n2, k1, k2 = np.arange(rows), np.arange(COLUMNS), np.arange(rows) + 0.5, np.arange(COLUMNS // 2)
    first = _turned(-np.outer(k2, n2) / COLUMNS)
    blocks = np.block([[first.real, first.imag], [-first.imag, first.real]])
    return _make(blocks, _turned(-np.outer(k1, n2) / size), -n1 % rows, _turned(-n1 / (2 * rows)) * 2 / size)


@kernel
def _butterflies(middle: Real3, roots: Real2, length: int) -> None:
    """Split each DFT of `length` rows into four of a quarter of it, by decimation in frequency."""
    quarter, step = length // 4, len(middle) // length
    for n in range(quarter):
        once, twice = pair(roots[0, n * step], roots[1, n * step]), pair(roots[0, 2 * n * step], roots[1, 2 * n * step])
        thrice = once * twice
        for group in range(step):
            rows = shaped(middle[group * length + n], (4, quarter, 2, COLUMNS))
            for start in range(0, COLUMNS, LANES):
                k = span(start)
                a, b, c, d = rows[0, 0, :, k], rows[1, 0, :, k], rows[2, 0, :, k], rows[3, 0, :, k]
                even, odd, apart, across = a + c, b + d, a - c, pair(b.imag - d.imag, d.real - b.real)
                rows[0, 0, :, k], rows[1, 0, :, k] = even + odd, (apart + across) * once
                rows[2, 0, :, k], rows[3, 0, :, k] = (even - odd) * twice, (apart - across) * thrice


@kernel
def transform(fourier: Fourier, source: Real1, target: Real1) -> None:
    """Samples to a flattened spectrum (2, bins), or back, according to how `fourier` was made."""
    rows, group = len(fourier.twiddle), fourier.last.shape[1]
    multiply(shaped(source, (COLUMNS, rows)), shaped(fourier.first, (COLUMNS, 2 * COLUMNS)), fourier.middle)
    middle, twiddle = shaped(fourier.middle, (rows, 2, COLUMNS)), shaped(fourier.twiddle, (rows, 2, COLUMNS))
    for row in range(rows):
        for start in range(0, COLUMNS, LANES):
            middle[row, :, span(start)] *= twiddle[row, :, span(start)]
    length = rows
    while length > group:
        _butterflies(middle, fourier.roots, length)
        length //= 4
    out = shaped(target, (rows, COLUMNS))
    for index in range(rows // 2):
        first, one_row, other_row = fourier.places[index, 0], fourier.places[index, 1], fourier.places[index, 2]
        values, weights = shaped(middle[np.uintp(first)], (group, 2, COLUMNS)), shaped(fourier.last[index], (group, 4))
        left, right = span(0), span(COLUMNS - LANES)  # the same, if one register holds a row
        a = b = c = d = splat(0.0)
        for n in range(group):
            x, y, w = values[n, :, left], values[n, :, right], weights[n]
            a, b = a + w[0] * x.real + w[1] * x.imag, b + w[0] * y.real + w[1] * y.imag
            c, d = c + w[2] * x.real + w[3] * x.imag, d + w[2] * y.real + w[3] * y.imag
        out[one_row, left], out[one_row, right], out[other_row, left], out[other_row, right] = a, b, c, d
