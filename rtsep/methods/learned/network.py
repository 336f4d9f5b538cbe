"""The mask network. training/network.py holds the same network in PyTorch.

Each bin is described on its own; eight bins, at a stride of four, make a band. One LSTM reads the whole spectrum
and gives each band its context. A second, shared by all bands, follows each over time. Then back to bins.
Channels lie along the first axis, and a last row of ones carries each layer's bias.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtsep.dsp.windows import BINS
from rtsep.runtime.jit import Real1, Real2, kernel, zeros
from rtsep.runtime.lanes import LANES, copy, maximum, sigmoid, span
from rtsep.runtime.lstm import step_lstm
from rtsep.runtime.matrix import NO_FLOOR, Layer, apply_layer, apply_to_vector, make_layers
from rtsep.runtime.native import shaped

STRIDE = 4
BANDS = BINS // STRIDE
GAIN, MASK, DRY = range(3)
LARGEST_GAIN = 1.5


class Weights(NamedTuple):
    """Each is (inputs + 1, outputs); the features bring their own row of ones."""

    describe: Layer
    group: Layer
    squeeze: Layer
    band_gates: Layer
    ungroup: Layer
    head: Layer
    gather: Layer  # these three see the whole spectrum at once
    wide_gates: Layer
    spread: Layer


class Network(NamedTuple):
    weights: Weights
    by_bin: Real2  # (channels, BINS)
    grouped: Real2  # (2 * STRIDE * channels + 1, BANDS): a band's own bins, then two below and two above
    by_band: Real2  # (width + 1, BANDS)
    squeezed: Real1  # (context * BANDS + 1,)
    wide: Real1  # input, hidden state and 1
    wide_gates: Real1
    wide_cell: Real1
    band: Real2  # (width + context + width + 1, BANDS) input, context, hidden state and 1
    band_gates: Real2
    band_cell: Real1
    ungrouped: Real2  # (channels + 1, BINS), bins in the order (offset in band, band)
    logits: Real2
    outputs: Real2  # (3, BINS) GAIN, MASK and DRY


def shapes_for(inputs: int, channels: int, width: int, context: int, wide: int) -> dict[str, tuple[int, int]]:
    if min(channels, width, context, wide) < 1 or channels % 8 or width % 8 or context % 8 or wide % 64:
        raise ValueError("its layers must be multiples of 8 wide, and the full-band ones of 64")
    return {
        "describe": (inputs, channels),
        "group": (2 * STRIDE * channels + 1, width),
        "squeeze": (width + 1, context),
        "gather": (context * BANDS + 1, wide),
        "wide_gates": (2 * wide + 1, 4 * wide),
        "spread": (wide + 1, context * BANDS),
        "band_gates": (2 * width + context + 1, 4 * width),
        "ungroup": (width + 1, STRIDE * channels),
        "head": (channels + 1, 8),
    }


def expected_shapes(inputs: int, arrays: Mapping[str, NDArray[np.float32]]) -> dict[str, tuple[int, int]]:
    return shapes_for(inputs, *(arrays[name].shape[1] for name in ("describe", "group", "squeeze", "gather")))


def make_network(arrays: Mapping[str, NDArray[np.floating]]) -> Network:
    matrices = [arrays[name] for name in Weights._fields]
    weights = Weights(*make_layers(*matrices[:-3], columns=BINS), *make_layers(*matrices[-3:]))
    channels, width, wide = (arrays[name].shape[1] for name in ("describe", "group", "gather"))

    def with_ones(rows: int, *columns: int) -> NDArray[np.float32]:
        array = zeros(rows, *columns)
        array[-1] = 1
        return array

    return Network(
        weights=weights,
        by_bin=zeros(channels, BINS),
        grouped=with_ones(len(arrays["group"]), BANDS),
        by_band=with_ones(width + 1, BANDS),
        squeezed=with_ones(len(arrays["gather"])),
        wide=with_ones(2 * wide + 1),
        wide_gates=zeros(4 * wide),
        wide_cell=zeros(wide),
        band=with_ones(len(arrays["band_gates"]), BANDS),
        band_gates=zeros(4 * width, BANDS),
        band_cell=zeros(width * BANDS),
        ungrouped=with_ones(channels + 1, BINS),
        logits=zeros(arrays["head"].shape[1], BINS),
        outputs=zeros(3, BINS),
    )


@kernel
def _group(by_bin: Real2, grouped: Real2) -> None:
    channels = len(by_bin)
    own = shaped(grouped, (channels, STRIDE, BANDS))
    beside = shaped(grouped[channels * STRIDE :], (channels, STRIDE, BANDS))
    for channel in range(channels):
        bins, out = by_bin[channel], shaped(own[channel], (BINS,))
        for band in range(BANDS):
            for offset in range(STRIDE):
                out[offset * BANDS + band] = bins[band * STRIDE + offset]
    for channel in range(channels):
        for offset in range(STRIDE):
            below = offset >= STRIDE // 2
            first = (channel * STRIDE + offset) * BANDS + (-1 if below else 1)
            source = shaped(grouped, (grouped.size,))[first:]
            for start in range(0, BANDS, LANES):
                beside[channel, offset, span(start)] = source[span(start)]
            beside[channel, offset, 0 if below else BANDS - 1] = 0


@kernel
def _add(first: Real2, second: Real2, rows: int, out: Real2, floor: float) -> None:
    a, b, c = shaped(first, (first.size,)), shaped(second, (second.size,)), shaped(out, (out.size,))
    for start in range(0, rows * out.shape[1], LANES):
        c[span(start)] = maximum(a[span(start)] + b[span(start)], floor)


@kernel
def infer(network: Network, features: Real2) -> None:
    """Advance one frame on `features` (inputs, BINS), and fill `outputs`."""
    weights, by_band, band = network.weights, network.by_band, network.band
    channels, width, wide = len(network.by_bin), len(by_band) - 1, network.wide_cell.size
    context = weights.squeeze.words.shape[2]
    apply_layer(weights.describe, features, network.by_bin, 0.0)
    _group(network.by_bin, network.grouped)
    apply_layer(weights.group, network.grouped, by_band[:width], 0.0)

    apply_layer(weights.squeeze, by_band, shaped(network.squeezed, (context, BANDS)), 0.0)
    apply_to_vector(weights.gather, network.squeezed, network.wide[:wide], NO_FLOOR)
    apply_to_vector(weights.wide_gates, network.wide, network.wide_gates, NO_FLOOR)
    step_lstm(network.wide_gates, network.wide_cell, network.wide[wide:])
    apply_to_vector(weights.spread, network.wide[wide:], shaped(band[width:], (context * BANDS,)), NO_FLOOR)

    hidden = band[width + context :]
    copy(shaped(by_band, (width * BANDS,)), shaped(band, (band.size,)))
    apply_layer(weights.band_gates, band, network.band_gates, NO_FLOOR)
    step_lstm(shaped(network.band_gates, (4 * width * BANDS,)), network.band_cell, shaped(hidden, (width * BANDS,)))
    _add(by_band, hidden, width, by_band, NO_FLOOR)

    apply_layer(weights.ungroup, by_band, shaped(network.ungrouped, (channels * STRIDE, BANDS)), NO_FLOOR)
    _add(network.ungrouped, network.grouped, channels, network.ungrouped, 0.0)
    apply_layer(weights.head, network.ungrouped, network.logits[:4], NO_FLOOR)
    for output in range(len(network.outputs)):
        logits, out = network.logits[output], network.outputs[output]
        for start in range(0, BINS, LANES):
            logits[span(start)] = sigmoid(logits[span(start)]) * (LARGEST_GAIN if output == GAIN else 1.0)
        for index in range(BANDS):
            for offset in range(STRIDE):
                out[index * STRIDE + offset] = logits[offset * BANDS + index]


@kernel
def clear(network: Network) -> None:
    """Forget what has been heard."""
    width = len(network.by_band) - 1
    network.wide_cell[:] = 0
    network.band_cell[:] = 0
    network.wide[:-1] = 0
    shaped(network.band[-width - 1 :], (width * BANDS,))[:] = 0
