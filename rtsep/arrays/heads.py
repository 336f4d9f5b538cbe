"""What microphones on a head hear from each direction: a rigid sphere, or measured responses."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

SOUND_SPEED = 343.0

Floats = NDArray[np.floating]
Responses = NDArray[np.complex64]  # (directions, mics, frequencies), against the centre of the array with nothing there


def unit_vectors(azimuth_deg: ArrayLike, elevation_deg: ArrayLike) -> Floats:
    azimuth, elevation = np.broadcast_arrays(np.radians(azimuth_deg), np.radians(elevation_deg))
    return np.stack([np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)], -1)


@dataclass(frozen=True)
class Sphere:
    """A rigid sphere at the origin, with each microphone on its surface."""

    radius_m: float

    def respond(self, positions: Floats, directions: Floats, frequency_hz: Floats) -> Responses:
        """Rayleigh's series for a plane wave."""
        size = np.maximum(2 * np.pi * frequency_hz * self.radius_m / SOUND_SPEED, 0.01)
        orders = int(size.max()) + 12
        lower: Any = np.exp(-1j * size) / size
        hankel = 1j * lower  # spherical, of the second kind: orders -1 and 0
        terms = np.zeros((orders, size.size), np.complex64)
        for n in range(orders):
            wanted = n < size + 12  # further terms are negligible, and would overflow
            terms[n] = wanted * (2 * n + 1) * 1j ** (n - 1) / (size**2 * (lower - (n + 1) / size * hankel))
            lower, hankel = hankel, np.where(wanted, (2 * n + 1) / size * hankel - lower, hankel)
        cosines = directions @ (positions / np.linalg.norm(positions, axis=1, keepdims=True)).T
        return np.polynomial.legendre.legvander(cosines, orders - 1).astype(np.complex64) @ terms


@dataclass(frozen=True, eq=False)
class Measured:
    """Anechoic impulse responses."""

    directions: Floats  # (measurements, 3) unit vectors
    impulses: NDArray[np.float32]  # (measurements, mics, taps)
    delays: Floats  # (measurements, mics) in samples, to be added to the responses
    rate_hz: float

    def respond(self, positions: Floats, directions: Floats, frequency_hz: Floats) -> Responses:
        """Interpolate level and phase between the two nearest measurements."""
        angles = np.arccos(np.clip(directions @ self.directions.T, -1, 1))
        nearest = np.argsort(angles, axis=1)[:, :2]
        apart = np.take_along_axis(angles, nearest, 1)
        share = (apart[:, 0] / (apart.sum(1) + 1e-9))[:, None, None].astype(np.float32)
        used, index = np.unique(nearest, return_inverse=True)
        turns = -2j * np.pi * np.minimum(frequency_hz / self.rate_hz, 0.48)
        basis = np.exp(np.outer(np.arange(self.impulses.shape[2]), turns)).astype(np.complex64)
        spectra = self.impulses[used] @ basis * np.exp(self.delays[used, :, None] * turns).astype(np.complex64)
        first, second = spectra[index.reshape(nearest.shape).T]
        level = (1 - share) * np.abs(first) + share * np.abs(second)
        phase = np.angle(first) + share * np.unwrap(np.angle(second * first.conj()))
        return (level * np.exp(1j * phase)).astype(np.complex64)
