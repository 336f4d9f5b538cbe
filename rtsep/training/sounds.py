"""Endless variations on a few folders of speech and noise, and noises made from nothing."""

import functools
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import scipy.fft
import soxr
from numpy.typing import NDArray

from rtsep.errors import InputError
from rtsep.files.audio import audio_files, read_audio
from rtsep.lab.acoustics import rms

RATE_HZ = 16_000
HELD_OUT = 20  # one speaker in this many is kept for validation

Sound = NDArray[np.float32]
Rng = np.random.Generator
T = TypeVar("T")


@functools.lru_cache(maxsize=1024)
def _load(path: Path) -> Sound:
    return np.ascontiguousarray(read_audio(path, RATE_HZ)[0][:, 0])


def one_of(rng: Rng, choices: Sequence[T]) -> T:
    return choices[int(rng.integers(len(choices)))]


def joined(files: Sequence[Path], most_samples: int) -> Sound:
    pieces: list[Sound] = []
    for path in files:
        if sum(map(len, pieces)) < most_samples:
            pieces.append(_load(path))
    return np.concatenate(pieces)[:most_samples]


def find_speakers(folders: Sequence[Path]) -> list[list[Path]]:
    """Each speaker's files, in an order that is fixed but mixed. A speaker is a subfolder, or a file on its own."""
    speakers = defaultdict(list)
    for folder in folders:
        for path in audio_files(folder):
            speakers[folder / path.relative_to(folder).parts[0]].append(path)
    return [speakers[name] for name in sorted(speakers, key=lambda speaker: zlib.crc32(speaker.name.encode()))]


