"""A small network that says how much of each bin is anyone's speech, for when the method does not.

It only decides who counts as a talker, so it is made cheap: one LSTM, on every second frame.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtsep.dsp.windows import BINS
from rtsep.runtime.jit import Real1, aligned, kernel, zeros
from rtsep.runtime.lanes import LANES, log, sigmoid, span
from rtsep.runtime.lstm import step_lstm
from rtsep.runtime.matrix import NO_FLOOR, Layer, apply_to_vector, make_layers

BAND_BINS = 4
BANDS = BINS // BAND_BINS
INPUTS = 3 * BANDS  # each band's level, and that over its typical level; then the lowest bins, which show harmonics
WIDTH, CELLS = 128, 64
EVERY = 2  # frames
SHAPES = {"describe": (INPUTS + 1, WIDTH), "gates": (WIDTH + CELLS + 1, 4 * CELLS), "head": (CELLS + 1, BANDS)}


class SpeechDetector(NamedTuple):
    describe: Layer  # each has its bias in the last row
    gates: Layer
    head: Layer
    inputs: Real1  # (INPUTS + 1,)
    layers: Real1  # the first layer, the hidden state, and 1
    gate_sums: Real1
    cell: Real1
    logits: Real1


def make_speech_detector(arrays: Mapping[str, NDArray[np.float32]]) -> SpeechDetector:
    describe, gates, head = make_layers(*(arrays[name] for name in SHAPES))
    return SpeechDetector(
        describe=describe,
        gates=gates,
        head=head,
        inputs=aligned(np.r_[np.zeros(INPUTS), 1]),
        layers=aligned(np.r_[np.zeros(WIDTH + CELLS), 1]),
        gate_sums=zeros(4 * CELLS),
        cell=zeros(CELLS),
        logits=zeros(BANDS),
    )


@kernel
def describe_speech(power: Real1, typical: Real1, inputs: Real1) -> None:
    """Bands above the stream's bandwidth are silent."""
    inputs[:INPUTS] = 0
    for band in range(power.size // BAND_BINS):
        for k in range(band * BAND_BINS, (band + 1) * BAND_BINS):
            inputs[band] += power[k]
            inputs[BANDS + band] += typical[k]
    for start in range(0, BANDS, LANES):
        b = span(start)
        level, usual = log(inputs[b] + 1e-6), log(inputs[span(BANDS + start)] + 1e-6)
        inputs[b] = 0.2 * level + 0.4
        inputs[span(BANDS + start)] = 0.4 * (level - usual) + 0.4
        inputs[span(2 * BANDS + start)] = 0.25 * log(power[b] + 1e-6) + 0.2


@kernel
def detect_speech(detector: SpeechDetector, power: Real1, typical: Real1, speech: Real1) -> None:
    layers = detector.layers
    describe_speech(power, typical, detector.inputs)
    apply_to_vector(detector.describe, detector.inputs, layers[:WIDTH], 0.0)
    apply_to_vector(detector.gates, layers, detector.gate_sums, NO_FLOOR)
    step_lstm(detector.gate_sums, detector.cell, layers[WIDTH:])
    apply_to_vector(detector.head, layers[WIDTH:], detector.logits, NO_FLOOR)
    for start in range(0, BANDS, LANES):
        detector.logits[span(start)] = sigmoid(detector.logits[span(start)])
    for k in range(speech.size):
        speech[k] = detector.logits[k // BAND_BINS]
