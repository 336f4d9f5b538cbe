"""One step of a long short-term memory, once its gates have been summed."""

from rtsep.runtime.jit import Real1, kernel
from rtsep.runtime.lanes import LANES, clip, sigmoid, span, tanh
from rtsep.runtime.native import shaped

LARGEST_CELL = 20.0  # bounds how long an LSTM can stay saturated after hours of one sound


@kernel
def step_lstm(gates: Real1, cell: Real1, hidden: Real1) -> None:
    parts = shaped(gates, (4, cell.size))
    for start in range(0, cell.size, LANES):
        k = span(start)
        kept = sigmoid(parts[1, k]) * cell[k] + sigmoid(parts[0, k]) * tanh(parts[2, k])
        cell[k] = clip(kept, -LARGEST_CELL, LARGEST_CELL)
    for start in range(0, cell.size, LANES):  # apart, because one long chain would leave the processor waiting
        k = span(start)
        hidden[k] = sigmoid(parts[3, k]) * tanh(cell[k])
