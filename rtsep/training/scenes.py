"""Random scenes that cover what users do: any array, room, talkers, noise and faults."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from rtsep.arrays import steering
from rtsep.arrays.geometry import ONE_MICROPHONE, MicArray, spacings
from rtsep.arrays.heads import SOUND_SPEED, Measured, Sphere, unit_vectors
from rtsep.dsp.angles import turn
from rtsep.lab.acoustics import Stay, below, play, rms
from rtsep.lab.rooms import DiffuseField, FastRoom, Place, Shoebox, Signals
from rtsep.training.sounds import RATE_HZ, Rng, Sounds, colour, one_of

SECONDS = 10
SAMPLES = SECONDS * RATE_HZ
EARLY_S, EARLY_IF_QUIET_S, QUIET_SNR_DB = (0.022, 0.044), (0.045, 0.06), 25.0  # with nothing to remove, do less
LEAST_APART_DEG = 24.0


class Example(NamedTuple):
    array: MicArray  # as the user would describe it
    azimuth_deg: float  # as the user would give it
    binaural: bool
    mixture: Signals
    early: Signals  # the wanted output at each reference microphone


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


def _box(rng: Rng, longest_t60_s: float) -> Shoebox:
    size_m = rng.uniform([3.5, 3.5, 2.5], [10, 8, 4])
    t60_s = 0.0 if rng.random() < 0.04 else rng.uniform(0.15, longest_t60_s)
    return Shoebox(size_m, t60_s, np.r_[size_m[:2] * rng.uniform(0.3, 0.7, 2), rng.uniform(0.75, 1.6)])


def _place(rng: Rng, box: Shoebox, azimuth_deg: float, highest_deg: float, least_m: float = 0.5) -> Place:
    place = Place(azimuth_deg, least_m * 2 ** rng.uniform(0, 2.5), rng.uniform(-5, highest_deg))
    reach = [place._replace(azimuth_deg=azimuth_deg + aside_deg) for aside_deg in (-15, 0, 15)]
    shrink = 1.0
    while not all(box.holds(box.centre_m + 1.05 * shrink * at.offset_m) for at in reach):
        shrink *= 0.9
    return place._replace(distance_m=place.distance_m * shrink)


def _stays(rng: Rng, place: Place, shift_deg: float) -> list[Stay]:
    """Talking throughout, starting late, stopping early, or pausing and perhaps shifting in their seat."""
    first_s, second_s = np.sort(rng.uniform(0.5, SECONDS - 0.5, 2))
    shifted = place._replace(azimuth_deg=place.azimuth_deg + rng.uniform(-shift_deg, shift_deg))
    choices = [
        [Stay(0, SECONDS, place)], [Stay(second_s, SECONDS, place)], [Stay(first_s, SECONDS, place)],
        [Stay(0, second_s, place)], [Stay(0, first_s, place), Stay(second_s, SECONDS, shifted)],
    ]  # fmt: skip
    return choices[rng.choice(5, p=[0.6, 0.08, 0.1, 0.07, 0.15])]


def _spoil(rng: Rng, mixture: Signals, early: Signals, ears: list[int]) -> None:
    """Microphones that differ in gain and treble, and now and then a narrow band or an overload."""
    mics, spread = len(mixture), rng.uniform(0.2, 1)
    gains = (10 ** (rng.normal(0, 1.5 * spread, (mics, 1)) / 20)).astype(np.float32)
    slopes = rng.normal(0, 0.06 * spread, (mics, 1)).astype(np.float32)
    for signals, rows in ((mixture, slice(None)), (early, ears)):
        signals[:, 1:] += slopes[rows] * np.diff(signals)
        signals *= gains[rows]
    if rng.random() < 0.02:
        np.clip(mixture, -4 * rms(mixture), 4 * rms(mixture), out=mixture)


def _background(rng: Rng, sounds: Sounds, field: DiffuseField, mics: int) -> Signals:
    noise = sounds.babble(rng, SAMPLES, int(rng.integers(3, 9))) if rng.random() < 0.3 else sounds.noise(rng, SAMPLES)
    if rng.random() < 0.2:
        noise = colour(rng, rng.standard_normal(SAMPLES, np.float32), 1, rng.uniform(-3, 1))
    starts = (rng.permutation(mics) + rng.uniform(0, 0.5, mics)) * SAMPLES / mics
    return field.spread(np.stack([np.roll(noise, int(start)) for start in starts]))


def array_example(rng: Rng, sounds: Sounds, heads: Sequence[MicArray], array: MicArray | None = None) -> Example:
    """With `array`, every scene is heard through that one."""
    if array is None and rng.random() < 0.2:
        array, real = _worn_array(rng, heads)
    else:
        array = real = array or _free_array(rng)
        if not array.head:
            real = dataclasses.replace(
                array, positions=array.positions + rng.normal(0, rng.uniform(0, 0.0012), (array.mics, 3))
            )
    binaural = rng.random() < (0.75 if array.head else 0.03)
    ears, grid, box = array.ears if binaural else [0], steering.grid_for(array), _box(rng, 0.85)
    field = DiffuseField(real, RATE_HZ)
    room = FastRoom(box, real, field, RATE_HZ, rng, damping=rng.uniform(1, 1.8))
    highest_deg = 50 if len(grid.elevations_deg) > 1 and rng.random() < 0.4 else 10
    azimuth_deg = rng.uniform(0, 360)
    if (array.head or grid.span_deg < 360) and rng.random() < 0.6:
        azimuth_deg = (0 if array.head else grid.start_deg + 90) + rng.normal(0, 22)
    nearest_m = max(0.5, array.aperture_m)
    stays = _stays(rng, _place(rng, box, azimuth_deg, highest_deg, nearest_m), 10)
    others = int(rng.choice(4, p=[0.15, 0.46, 0.28, 0.11]))
    snr_db = rng.uniform(3, 25) if rng.random() < (0.8 if others else 0.3) else rng.uniform(-3 if others else 15, 60)
    early_s = EARLY_IF_QUIET_S if snr_db > QUIET_SNR_DB and not others else EARLY_S
    target = play(room, sounds.speech(rng, SAMPLES), stays, RATE_HZ, ears, early_s)
    level = rms(target.full[ears]) * np.sqrt(SECONDS / sum(stay.end_s - stay.start_s for stay in stays))
    told_deg = (np.mean([stay.place.azimuth_deg for stay in stays]) + np.clip(rng.normal(0, 4.5), -10, 10)) % 360

    rest = rng.standard_normal((array.mics, SAMPLES), np.float32) * np.float32(
        level * 10 ** (-rng.uniform(28, 60) / 20)
    )
    sir_db = rng.uniform(-7, 7) if rng.random() < 0.85 else rng.uniform(-15, 20)
    for _ in range(others):
        other_deg = azimuth_deg
        while abs(turn(grid.bearing(other_deg), grid.bearing(told_deg))) < LEAST_APART_DEG:
            other_deg = rng.uniform(0, 360) if rng.random() < 0.75 else told_deg + rng.uniform(-50, 50)
        sound = sounds.speech(rng, SAMPLES) if rng.random() < 0.88 else sounds.noise(rng, SAMPLES)
        other = play(room, sound, _stays(rng, _place(rng, box, other_deg, highest_deg, nearest_m), 0), RATE_HZ).full
        rest += below(other, ears, level, sir_db + 10 * np.log10(others) + rng.normal(0, 2))
    rest += below(_background(rng, sounds, field, array.mics), ears, level, snr_db)
    if others and rng.random() < 0.04:  # the chosen talker never speaks
        target.full[:] = target.early[:] = 0
    mixture = target.full + rest
    _spoil(rng, mixture, target.early, ears)
    return Example(array, float(told_deg), binaural, mixture, target.early)


def mono_example(rng: Rng, sounds: Sounds) -> Example:
    box = _box(rng, 0.6)
    room = FastRoom(box, ONE_MICROPHONE, DiffuseField(ONE_MICROPHONE, RATE_HZ), RATE_HZ, rng, rng.uniform(1, 1.8))
    stays = _stays(rng, _place(rng, box, rng.uniform(0, 360), 20, 0.2), 0)
    snr_db = rng.uniform(-6, 10) if rng.random() < 0.8 else rng.uniform(10, 55)
    target = play(
        room, sounds.speech(rng, SAMPLES), stays, RATE_HZ, [0], EARLY_IF_QUIET_S if snr_db > QUIET_SNR_DB else EARLY_S
    )
    level = rms(target.full) * np.sqrt(SECONDS / sum(stay.end_s - stay.start_s for stay in stays))
    noise = sum(
        sounds.noise(rng, SAMPLES) * np.float32(rng.uniform(0.3, 1)) for _ in range(rng.choice([1, 1, 2, 2, 3]))
    )
    heard = np.atleast_2d(noise)
    if rng.random() < 0.5:
        heard = play(room, heard[0], [Stay(0, SECONDS, _place(rng, box, rng.uniform(0, 360), 20, 1.5))], RATE_HZ).full
    return Example(ONE_MICROPHONE, 0.0, False, target.full + below(heard, [0], level, snr_db), target.early)
