"""Rooms, each of which gives the impulse responses from a place to an array."""

import itertools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from rtsep.arrays import steering
from rtsep.arrays.geometry import MicArray
from rtsep.arrays.heads import SOUND_SPEED, Floats, unit_vectors
from rtsep.dsp.angles import turn
from rtsep.errors import InputError
from rtsep.files.audio import read_audio
from rtsep.parsing.storage import read_text
from rtsep.runtime.extras import require

Signals = NDArray[np.float32]  # (channels, samples): time last, for the transforms

IMAGE_ORDER = 3
PULSE_S = 0.016  # room for one arrival: the array's width, a head's ringing and a fractional delay
DIFFUSE_BANDS = 257
DAMPING_HZ = 3000.0
WALL_GAP_M = 0.1
MATCH_DEG = 5.0


class Place(NamedTuple):
    azimuth_deg: float
    distance_m: float = 1.0
    elevation_deg: float = 0.0

    @property
    def offset_m(self) -> Floats:
        return self.distance_m * unit_vectors(self.azimuth_deg, self.elevation_deg)


class Room(Protocol):
    def response(self, place: Place) -> Signals: ...


class DiffuseField:
    """Gives independent signals the coherence that an array finds in sound from all around."""

    def __init__(self, array: MicArray, rate_hz: int) -> None:
        values, vectors = np.linalg.eigh(steering.diffuse_covariance(array, np.linspace(0, rate_hz / 2, DIFFUSE_BANDS)))
        roots = (vectors * np.sqrt(np.maximum(values, 0))[:, None]) @ vectors.conj().swapaxes(1, 2)
        self._roots = roots.astype(np.complex64)

    def spread(self, signals: Signals) -> Signals:
        size = scipy.fft.next_fast_len(signals.shape[1], real=True)
        spectra = scipy.fft.rfft(signals, size)
        bands = np.pad(spectra, ((0, 0), (0, -spectra.shape[1] % DIFFUSE_BANDS))).reshape(
            len(signals), DIFFUSE_BANDS, -1
        )
        centres = (np.arange(DIFFUSE_BANDS) + 0.5) * bands.shape[2] / spectra.shape[1] * (DIFFUSE_BANDS - 1)
        roots = self._roots[np.minimum(np.rint(centres).astype(int), DIFFUSE_BANDS - 1)]
        mixed = (roots @ bands.swapaxes(0, 1)).swapaxes(0, 1).reshape(len(signals), -1)
        return scipy.fft.irfft(mixed[:, : spectra.shape[1]], size)[:, : signals.shape[1]]


@dataclass(frozen=True)
class Shoebox:
    size_m: Floats
    t60_s: float  # 0 for no walls at all
    centre_m: Floats  # of the array

    def locate(self, place: Place) -> Floats:
        position = self.centre_m + place.offset_m
        if self.t60_s and not self.holds(position):
            raise InputError(
                f"A talker {place.distance_m:g} m away at {place.azimuth_deg:g} degrees is outside the room. "
                "Bring them closer, or enlarge size_m."
            )
        return position

    def holds(self, position: Floats) -> bool:
        return bool(((position > WALL_GAP_M) & (position < self.size_m - WALL_GAP_M)).all())


