"""Angles and steering vectors, in one shape for a free field and for a head."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rtsep.arrays.geometry import MicArray, spacings
from rtsep.arrays.heads import SOUND_SPEED, Floats, Responses, unit_vectors
from rtsep.dsp.angles import STEPS, fold, wrap

THIN_M = 0.003  # an array this thin along an axis has no extent there
FLAT_ELEVATIONS_DEG = (0, 25, 38, 50)  # a flat array cannot tell above from below
SOLID_ELEVATIONS_DEG = (0, 15, -15, 30, -30, 48)


@dataclass(frozen=True)
class Grid:
    """The directions that an array can tell apart. Seen from above, a line knows only the half circle beside it."""

    start_deg: float
    span_deg: float
    elevations_deg: tuple[float, ...]

    def bearing(self, azimuth_deg: float) -> float:
        return float(fold(self.unfolded(azimuth_deg), self.span_deg))

    def unfolded(self, azimuth_deg: float) -> float:
        return float(wrap(azimuth_deg - self.start_deg))

    def azimuth(self, bearing_deg: ArrayLike) -> Floats:
        return np.add(bearing_deg, self.start_deg)


def grid_for(array: MicArray) -> Grid:
    centred = array.positions - array.positions.mean(0)
    along, across = np.linalg.svd(centred[:, :2])[2]
    is_line, is_flat = np.ptp(centred[:, :2] @ across) < THIN_M, np.ptp(centred[:, 2]) < THIN_M
    elevations = SOLID_ELEVATIONS_DEG if not is_flat else (0,) if is_line or array.head else FLAT_ELEVATIONS_DEG
    if not is_line:
        return Grid(0.0, 360.0, elevations)
    axis_deg = round(float(np.degrees(np.arctan2(along[1], along[0]))), 1)
    return Grid((axis_deg + 135) % 180 - 135, 180.0, elevations)  # the half that holds +y, or else +x


def limits_of(array: MicArray) -> str:
    """In a sentence, what the geometry cannot resolve."""
    grid, nearest_m = grid_for(array), (spacings(array.positions) + 1e3 * np.eye(array.mics)).min()
    aliasing_hz = SOUND_SPEED / 2 / nearest_m
    text = f"{array.name}: {array.mics} microphones, {100 * array.aperture_m:.3g} cm across, "
    text += f"aliasing above {aliasing_hz / 1000:.2g} kHz."
    if grid.span_deg < 360:
        text += " It cannot tell front from back: "
        text += f"azimuths run from {grid.start_deg:zg} to {grid.start_deg + 180:g} degrees."
    return text


def plane_wave_leads(positions: Floats, directions: Floats) -> Floats:
    """(directions, mics): how many seconds before the array's centre each microphone hears a far source."""
    return directions @ (positions - positions.mean(0)).T / SOUND_SPEED


def responses(array: MicArray, directions: Floats, frequency_hz: Floats) -> Responses:
    """What each microphone hears of a plane wave from each of `directions` (n, 3).

    Where positions are not known, the best guess is that all hear the same.
    """
    if not array.located:
        return np.ones((len(directions), array.mics, frequency_hz.size), np.complex64)
    if array.head:
        return array.head.respond(array.positions, directions, frequency_hz)
    return phasors(plane_wave_leads(array.positions, directions), frequency_hz)


def phasors(lead_s: Floats, frequency_hz: Floats) -> Responses:
    phase = np.multiply.outer(lead_s.astype(np.float32), (2 * np.pi * frequency_hz).astype(np.float32))
    result = np.empty(phase.shape, np.complex64)
    result.real, result.imag = np.cos(phase), np.sin(phase)
    return result


def steering_table(array: MicArray, grid: Grid, frequency_hz: Floats) -> Responses:
    """Unit vectors (elevations, STEPS + 1, mics, bins)."""
    azimuths = grid.azimuth(np.linspace(0, grid.span_deg, STEPS + 1))
    table = np.stack([responses(array, unit_vectors(azimuths, up), frequency_hz) for up in grid.elevations_deg])
    table *= 1 / (np.sqrt((table.real**2 + table.imag**2).sum(2, keepdims=True)) + np.float32(1e-20))
    return table


def diffuse_covariance(array: MicArray, frequency_hz: Floats) -> NDArray[np.complex128]:
    """(frequencies, mics, mics) for sound of unit power that comes equally from all around."""
    if not array.located:
        return np.tile(np.eye(array.mics, dtype=complex), (frequency_hz.size, 1, 1))
    if not array.head:
        return np.sinc(2 * frequency_hz[:, None, None] * spacings(array.positions) / SOUND_SPEED).astype(complex)
    index = np.arange(150) + 0.5
    spiral = unit_vectors(index * 137.508, np.degrees(np.arcsin(2 * index / index.size - 1)))
    heard = responses(array, spiral, frequency_hz).transpose(2, 1, 0).astype(complex)
    return heard @ heard.conj().swapaxes(1, 2) / index.size
