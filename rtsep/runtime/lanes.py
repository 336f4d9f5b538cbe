"""Arithmetic on a whole SIMD register of float32 at a time, written like NumPy.

    for start in range(0, bins, LANES):
        k = span(start)                  # like slice(start, start + LANES)
        power[k] += norm(spectra[m, :, k])

`x[..., k]` is a register of reals. `x[..., :, k]`, on an axis of (real, imaginary), is a register of complex
numbers. Both take + - * / with each other and with scalars. Lengths must be multiples of 16, which suits every CPU.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import types

from rtsep.runtime import lanes_backend as backend
from rtsep.runtime.jit import Real1, inline, kernel
from rtsep.runtime.lanes_backend import COMPLEX, FLOATS, INTEGERS, REAL, llvm, primitive

Lanes = Any
LANES = backend.LANES
TINY = 1e-12  # keeps ratios of level-normalised powers finite

span: Callable[[int], slice] = backend.span
nearest = backend.nearest
splat = primitive(REAL, lambda builder, value: value, np.float32)
pair = primitive(COMPLEX, lambda builder, real, imag: real + imag, lambda real, imag: real + 1j * imag)
conj = primitive(COMPLEX, lambda builder, value: [value[0], builder.fneg(value[1])], np.conj)
where = primitive(REAL, lambda builder, mask, yes, no: [builder.select(*mask, *yes, *no)], np.where)
maximum = primitive(REAL, lambda builder, a, b: [builder.select(builder.fcmp_ordered(">", *a, *b), *a, *b)], np.fmax)
minimum = primitive(REAL, lambda builder, a, b: [builder.select(builder.fcmp_ordered("<", *a, *b), *a, *b)], np.fmin)
sqrt = primitive(REAL, llvm("sqrt"), np.sqrt)
absolute = primitive(REAL, llvm("fabs"), np.abs)
total = primitive(types.float32, llvm("vector.reduce.fadd", 0), lambda value: np.asarray(value).sum())
largest = primitive(types.float32, llvm("vector.reduce.fmax"), lambda value: np.asarray(value).max())
_bits = primitive(
    REAL,
    lambda builder, value: [builder.sitofp(builder.bitcast(*value, INTEGERS), FLOATS)],
    lambda value: np.asarray(value, np.float32).view(np.int32),
)
_from_bits = primitive(
    REAL,
    lambda builder, value: [builder.bitcast(builder.fptosi(*value, INTEGERS), FLOATS)],
    lambda value: value.astype(np.int32).view(np.float32),
)

_MANTISSA = 2.0**23
_BIAS = 127.0


@inline
def norm(value: Lanes) -> Lanes:
    """The squared magnitude."""
    return value.real * value.real + value.imag * value.imag


@inline
def clip(value: Lanes, low: float, high: float) -> Lanes:
    return minimum(maximum(value, low), high)


@inline
def exp(value: Lanes) -> Lanes:
    """Relative error below 1e-5. Arguments are held within +-80."""
    x = clip(value, -80.0, 80.0)
    octaves = nearest(x * (1 / math.log(2)))
    x -= octaves * math.log(2)
    series = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120)))))
    return series * _from_bits((octaves + _BIAS) * _MANTISSA)


@inline
def log(value: Lanes) -> Lanes:
    """Absolute error below 1e-5, for positive arguments."""
    octaves = nearest(_bits(value) * (1 / _MANTISSA)) - _BIAS
    x = value * _from_bits((_BIAS - octaves) * _MANTISSA) - 1  # from -0.25 to 0.5, where a polynomial is fitted
    return octaves * math.log(2) + x * (
        0.999983 + x * (-0.499835 + x * (0.334168 + x * (-0.257274 + x * (0.199756 + x * -0.09617))))
    )


@inline
def tanh(value: Lanes) -> Lanes:
    """Lambert's continued fraction, cut where its error is 1e-4."""
    x = clip(value, -4.97, 4.97)
    y = x * x
    return x * (135135 + y * (17325 + y * (378 + y))) / (135135 + y * (62370 + y * (3150 + y * 28)))


@inline
def sigmoid(value: Lanes) -> Lanes:
    return 0.5 + 0.5 * tanh(0.5 * value)


@kernel
def copy(source: Real1, target: Real1) -> None:
    """Fill the start of `target` with `source`, of any length. Slice assignment would allocate."""
    for n in range(source.size):
        target[n] = source[n]


@kernel
def fill(target: Real1, value: float) -> None:
    """For a length that is a multiple of 16, where it is quicker than slice assignment."""
    for start in range(0, target.size, LANES):
        target[span(start)] = splat(value)
