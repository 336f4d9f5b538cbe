"""The matrix products behind the Fourier transform and the networks."""

from rtsep.runtime.jit import Real1, Real2, Short2, inline, kernel
from rtsep.runtime.lanes import LANES, maximum, span, splat

NO_FLOOR = -3e38


@inline
def _multiply_wide(left: Real2, right: Real2, out: Real2, floor: float) -> None:
    """Four rows by two registers: fewer loads than products, so the multipliers never wait."""
    for row in range(0, out.shape[0], 4):
        for start in range(0, out.shape[1], 2 * LANES):
            j, k = span(start), span(start + LANES)
            a = b = c = d = e = f = g = h = splat(0.0)
            for i in range(right.shape[0]):
                x, y, w = right[i, j], right[i, k], left[i, row:]
                a, b, c, d = a + w[0] * x, b + w[1] * x, c + w[2] * x, d + w[3] * x
                e, f, g, h = e + w[0] * y, f + w[1] * y, g + w[2] * y, h + w[3] * y
            for offset, (first, second) in enumerate(((a, e), (b, f), (c, g), (d, h))):
                out[row + offset, j], out[row + offset, k] = maximum(first, floor), maximum(second, floor)


@inline
def _multiply_narrow(left: Real2, right: Real2, out: Real2, floor: float) -> None:
    for row in range(0, out.shape[0], 8):
        for start in range(0, out.shape[1], LANES):
            k = span(start)
            a = b = c = d = e = f = g = h = splat(0.0)
            for i in range(right.shape[0]):
                x, w = right[i, k], left[i, row:]
                a, b, c, d = a + w[0] * x, b + w[1] * x, c + w[2] * x, d + w[3] * x
                e, f, g, h = e + w[4] * x, f + w[5] * x, g + w[6] * x, h + w[7] * x
            for offset, value in enumerate((a, b, c, d, e, f, g, h)):
                out[row + offset, k] = maximum(value, floor)


@kernel
def multiply(left: Real2, right: Real2, out: Real2, floor: float) -> None:
    """out = max(left.T @ right, floor). `out` has a multiple of 8 rows, or of 4 if its columns are a multiple of 32.

    Eight sums at once hide the adder's latency.
    """
    if out.shape[1] % (2 * LANES):
        _multiply_narrow(left, right, out, floor)
    else:
        _multiply_wide(left, right, out, floor)


@kernel
def multiply_vector(vector: Real1, matrix: Real2 | Short2, out: Real1, scale: float) -> None:
    """out = scale * vector @ matrix. `out` is a multiple of 64 long."""
    for start in range(0, out.size, 4 * LANES):
        k0, k1, k2, k3 = span(start), span(start + LANES), span(start + 2 * LANES), span(start + 3 * LANES)
        a = b = c = d = splat(0.0)
        for i in range(vector.size):
            a += vector[i] * matrix[i, k0]
            b += vector[i] * matrix[i, k1]
            c += vector[i] * matrix[i, k2]
            d += vector[i] * matrix[i, k3]
        out[k0], out[k1], out[k2], out[k3] = a * scale, b * scale, c * scale, d * scale
