"""Auditory bands over the bins, evenly spaced in equivalent rectangular bandwidths (Glasberg and Moore 1990)."""

import numpy as np
from numpy.typing import NDArray

BANDS = 32
_CORNER_HZ = 228.8  # the scale is linear below this, and logarithmic above
_CENTRES = np.linspace(np.log1p(90 / _CORNER_HZ), np.log1p(7200 / _CORNER_HZ), BANDS)


def triangles(frequency_hz: NDArray[np.floating]) -> NDArray[np.floating]:
    """(BANDS, bins), summing to one in each bin: they gather power into bands, and spread a mask back."""
    return np.array([np.interp(np.log1p(frequency_hz / _CORNER_HZ), _CENTRES, peak) for peak in np.eye(BANDS)])


def gammatones(frequency_hz: NDArray[np.floating]) -> NDArray[np.floating]:
    """(BANDS, bins) magnitudes of fourth-order gammatone filters."""
    centres_hz = _CORNER_HZ * np.expm1(_CENTRES)[:, None]
    return (1 + ((frequency_hz - centres_hz) / (1.019 * (24.7 + 0.108 * centres_hz))) ** 2) ** -2
