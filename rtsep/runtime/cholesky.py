"""Solve Hermitian systems, one in each lane. A matrix is its lower triangle by rows: (entries, 2, LANES)."""

from rtsep.runtime.jit import Real3, inline, kernel
from rtsep.runtime.lanes import TINY, conj, maximum, pair, span, sqrt


@inline
def row_start(m: int) -> int:
    return m * (m + 1) // 2


@kernel
def factorise(matrix: Real3) -> None:
    """Replace L L^H by L, with its diagonal inverted."""
    every = span(0)
    m = 0
    while row_start(m) < len(matrix):
        row = matrix[row_start(m) :]
        for n in range(m + 1):
            other = matrix[row_start(n) :]
            value = row[n, :, every]
            for j in range(n):
                value -= row[j, :, every] * conj(other[j, :, every])
            if n < m:
                row[n, :, every] = value * other[n, 0, every]
            else:  # rounding must not leave a pivot at or below zero
                row[m, 0, every] = 1 / sqrt(maximum(value.real, 1e-6 * row[m, 0, every] + TINY))
        m += 1


@kernel
def solve_lower(factor: Real3, vector: Real3, start: int, out: Real3) -> None:
    """`out` (size, 2, LANES) = L^-1 `vector`, whose lanes begin at `start`."""
    every = span(0)
    for m in range(len(out)):
        row = factor[row_start(m) :]
        by_real, by_imag = vector[m, :, span(start)], pair(0.0, 0.0)  # two sums, so that neither waits on the other
        for n in range(m):
            by_real -= row[n, 0, every] * out[n, :, every]
            by_imag -= row[n, 1, every] * out[n, :, every]
        out[m, :, every] = pair(by_real.real - by_imag.imag, by_real.imag + by_imag.real) * row[m, 0, every]


@kernel
def solve_upper(factor: Real3, vector: Real3, start: int) -> None:
    """Replace the lanes of `vector` that begin at `start` by L^-H times them."""
    every, k = span(0), span(start)
    for m in range(len(vector) - 1, -1, -1):
        value = vector[m, :, k]
        for n in range(m + 1, len(vector)):
            value -= conj(factor[row_start(n) + m, :, every]) * vector[n, :, k]
        vector[m, :, k] = value * factor[row_start(m) + m, 0, every]
