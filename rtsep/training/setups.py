"""Random arrays, rooms and places, and the ways in which real microphones and loudspeakers fall short."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
import scipy.fft
import scipy.ndimage
import soxr

from rtsep.arrays.geometry import MicArray, spacings
from rtsep.arrays.heads import SOUND_SPEED, Measured, Sphere, unit_vectors
from rtsep.files.audio import read_audio
from rtsep.lab.acoustics import rms
from rtsep.lab.rooms import Place, Shoebox, Signals
from rtsep.training import noises
from rtsep.training.shaping import RATE_HZ, Rng, Sound, colour, high_pass, one_of, wander


def _free_array(rng: Rng) -> MicArray:
    mics = int(rng.choice([2, 3, 4, 5, 6, 7, 8, 12, 16], p=[0.2, 0.06, 0.28, 0.1, 0.1, 0.04, 0.18, 0.02, 0.02]))
    shape = "line" if mics == 2 else rng.choice(["line", "circle", "scatter"], p=[0.4, 0.48, 0.12])
    if shape == "line":
        pitch_m = 2 ** rng.uniform(-5.3, -2.1 if mics == 2 else -3.4)
        gaps = pitch_m * (rng.uniform(0.5, 1.7, mics) if rng.random() < 0.4 else np.ones(mics))
        positions = np.outer(np.cumsum(gaps), [1, 0, 0])
    elif shape == "circle":
        ring = mics - (mics > 4 and rng.random() < 0.25)
        positions = np.zeros((mics, 3))
        positions[:ring] = 2 ** rng.uniform(-5.4, -3.1) * unit_vectors(np.arange(ring) * 360 / ring, 0)
    else:
        positions = rng.uniform(-1, 1, (mics, 3)) * 2 ** rng.uniform(-4.6, -3) * [1, 1, rng.choice([0, 0.7])]
    if (spacings(positions) + np.eye(mics)).min() < 0.008:
        return _free_array(rng)
    return MicArray(str(shape), rng.permutation(positions) if rng.random() < 0.3 else positions)


def _on_sphere(rng: Rng, rows_m: Sequence[float]) -> MicArray:
    radius_m, back_m = rng.uniform(0.075, 0.1), rng.uniform(-0.012, 0.003)
    positions = [[x + back_m, side * radius_m, 0] for x in rows_m for side in (1, -1)]
    return MicArray("head", np.array(positions), head=Sphere(radius_m))


def _worn_array(rng: Rng, heads: Sequence[MicArray]) -> tuple[MicArray, MicArray]:
    """A head as it is described, and as it really is."""
    gap_m = rng.uniform(0.007, 0.015)
    rows_m = [[0.0], [gap_m / 2, -gap_m / 2], [gap_m / 2, 0, -gap_m / 2]][rng.choice(3, p=[0.45, 0.45, 0.1])]
    told = MicArray("head", np.array([[x, side * 0.085, 0] for x in rows_m for side in (1, -1)]), head=Sphere(0.085))
    if not heads or rng.random() < 0.35:
        return told, _on_sphere(rng, rows_m)
    measured = one_of(rng, heads)
    head = cast(Measured, measured.head)
    head = dataclasses.replace(head, rate_hz=head.rate_hz * rng.uniform(0.88, 1.12))  # a larger or smaller head
    if len(rows_m) == 1:
        real = dataclasses.replace(measured, head=head)
        return (real if rng.random() < 0.6 else told), real
    lags = -np.outer(head.directions[:, 0], np.repeat(rows_m, 2)) / SOUND_SPEED * head.rate_hz * rng.uniform(0.9, 1.3)
    copies = dataclasses.replace(
        head, impulses=np.tile(head.impulses, (1, len(rows_m), 1)), delays=np.tile(head.delays, len(rows_m)) + lags
    )
    return told, dataclasses.replace(told, head=copies)


def random_box(rng: Rng, longest_t60_s: float) -> Shoebox:
    size_m = rng.uniform([3.5, 3.5, 2.5], [10, 8, 4])
    t60_s = 0.0 if rng.random() < 0.04 else rng.uniform(0.15, longest_t60_s)
    return Shoebox(size_m, t60_s, np.r_[size_m[:2] * rng.uniform(0.3, 0.7, 2), rng.uniform(0.75, 1.6)])


def random_place(rng: Rng, box: Shoebox, azimuth_deg: float, highest_deg: float, least_m: float = 0.5) -> Place:
    place = Place(azimuth_deg, least_m * 2 ** rng.uniform(0, 2.5), rng.uniform(-5, highest_deg))
    reach = [place._replace(azimuth_deg=azimuth_deg + aside_deg) for aside_deg in (-15, 0, 15)]
    shrink = 1.0
    while not all(box.holds(box.centre_m + 1.05 * shrink * at.offset_m) for at in reach):
        shrink *= 0.9
    return place._replace(distance_m=place.distance_m * shrink)


def _as_built(rng: Rng, array: MicArray) -> MicArray:
    """A bare array as it really is: a little off its drawing, or round a case that shadows it."""
    centred = array.positions - array.positions.mean(0)
    radii_m = np.linalg.norm(centred, axis=1)
    if array.mics > 2 and np.ptp(radii_m) < 0.001 and rng.random() < 0.25:
        return dataclasses.replace(array, positions=centred, head=Sphere(radii_m.mean() * rng.uniform(0.65, 0.95)))
    errors_m = rng.normal(0, rng.uniform(0, 0.0016), centred.shape)
    return dataclasses.replace(array, positions=centred * rng.normal(1, 0.03) + errors_m)


def random_array(
    rng: Rng, heads: Sequence[MicArray], own: MicArray | None, worn_share: float
) -> tuple[MicArray, MicArray]:
    """An array as its user describes it, and as it really is."""
    if own is None and rng.random() < worn_share:
        return _worn_array(rng, heads)
    array = own or _free_array(rng)
    return array, array if array.head else _as_built(rng, array)


class AnyOfTheRooms:
    """Measured responses with no geometry. Every place gets one at random."""

    def __init__(self, rng: Rng, files: Sequence[Path], mics: int) -> None:
        self._rng, self._files, self._mics = rng, files, mics

    def response(self, place: Place) -> Signals:
        response = read_audio(one_of(self._rng, self._files), RATE_HZ)[0][:RATE_HZ].T
        return response[self._rng.permutation(max(len(response), self._mics))[: self._mics] % len(response)]


def _room_colour(rng: Rng, size: int) -> Sound:
    """Gains by frequency that all sounds share. A real room's modes often make its bass boom."""
    knots_hz, levels_db = [60, 100, 160, 250, 500, 1000, 3000, 8000], rng.normal([5, 5, 3, 0, 0, 0, 0, 0], 3.5)
    return (10 ** (np.interp(np.fft.rfftfreq(size, 1 / RATE_HZ), knots_hz, levels_db) / 20)).astype(np.float32)