class FastRoom:
    """The first few orders of images, then a diffuse tail with the energy that the later ones would have."""

    def __init__(
        self,
        box: Shoebox,
        array: MicArray,
        field: DiffuseField,
        rate_hz: int,
        rng: np.random.Generator,
        damping: float = 1.0,
    ) -> None:
        """High frequencies die away `damping` times as fast as low ones."""
        self._box, self._array, self._field, self._rate_hz, self._rng, self._damping = (
            box,
            array,
            field,
            rate_hz,
            rng,
            damping,
        )
        reach = range(-IMAGE_ORDER, IMAGE_ORDER + 1) if box.t60_s else [0]
        cells = np.array(sorted(itertools.product(reach, repeat=3), key=lambda cell: np.abs(cell).sum()))
        self._cells = cells[np.abs(cells).sum(1) <= IMAGE_ORDER]
        self._free_path_s = 2 / (1 / box.size_m).sum() / SOUND_SPEED

    def _fading(self, time_s: Floats, frequency_hz: Floats) -> Floats:
        speed = 1 + (self._damping - 1) * frequency_hz**2 / (frequency_hz**2 + DAMPING_HZ**2)
        return 10 ** (-3 * np.outer(time_s, speed) / (self._box.t60_s or 1))

    def _images(self, place: Place) -> Signals:
        box, rate_hz, cells = self._box, self._rate_hz, self._cells
        source = box.locate(place)
        rays = cells * box.size_m + np.where(cells % 2, box.size_m - source, source) - box.centre_m
        distances = np.linalg.norm(rays, axis=1)
        taps = 2 * round(PULSE_S * rate_hz / 2)
        frequency_hz = np.fft.rfftfreq(taps, 1 / rate_hz)
        starts = (distances / SOUND_SPEED * rate_hz).astype(int)
        if self._array.head:
            paths = distances[:, None]
            heard: Any = steering.responses(self._array, rays / paths, frequency_hz)
        else:
            paths = np.linalg.norm(rays[:, None] - (self._array.positions - self._array.positions.mean(0)), axis=2)
            heard = 1
        lag_s = paths / SOUND_SPEED - (starts[:, None] - taps // 2) / rate_hz
        losses = self._fading(np.abs(cells).sum(1) * self._free_path_s, frequency_hz)[:, None] / paths[..., None]
        pulses = scipy.fft.irfft(heard * steering.phasors(-lag_s, frequency_hz) * losses.astype(np.float32), taps)
        response = np.zeros((self._array.mics, max(starts.max(), int(0.9 * box.t60_s * rate_hz)) + taps), np.float32)
        for start, pulse in zip(starts, pulses * np.hanning(taps + 1)[:-1] ** 0.25, strict=True):
            response[:, start : start + taps] += pulse
        return response

    def response(self, place: Place) -> Signals:
        response = self._images(place)
        if not self._box.t60_s:
            return response
        time_s = np.arange(response.shape[1]) / self._rate_hz - PULSE_S / 2
        after_direct = time_s > place.distance_m / SOUND_SPEED + 0.002
        missing = np.clip((time_s / self._free_path_s - IMAGE_ORDER + 1.5) / 3, 0, 1) * after_direct
        density = 4 * np.pi * SOUND_SPEED / (self._box.size_m.prod() * self._rate_hz)
        envelopes = self._fading(time_s, np.array([0, 1e6])).T * np.sqrt(density * missing)
        noise = self._field.spread(self._rng.standard_normal(response.shape, np.float32))
        size = scipy.fft.next_fast_len(time_s.size, real=True)
        lowness = 1 / (1 + (np.fft.rfftfreq(size, 1 / self._rate_hz) / DAMPING_HZ) ** 4)
        low = scipy.fft.irfft(scipy.fft.rfft(noise, size) * lowness.astype(np.float32), size)[:, : time_s.size]
        return (response + low * envelopes[0] + (noise - low) * envelopes[1]).astype(np.float32)


def exact_images(box: Shoebox) -> float:
    """About how many an ExactRoom holds: all up to the order that reaches as far as sound travels in T60."""
    shortest_m, next_m = np.sort(box.size_m)[:2]
    order = SOUND_SPEED * box.t60_s * np.hypot(shortest_m, next_m) / (shortest_m * next_m)
    return 4 / 3 * order**3


class ExactRoom:
    """Every image, by pyroomacoustics, with Sabine's absorption for the reverberation time."""

    def __init__(self, box: Shoebox, array: MicArray, rate_hz: int) -> None:
        self._box, self._array, self._rate_hz = box, array, rate_hz

    def response(self, place: Place) -> Signals:
        acoustics, box = require("pyroomacoustics", "lab"), self._box
        try:
            absorption, order = acoustics.inverse_sabine(box.t60_s, box.size_m)
        except ValueError:
            raise InputError(
                f"A room of that size cannot be as dry as t60_s {box.t60_s:g}. Raise it, or use 0."
            ) from None
        room = acoustics.ShoeBox(box.size_m, self._rate_hz, materials=acoustics.Material(absorption), max_order=order)
        room.add_source(box.locate(place))
        room.add_microphone_array((box.centre_m + self._array.positions - self._array.positions.mean(0)).T)
        room.compute_rir()
        taps = min(len(mic[0]) for mic in room.rir)
        return np.array([mic[0][:taps] for mic in room.rir], np.float32)


class MeasuredRoom:
    """A folder of multichannel impulse responses, which its index.json lists with their places."""

    def __init__(self, folder: Path, rate_hz: int) -> None:
        self._folder, self._rate_hz = folder, rate_hz
        try:
            index = json.loads(read_text(folder / "index.json"))
            self.array = MicArray(folder.name, index["mic_positions_m"])
            self._files = {
                str(entry["file"]): Place(float(entry["azimuth_deg"]), float(entry.get("distance_m", 1)))
                for entry in index["files"]
            }
        except (KeyError, TypeError, AttributeError, json.JSONDecodeError) as error:
            raise InputError(
                f"{folder / 'index.json'} needs mic_positions_m, and files with azimuth_deg: {error}"
            ) from None

    def response(self, place: Place) -> Signals:
        apart = {name: abs(turn(at.azimuth_deg, place.azimuth_deg)) for name, at in self._files.items()}
        near = [name for name in apart if apart[name] <= MATCH_DEG]
        if not near:
            measured = ", ".join(f"{azimuth:g}" for azimuth in sorted({at.azimuth_deg for at in self._files.values()}))
            raise InputError(f"{self._folder} has no response near {place.azimuth_deg:g} degrees, only at {measured}.")
        name = min(near, key=lambda name: (abs(self._files[name].distance_m - place.distance_m), apart[name]))
        response = read_audio(self._folder / name, self._rate_hz)[0].T
        if len(response) != self.array.mics:
            raise InputError(f"{self._folder / name} has {len(response)} channels for {self.array.mics} microphones.")
        return response