def split_speakers(folders: Sequence[Path]) -> tuple[list[list[Path]], list[list[Path]]]:
    """Speakers to train on, and others to validate with."""
    speakers = find_speakers(folders)
    if len(speakers) < 2:
        raise InputError("Training needs at least two speakers: subfolders, or files, in the speech folders.")
    held = max(len(speakers) // HELD_OUT, 1)
    return speakers[held:], speakers[:held]


def _stretch(rng: Rng, files: Sequence[Path], samples: int, speed: float) -> Sound:
    wanted, pieces = int(samples * (speed + 0.005)), [_load(one_of(rng, files))]
    pieces[0] = pieces[0][rng.integers(pieces[0].size) :][:wanted]
    while sum(map(len, pieces)) < wanted:
        pieces.append(_load(one_of(rng, files))[:wanted])
    sound = np.concatenate(pieces)[:wanted]
    return (sound if speed == 1 else soxr.resample(sound, round(speed * 200), 200, "MQ"))[:samples]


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


def _wander(rng: Rng, samples: int, rate_hz: float) -> Sound:
    """A smooth random curve of about unit size."""
    knots = rng.normal(size=int(samples / RATE_HZ * rate_hz) + 2)
    coarse = np.interp(np.linspace(0, knots.size - 1, samples // 8 + 1), np.arange(knots.size), knots)
    return np.repeat(coarse.astype(np.float32), 8)[:samples]


def _hiss(rng: Rng, samples: int) -> Sound:
    noise = colour(
        rng, rng.standard_normal(samples, np.float32), rng.uniform(1, 9), rng.uniform(-7, 1), int(rng.integers(4, 30))
    )
    return noise * np.exp(rng.choice([0, 0.3, 0.8]) * _wander(rng, samples, 2 ** rng.uniform(-1, 5)))


def _tone(rng: Rng, timbre: Sound, pitch_hz: Sound) -> Sound:
    """`timbre` holds the amplitudes of the harmonics."""
    harmonics = timbre[: max(int(RATE_HZ / 2 / pitch_hz.max()), 1)]
    cycle = np.fft.irfft(np.r_[0, harmonics * np.exp(2j * np.pi * rng.random(harmonics.size))], 4096).astype(np.float32)
    return cycle[(np.cumsum(pitch_hz, dtype=float) * (4096 / RATE_HZ)).astype(int) & 4095] * 2048


def _timbre(rng: Rng, harmonics: int) -> Sound:
    order = np.arange(1, harmonics + 1)
    return (order ** -rng.uniform(0.3, 2) * np.exp(rng.normal(0, 0.7, harmonics))).astype(np.float32)


def _music(rng: Rng, samples: int) -> Sound:
    """Voices of bowed, blown or plucked notes, with vibrato, some of them in unison."""
    sound, beat_s, key = np.zeros(samples, np.float32), rng.uniform(0.1, 0.7), rng.uniform(0, 12)
    for _ in range(rng.integers(1, 6)):
        timbre, note = _timbre(rng, 60), int(rng.integers(-16, 10))
        attack_s, decay_s = (0.005, rng.uniform(0.1, 1)) if rng.random() < 0.4 else (rng.uniform(0.02, 0.2), 10.0)
        vibrato, players, start = rng.choice([0, 0.004, 0.012]), rng.choice([1, 1, 3]), 0
        while start < samples - 2:
            length = int(beat_s * rng.choice([1, 1, 2, 4]) * RATE_HZ)
            time_s = np.arange(min(length + 2400, samples - start), dtype=np.float32) / RATE_HZ
            note = int(np.clip(note + rng.integers(-3, 4), -20, 14))
            pitch_hz = 300 * 2 ** ((key + round(note * 12 / 7)) / 12)
            shape = (
                np.minimum(time_s / attack_s, 1)
                * np.exp(-time_s / decay_s)
                * np.minimum((time_s[-1] - time_s) / 0.15, 1)
            )
            for _ in range(players if rng.random() < 0.9 else 0):
                wobble = 1 + rng.normal(0, 0.003) + vibrato * np.sin(rng.uniform(28, 42) * time_s + rng.uniform(0, 7))
                sound[start : start + time_s.size] += shape * _tone(rng, timbre, pitch_hz * wobble)
            start += length
    return sound + 1e-3 * rng.standard_normal(samples, np.float32)


def _engine(rng: Rng, samples: int) -> Sound:
    pitch_hz = 2 ** (
        rng.uniform(3.5, 9.5) + rng.choice([0.003, 0.03, 0.2]) * _wander(rng, samples, rng.uniform(0.3, 3))
    )
    hum = _tone(rng, _timbre(rng, 200), pitch_hz)
    hum /= rms(hum)
    return hum + _hiss(rng, samples) * (1 + rng.uniform(0, 1) * hum) * 10 ** rng.uniform(-1.5, 0.5)


def _knocks(rng: Rng, samples: int) -> Sound:
    """Clatter, footsteps or hammering: a few ringing objects, struck at random or in rhythm."""
    sound = 1e-3 * rng.standard_normal(samples, np.float32)
    time_s = np.arange(RATE_HZ // 2, dtype=np.float32) / RATE_HZ
    for _ in range(rng.integers(1, 6)):
        knock = _hiss(rng, time_s.size) * np.exp(-time_s / 10 ** rng.uniform(-2.7, -1))
        for _ in range(rng.integers(0, 8)):
            ring = np.sin(2 * np.pi * 2 ** rng.uniform(7.5, 12.9) * time_s) * np.exp(
                -time_s / 10 ** rng.uniform(-2, -0.8)
            )
            knock += rng.uniform(0, 1) * ring
        gap_s, steady = 10 ** rng.uniform(-1.5, 0.3), rng.random() < 0.4
        gaps = rng.normal(gap_s, gap_s / 30, 400) if steady else rng.exponential(gap_s, 400)
        for start in (
            (rng.uniform(0, 0.5) * samples + np.cumsum(gaps[: rng.integers(5, 400)]) * RATE_HZ) % samples
        ).astype(int):
            sound[start : start + knock.size] += knock[: samples - start] * np.float32(
                rng.lognormal(0, 0.2 if steady else 0.7)
            )
    return sound


class Sounds:
    def __init__(self, speakers: Sequence[Sequence[Path]], noises: Sequence[Path]) -> None:
        self._speakers, self._noises = speakers, noises

    def speech(self, rng: Rng, samples: int) -> Sound:
        speed = rng.uniform(0.87, 1.15) if rng.random() < 0.75 else 1
        voice = _stretch(rng, one_of(rng, self._speakers), samples, speed)
        return colour(rng, voice, 2.5, rng.normal(0, 0.8))

    def babble(self, rng: Rng, samples: int, voices: int) -> Sound:
        chosen = (self._speakers[index] for index in rng.integers(len(self._speakers), size=voices))
        stretches = (_stretch(rng, files, samples, 1) for files in chosen)
        return np.sum([voice / np.float32(rms(voice)) for voice in stretches], axis=0)

    def recorded(self, rng: Rng, samples: int) -> Sound:
        if not self._noises:
            return _hiss(rng, samples)
        sound = _stretch(rng, [one_of(rng, self._noises)], samples, 2 ** rng.uniform(-0.8, 0.8))
        return sound[::-1] if rng.random() < 0.2 else sound

    def noise(self, rng: Rng, samples: int) -> Sound:
        """One kind of noise, at unit power."""
        kinds: dict[Callable[[Rng, int], Sound], float] = {
            self.recorded: 0.32, _hiss: 0.13, _music: 0.17, _engine: 0.1, _knocks: 0.11,
            lambda rng, samples: self.babble(rng, samples, int(rng.integers(5, 25))): 0.17,
        }  # fmt: skip
        make = list(kinds)[rng.choice(len(kinds), p=list(kinds.values()))]
        return colour(rng, make(rng, samples).astype(np.float32), 4, rng.normal(0, 1.2))
