"""The mask network. training/network.py holds the same network in PyTorch.

It hears the spectrum as lines, which grow wider with frequency as the ear's bands do. Each line is described on its
own; eight lines, at a stride of four, make a band. One LSTM reads the whole spectrum and gives each band its context.
A second, shared by all bands, follows each over time. Those two make a block, and a model has one or two.
Then back to lines, and to bins.
Channels lie along the first axis, and a last row of ones carries each layer's bias.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtsep.dsp.windows import BINS
from rtsep.runtime.jit import Real1, Real2, Whole1, aligned, kernel, zeros
from rtsep.runtime.lanes import LANES, copy, maximum, sigmoid, span
from rtsep.runtime.lstm import step_lstm
from rtsep.runtime.matrix import NO_FLOOR, Layer, apply_layer, apply_to_vector, make_layers
from rtsep.runtime.native import shaped

STRIDE = 4
LINES = BINS // 2  # a bin each up to 2 kHz, two up to 4 kHz, and then four. A model may instead have one for each bin
SINGLES, PAIRS, FOURS = LINES // 2, LINES // 4, LINES // 4
GAIN, MASK, DRY = range(3)
LARGEST_GAIN = 1.5
SUFFIXES = ("", "_2")  # of the names of each block's arrays


class Size(NamedTuple):
    lines: int
    channels: int  # of a line
    width: int  # of a band
    context: int  # that a band gives to the whole spectrum, and gets back
    wide: int  # cells of the LSTM that reads the whole spectrum
    depth: int  # blocks

    @property
    def bands(self) -> int:
        return self.lines // STRIDE


def size_of(arrays: Mapping[str, NDArray[np.floating]]) -> Size:
    channels, width, context, wide = (arrays[name].shape[1] for name in ("describe", "group", "squeeze", "gather"))
    lines = BINS if len(arrays["gather"]) > LINES // STRIDE * context + 1 else LINES
    return Size(lines, channels, width, context, wide, depth=2 if f"squeeze{SUFFIXES[1]}" in arrays else 1)


def line_of_each_bin(lines: int) -> NDArray[np.int64]:
    return np.repeat(np.arange(lines), 1 if lines == BINS else np.repeat([1, 2, 4], [SINGLES, PAIRS, FOURS]))


class Block(NamedTuple):
    """Each layer is (inputs + 1, outputs)."""

    squeeze: Layer
    band_gates: Layer
    gather: Layer  # these three see the whole spectrum at once
    wide_gates: Layer
    spread: Layer
    shifted: int  # channels that each band takes from the band below, and as many from the band above
    wide: Real1  # input, hidden state and 1
    wide_cell: Real1
    band: Real2  # (width + context + width + 1, bands) input, context, hidden state and 1
    band_cell: Real1


class Network(NamedTuple):
    describe: Layer  # the features bring their own row of ones
    group: Layer
    ungroup: Layer
    head: Layer
    depth: int
    first: Block
    second: Block  # unused at a depth of 1
    lines: Real2  # (inputs, lines) the mean of their bins' features
    by_line: Real2  # (channels, lines)
    grouped: Real2  # (2 * STRIDE * channels + 1, bands): a band's own lines, then two below and two above
    by_band: Real2  # (width + 1, bands)
    squeezed: Real1  # (context * bands + 1,)
    wide_gates: Real1
    band_gates: Real2
    ungrouped: Real2  # (channels + 1, lines), in the order (offset in band, band)
    logits: Real2
    places: Whole1  # (BINS,) of each bin's line, in that order
    outputs: Real2  # (3, BINS) GAIN, MASK and DRY


def shapes_for(inputs: int, size: Size) -> dict[str, tuple[int, int]]:
    _, channels, width, context, wide, depth = size
    if min(size) < 1 or channels % 8 or width % 8 or context % 8 or wide % 64:
        raise ValueError("its layers must be multiples of 8 wide, and the full-band ones of 64")
    block = {
        "squeeze": (width + 1, context),
        "gather": (context * size.bands + 1, wide),
        "wide_gates": (2 * wide + 1, 4 * wide),
        "spread": (wide + 1, context * size.bands),
        "band_gates": (2 * width + context + 1, 4 * width),
    }
    return {
        "describe": (inputs, channels),
        "group": (2 * STRIDE * channels + 1, width),
        **{name + suffix: shape for suffix in SUFFIXES[:depth] for name, shape in block.items()},
        "ungroup": (width + 1, STRIDE * channels),
        "head": (channels + 1, 8),
    }


def _with_ones(rows: int, *columns: int) -> NDArray[np.float32]:
    array = zeros(rows, *columns)
    array[-1] = 1
    return array


def _make_block(arrays: Mapping[str, NDArray[np.floating]], index: int) -> Block:
    size, suffix = size_of(arrays), SUFFIXES[index]
    squeeze, band_gates = make_layers(arrays[f"squeeze{suffix}"], arrays[f"band_gates{suffix}"], columns=size.bands)
    gather, wide_gates, spread = make_layers(*(arrays[name + suffix] for name in ("gather", "wide_gates", "spread")))
    return Block(
        squeeze=squeeze,
        band_gates=band_gates,
        gather=gather,
        wide_gates=wide_gates,
        spread=spread,
        shifted=size.width // 4 if index else 0,
        wide=_with_ones(2 * size.wide + 1),
        wide_cell=zeros(size.wide),
        band=_with_ones(len(arrays["band_gates"]), size.bands),
        band_cell=zeros(size.width * size.bands),
    )


def make_network(arrays: Mapping[str, NDArray[np.floating]]) -> Network:
    lines, channels, width, _, wide, depth = size = size_of(arrays)
    bands, line = size.bands, line_of_each_bin(lines)
    matrices = [arrays[name] for name in ("describe", "group", "ungroup", "head")]
    describe, group, ungroup, head = make_layers(*matrices, columns=lines)
    blocks = [_make_block(arrays, index) for index in range(depth)]
    return Network(
        describe=describe,
        group=group,
        ungroup=ungroup,
        head=head,
        depth=depth,
        first=blocks[0],
        second=blocks[-1],
        lines=zeros(len(arrays["describe"]), lines),
        by_line=zeros(channels, lines),
        grouped=_with_ones(len(arrays["group"]), bands),
        by_band=_with_ones(width + 1, bands),
        squeezed=_with_ones(len(arrays["gather"])),
        wide_gates=zeros(4 * wide),
        band_gates=zeros(4 * width, bands),
        ungrouped=_with_ones(channels + 1, lines),
        logits=zeros(arrays["head"].shape[1], lines),
        places=aligned(line % STRIDE * bands + line // STRIDE, np.int64),
        outputs=zeros(3, BINS),
    )


@kernel
def _merge_bins(bins: Real1, lines: Real1) -> None:
    singles = BINS if lines.size == BINS else SINGLES
    for start in range(0, singles, LANES):
        lines[span(start)] = bins[span(start)]
    if singles < BINS:
        pairs, fours = shaped(bins[SINGLES:], (PAIRS, 2)), shaped(bins[SINGLES + 2 * PAIRS :], (FOURS, 4))
        for n in range(PAIRS):
            lines[SINGLES + n] = (pairs[n, 0] + pairs[n, 1]) * np.float32(0.5)
        for n in range(FOURS):
            lines[SINGLES + PAIRS + n] = (fours[n, 0] + fours[n, 1] + fours[n, 2] + fours[n, 3]) * np.float32(0.25)


@kernel
def _group(by_line: Real2, grouped: Real2) -> None:
    channels, bands = len(by_line), grouped.shape[1]
    own = shaped(grouped, (channels, STRIDE, bands))
    beside = shaped(grouped[channels * STRIDE :], (channels, STRIDE, bands))
    for channel in range(channels):
        lines, out = by_line[channel], shaped(own[channel], (STRIDE * bands,))
        for band in range(bands):
            for offset in range(STRIDE):
                out[offset * bands + band] = lines[band * STRIDE + offset]
    for channel in range(channels):
        for offset in range(STRIDE):
            below = offset >= STRIDE // 2
            first = (channel * STRIDE + offset) * bands + (-1 if below else 1)
            source = shaped(grouped, (grouped.size,))[first:]
            for start in range(0, bands, LANES):
                beside[channel, offset, span(start)] = source[span(start)]
            beside[channel, offset, 0 if below else bands - 1] = 0


@kernel
def _add(first: Real2, second: Real2, rows: int, out: Real2, floor: float) -> None:
    a, b, c = shaped(first, (first.size,)), shaped(second, (second.size,)), shaped(out, (out.size,))
    for start in range(0, rows * out.shape[1], LANES):
        c[span(start)] = maximum(a[span(start)] + b[span(start)], floor)


@kernel
def _shift(by_band: Real2, shifted: int, out: Real2) -> None:
    """Replace the first rows of a copy with the same rows of the bands below, then of the bands above."""
    bands = by_band.shape[1]
    for row in range(shifted):
        below, above, upward, downward = by_band[row], by_band[shifted + row, 1:], out[row, 1:], out[shifted + row]
        for band in range(bands - 1):
            upward[band], downward[band] = below[band], above[band]
        out[row, 0] = downward[bands - 1] = 0


@kernel
def _advance(block: Block, network: Network) -> None:
    """Add the block's findings to `by_band`."""
    by_band, band = network.by_band, block.band
    width, bands, wide, context = len(by_band) - 1, by_band.shape[1], block.wide_cell.size, block.squeeze.words.shape[2]
    apply_layer(block.squeeze, by_band, shaped(network.squeezed, (context, bands)), 0.0)
    apply_to_vector(block.gather, network.squeezed, block.wide[:wide], NO_FLOOR)
    apply_to_vector(block.wide_gates, block.wide, network.wide_gates, NO_FLOOR)
    step_lstm(network.wide_gates, block.wide_cell, block.wide[wide:])
    apply_to_vector(block.spread, block.wide[wide:], shaped(band[width:], (context * bands,)), NO_FLOOR)

    hidden = band[width + context :]
    copy(shaped(by_band, (width * bands,)), shaped(band, (band.size,)))
    _shift(by_band, block.shifted, band)
    apply_layer(block.band_gates, band, network.band_gates, NO_FLOOR)
    step_lstm(shaped(network.band_gates, (4 * width * bands,)), block.band_cell, shaped(hidden, (width * bands,)))
    _add(by_band, hidden, width, by_band, NO_FLOOR)


