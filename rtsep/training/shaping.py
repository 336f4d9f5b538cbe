"""The types of training's signals, and random shapes to give them."""

from collections.abc import Sequence

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from rtsep.lab.acoustics import rms

RATE_HZ = 16_000

Sound = NDArray[np.float32]
Rng = np.random.Generator


def one_of[T](rng: Rng, choices: Sequence[T]) -> T:
    return choices[int(rng.integers(len(choices)))]


def by_chance[T](rng: Rng, chances: dict[T, float]) -> T:
    return list(chances)[rng.choice(len(chances), p=np.divide(list(chances.values()), sum(chances.values())))]


def high_pass(sound: Sound, edge_hz: float) -> Sound:
    frequency_hz = np.fft.rfftfreq(sound.shape[-1], 1 / RATE_HZ).astype(np.float32)
    return scipy.fft.irfft(scipy.fft.rfft(sound) * np.clip(4 * frequency_hz / edge_hz - 3, 0, 1), sound.shape[-1])


def colour(rng: Rng, sound: Sound, depth_db: float, tilt_db: float = 0.0, points: int = 8) -> Sound:
    """A random smooth frequency response, and a tilt per octave. The result has unit power."""
    spectrum = scipy.fft.rfft(sound)
    octaves = np.log2(np.maximum(np.linspace(0, RATE_HZ / 2, 512), 40) / 1000)
    curve_db = np.interp(octaves, np.linspace(-4, 3, points), rng.normal(0, depth_db, points)) + tilt_db * octaves
    spectrum *= np.repeat((10 ** (curve_db / 20)).astype(np.float32), spectrum.shape[-1] // 512 + 1)[
        : spectrum.shape[-1]
    ]
    coloured = scipy.fft.irfft(spectrum, sound.shape[-1])
    return coloured / np.float32(rms(coloured))


def wander(rng: Rng, samples: int, rate_hz: float) -> Sound:
    """A smooth random curve of about unit size."""
    knots = rng.normal(size=int(samples / RATE_HZ * rate_hz) + 2)
    coarse = np.interp(np.linspace(0, knots.size - 1, samples // 8 + 1), np.arange(knots.size), knots)
    return np.repeat(coarse.astype(np.float32), 8)[:samples]


def tone(rng: Rng, timbre: Sound, pitch_hz: Sound) -> Sound:
    """`timbre` holds the amplitudes of the harmonics."""
    harmonics = timbre[: max(int(RATE_HZ / 2 / pitch_hz.max()), 1)]
    cycle = np.fft.irfft(np.r_[0, harmonics * np.exp(2j * np.pi * rng.random(harmonics.size))], 4096).astype(np.float32)
    return cycle[(np.cumsum(pitch_hz, dtype=float) * (4096 / RATE_HZ)).astype(int) & 4095] * 2048
