"""Filters that read a signal between its samples."""

import numpy as np
from numpy.typing import NDArray

PHASES = 256


def sinc_filters(taps: int, cutoff: float, kaiser_beta: float) -> NDArray[np.floating]:
    """(PHASES + 1, taps). Row p reads at p / PHASES of a sample after tap `taps // 2 - 1`."""
    offsets = np.arange(taps) - (taps // 2 - 1) - np.linspace(0, 1, PHASES + 1)[:, None]
    filters = np.sinc(cutoff * offsets) * np.i0(kaiser_beta * np.sqrt(np.maximum(1 - (2 * offsets / taps) ** 2, 0)))
    return filters / filters.sum(1, keepdims=True)