@kernel
def infer(network: Network, features: Real2) -> None:
    """Advance one frame on `features` (inputs, BINS), and fill `outputs`."""
    by_band, channels = network.by_band, len(network.by_line)
    for row in range(len(features)):
        _merge_bins(features[row], network.lines[row])
    apply_layer(network.describe, network.lines, network.by_line, 0.0)
    _group(network.by_line, network.grouped)
    apply_layer(network.group, network.grouped, by_band[:-1], 0.0)
    for index in range(network.depth):
        _advance(network.second if index else network.first, network)
    apply_layer(network.ungroup, by_band, shaped(network.ungrouped, (channels * STRIDE, by_band.shape[1])), NO_FLOOR)
    _add(network.ungrouped, network.grouped, channels, network.ungrouped, 0.0)
    apply_layer(network.head, network.ungrouped, network.logits[:4], NO_FLOOR)
    for output in range(len(network.outputs)):
        logits, out = network.logits[output], network.outputs[output]
        for start in range(0, logits.size, LANES):
            logits[span(start)] = sigmoid(logits[span(start)]) * (LARGEST_GAIN if output == GAIN else 1.0)
        for k in range(BINS):
            out[k] = logits[np.uintp(network.places[k])]


@kernel
def clear(network: Network) -> None:
    """Forget what has been heard."""
    width = len(network.by_band) - 1
    for index in range(network.depth):
        block = network.second if index else network.first
        block.wide_cell[:] = 0
        block.band_cell[:] = 0
        block.wide[:-1] = 0
        shaped(block.band[-width - 1 :], (block.band_cell.size,))[:] = 0
