"""The matrix products behind the Fourier transform and the networks. A network's layers work in whole numbers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtsep.runtime.jit import Real1, Real2, Real3, aligned, inline, kernel, zeros
from rtsep.runtime.lanes import LANES, Lanes, absolute, largest, maximum, span, splat
from rtsep.runtime.native import shaped
from rtsep.runtime.words import DEPTH, NUMBER, Numbers, add_products, from_sums, to_words

NO_FLOOR = -3e38
LARGEST_INPUT, LARGEST_WEIGHT = 8191, 32767  # whole numbers
LARGEST_SUM = 0.99 * 2**31


class Layer(NamedTuple):
    words: Real3  # (panels, inputs / DEPTH, outputs in a panel) the weights, in the order in which they are read
    unit: float  # of their whole numbers
    scratch: Numbers  # for the input's; layers may share it


def make_layers(*weights: NDArray[np.floating], columns: int = 1) -> list[Layer]:
    """From matrices (inputs, outputs), for vectors, or for inputs of up to so many `columns`.

    No sum of theirs can overflow.
    """
    scratch, layers = zeros((max(map(len, weights)) + 1) * columns, dtype=NUMBER), []
    for matrix in weights:
        sizes = np.abs(matrix)
        unit = max(float(sizes.max()) / LARGEST_WEIGHT, float(sizes.sum(0).max()) * LARGEST_INPUT / LARGEST_SUM, 1e-30)
        whole = np.rint(np.pad(matrix, ((0, len(matrix) % DEPTH), (0, 0))) / unit)
        panel = 4 * LANES if columns == 1 else whole.shape[1]
        ordered = whole.reshape(len(whole) // DEPTH, DEPTH, -1, panel).transpose(2, 0, 3, 1)
        words = aligned(ordered, NUMBER).view(np.float32)[..., 0]
        layers.append(Layer(words=words, unit=unit, scratch=scratch))
    return layers


@inline
def _add(in_words: bool, sums: Lanes, left: Any, right: Lanes) -> Lanes:
    return add_products(sums, left, right) if in_words else sums + left * right


@inline
def _finished(in_words: bool, sums: Lanes, scale: float, floor: float) -> Lanes:
    return maximum(from_sums(sums) * scale, floor) if in_words else sums


@inline
def _multiply(in_words: bool, left: Real2, right: Real2, out: Real2, scale: float, floor: float) -> None:
    """Four rows by two registers: eight sums hide the adder's latency, and need few loads."""
    for row in range(0, out.shape[0], 4):
        for start in range(0, out.shape[1], 2 * LANES):
            j, k = span(start), span(start + LANES)
            a = b = c = d = e = f = g = h = splat(0.0)
            for i in range(right.shape[0]):
                x, y, w = right[i, j], right[i, k], shaped(left[i, np.uintp(row) :], (4,))
                a, e = _add(in_words, a, w[0], x), _add(in_words, e, w[0], y)
                b, f = _add(in_words, b, w[1], x), _add(in_words, f, w[1], y)
                c, g = _add(in_words, c, w[2], x), _add(in_words, g, w[2], y)
                d, h = _add(in_words, d, w[3], x), _add(in_words, h, w[3], y)
            out[row, j], out[row, k] = _finished(in_words, a, scale, floor), _finished(in_words, e, scale, floor)
            out[row + 1, j], out[row + 1, k] = (
                _finished(in_words, b, scale, floor),
                _finished(in_words, f, scale, floor),
            )
            out[row + 2, j], out[row + 2, k] = (
                _finished(in_words, c, scale, floor),
                _finished(in_words, g, scale, floor),
            )
            out[row + 3, j], out[row + 3, k] = (
                _finished(in_words, d, scale, floor),
                _finished(in_words, h, scale, floor),
            )


@inline
def _multiply_vector(in_words: bool, vector: Real1, matrix: Real2, out: Real1, scale: float, floor: float) -> None:
    for start in range(0, out.size, 4 * LANES):
        k0, k1, k2, k3 = span(start), span(start + LANES), span(start + 2 * LANES), span(start + 3 * LANES)
        a = b = c = d = splat(0.0)
        for i in range(vector.size):
            a, b = _add(in_words, a, vector[i], matrix[i, k0]), _add(in_words, b, vector[i], matrix[i, k1])
            c, d = _add(in_words, c, vector[i], matrix[i, k2]), _add(in_words, d, vector[i], matrix[i, k3])
        out[k0], out[k1] = _finished(in_words, a, scale, floor), _finished(in_words, b, scale, floor)
        out[k2], out[k3] = _finished(in_words, c, scale, floor), _finished(in_words, d, scale, floor)


@kernel
def multiply(left: Real2, right: Real2, out: Real2) -> None:
    """out = left.T @ right. `out` has a multiple of 4 rows, and of 32 columns."""
    _multiply(False, left, right, out, 1.0, NO_FLOOR)


@kernel
def multiply_vector(vector: Real1, matrix: Real2, out: Real1) -> None:
    """out = vector @ matrix. `out` is a multiple of 64 long."""
    _multiply_vector(False, vector, matrix, out, 1.0, NO_FLOOR)


@kernel
def _scale_for(values: Real1) -> float:
    """The factor that makes the largest of at least 32 `values` the largest input."""
    one, other = absolute(values[span(values.size - LANES)]), absolute(values[span(values.size - 2 * LANES)])
    for start in range(0, values.size - 2 * LANES, 2 * LANES):
        one, other = maximum(absolute(values[span(start)]), one), maximum(absolute(values[span(start + LANES)]), other)
    return np.float32(LARGEST_INPUT) / largest(maximum(maximum(one, other), 1e-9))


@kernel
def apply_layer(layer: Layer, inputs: Real2, out: Real2, floor: float) -> None:
    """out = max(weights.T @ inputs, floor), with the shapes of `multiply`."""
    words, scale = (
        shaped(layer.scratch, (layer.words.shape[1], inputs.shape[1])),
        _scale_for(shaped(inputs, (inputs.size,))),
    )
    for row in range(len(words)):
        first, second = inputs[DEPTH * row], inputs[min(DEPTH * row + 1, len(inputs) - 1)]
        for start in range(0, inputs.shape[1], LANES):
            words[row, span(start)] = to_words(first[span(start)] * scale, second[span(start)] * scale)
    _multiply(True, layer.words[0], words, out, layer.unit / scale, floor)


@kernel
def apply_to_vector(layer: Layer, inputs: Real1, out: Real1, floor: float) -> None:
    """out = max(inputs @ weights, floor), with the shapes of `multiply_vector`."""
    scale = _scale_for(inputs)
    for n in range(inputs.size):
        layer.scratch[n] = np.int32(np.rint(inputs[n] * scale))
    words, panels = shaped(layer.scratch, (layer.words.shape[1],)), shaped(out, (len(layer.words), 4 * LANES))
    for index in range(len(panels)):
        _multiply_vector(True, words, layer.words[index], panels[index], layer.unit / scale, floor)
