"""Angles in degrees. Each function serves Python, on numbers and arrays, and kernels, on numbers and registers.

A bearing is an azimuth measured along an array's search grid: 0 to 360 around it, or 0 to 180 from the end of a line.
"""

from typing import Any

import numpy as np

from rtsep.runtime.jit import inline
from rtsep.runtime.lanes import nearest

STEPS = 96  # of the grid; it has one more row, at its far end


@inline
def turn(to: Any, start: Any) -> Any:
    """The signed angle from `start` to `to`, the short way round."""
    difference = to - start
    return difference - 360 * nearest(difference * (1 / 360))


@inline
def wrap(angle: Any) -> Any:
    """The same direction, from 0 to 360."""
    return angle - 360 * np.floor(angle / 360)


@inline
def fold(bearing: float, span_deg: float) -> float:
    """Where a bearing lies on the grid. A line hears its far side as a mirror image."""
    return wrap(bearing) if span_deg == 360 else abs(turn(bearing, 0.0))


@inline
def nearest_row(bearing: float, span_deg: float) -> int:
    return min(max(int(bearing / span_deg * STEPS + 0.5), 0), STEPS)