def mismatch(rng: Rng, mixture: Signals, early: Signals, references: list[int]) -> None:
    """Give each microphone its own gain and phase, which change smoothly with frequency. Some lack treble."""
    spread, size = rng.uniform(0.1, 1), mixture.shape[1]
    place = np.sqrt(np.linspace(0, 1, 256))
    shapes = np.cos(np.pi * np.outer(np.arange(5), place))
    nepers = rng.normal(0, [0.17, 0.04, 0.04, 0.03, 0.03], (len(mixture), 5)) @ shapes
    radians = rng.normal(0, 0.07, (len(mixture), 5)) @ shapes * place
    curves = np.exp(spread * (nepers + 1j * radians)).astype(np.complex64)
    if rng.random() < 0.08:
        curves[:, rng.integers(110, 240) :] *= 10 ** rng.uniform(-3, -1)
    curves = np.repeat(curves, size // 2 // 256 + 1, axis=1)[:, : size // 2 + 1]
    spectra = scipy.fft.rfft(mixture)
    if rng.random() < 0.6:
        shared = _room_colour(rng, size)
        curves *= shared * np.float32(rms(np.abs(spectra[0])) / rms(np.abs(spectra[0]) * shared))
    mixture[:] = scipy.fft.irfft(spectra * curves, size)
    early[:] = scipy.fft.irfft(scipy.fft.rfft(early) * curves[references], size)


def loudspeaker(rng: Rng, played: Sound) -> Sound:
    """What comes out of one that saturates, and may also compress, waver and drift."""
    knee = np.float32((np.abs(played).max() + 1e-9) * 2 ** rng.uniform(-2.5, 2))
    sound = knee * np.tanh(played / knee)
    sound += np.float32(rng.uniform(0, 0.3) * (rng.random() < 0.3)) * np.abs(sound)
    if rng.random() < 0.4:
        envelope = scipy.ndimage.uniform_filter1d(np.abs(sound), int(RATE_HZ * 2 ** rng.uniform(-7, -2)))
        threshold = np.float32(rms(sound) * 2 ** rng.uniform(-1.5, 1.5))
        sound *= np.maximum(envelope / threshold, 1) ** -np.float32(rng.uniform(0.2, 0.9))
    if rng.random() < 0.3:
        sound *= np.exp(np.float32(rng.uniform(0, 0.25)) * wander(rng, sound.size, 2 ** rng.uniform(0, 5)))
    sound = colour(rng, high_pass(sound, rng.uniform(80, 400)), 4)
    if rng.random() < 0.4:
        return soxr.resample(sound, RATE_HZ, RATE_HZ * (1 + rng.uniform(-1.2e-4, 1.2e-4)))
    return sound


def spoil(rng: Rng, mixture: Signals, references: list[int]) -> None:
    """Now and then: wind on some microphones, one that dies, or an overload."""
    level, chance, others = rms(mixture), rng.random(), sorted(set(range(len(mixture))) - set(references))
    if chance < 0.04:
        for signal in (mixture[m] for m in rng.permutation(len(mixture))[: rng.integers(1, len(mixture) // 2 + 2)]):
            gusts = noises.wind(rng, signal.size)
            signal += gusts * np.float32(level / rms(gusts) * 10 ** rng.uniform(-0.5, 1))
    elif chance < 0.07 and len(mixture) > 2:
        mixture[one_of(rng, others), rng.integers(mixture.shape[1]) :] *= rng.choice([0, 0.01])
    elif chance < 0.09:
        np.clip(mixture, -4 * level, 4 * level, out=mixture)
