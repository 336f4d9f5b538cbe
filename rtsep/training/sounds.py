"""Endless variations on a few folders of speech and noise."""

import functools
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import soxr

from rtsep.errors import InputError
from rtsep.files.audio import audio_files, duration_s, read_audio
from rtsep.lab.acoustics import rms
from rtsep.training import noises
from rtsep.training.shaping import RATE_HZ, Rng, Sound, by_chance, colour, high_pass, one_of
from rtsep.training.voices import revoice

HELD_OUT = 20  # one speaker in this many is kept for validation
UNUSUAL_SHARE = 0.15  # of voices are whispers, song, screams, crying or laughter
SONG_SHARE = 0.45  # of those are real, however little song there is, and the rest are made from speech
LOWEST_VOICE_HZ = 75.0  # what recordings hold below a voice is rumble and hum, which must not be learnt as speech


@functools.lru_cache(maxsize=4096)
def _load(path: Path) -> Sound:
    return np.ascontiguousarray(read_audio(path, RATE_HZ)[0][:, 0])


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


def _through_any_microphone(rng: Rng, voice: Sound) -> Sound:
    return colour(rng, high_pass(voice, LOWEST_VOICE_HZ), 2.5, rng.normal(0, 0.8))


class _People:
    def __init__(self, files_of_each: Sequence[Sequence[Path]]) -> None:
        self._files_of_each = files_of_each
        shares = np.sqrt([sum(map(duration_s, files)) for files in files_of_each])
        self._chances = shares / shares.sum()  # between every voice alike and every second alike

    def voice(self, rng: Rng, samples: int, speed: float) -> Sound:
        return _stretch(rng, self._files_of_each[rng.choice(len(self._chances), p=self._chances)], samples, speed)


class Sounds:
    """Each speaker is a list of files, and so is each collection of noises, and each singer."""

    def __init__(
        self,
        speakers: Sequence[Sequence[Path]],
        collections: Sequence[Sequence[Path]],
        singers: Sequence[Sequence[Path]] = (),
    ) -> None:
        self._speakers, self._collections = _People(speakers), collections
        self._singers = _People(singers) if singers else None

    def unusual_voice(self, rng: Rng, samples: int) -> Sound:
        if self._singers and rng.random() < SONG_SHARE:
            song = self._singers.voice(rng, samples, 2 ** rng.uniform(-0.5, 0.55))
            return colour(rng, high_pass(song, LOWEST_VOICE_HZ), 4, rng.normal(-1.5, 2.5))
        return _through_any_microphone(rng, revoice(rng, self._spoken(rng, samples)))

    def _spoken(self, rng: Rng, samples: int) -> Sound:
        speeds = by_chance(rng, {(1.0, 1.0): 0.25, (0.87, 1.15): 0.7, (1.15, 1.6): 0.05})
        return self._speakers.voice(rng, samples, rng.uniform(*speeds))

    def speech(self, rng: Rng, samples: int) -> Sound:
        if rng.random() < UNUSUAL_SHARE:
            return self.unusual_voice(rng, samples)
        return _through_any_microphone(rng, self._spoken(rng, samples))

    def babble(self, rng: Rng, samples: int, voices: int) -> Sound:
        stretches, spread = (self._speakers.voice(rng, samples, 1) for _ in range(voices)), rng.uniform(0, 0.6)
        return np.sum([voice * np.float32(rng.lognormal(0, spread) / rms(voice)) for voice in stretches], axis=0)

    def recorded(self, rng: Rng, samples: int) -> Sound:
        if not self._collections:
            return noises.hiss(rng, samples)
        files = by_chance(rng, {tuple(files): len(files) ** 0.3 for files in self._collections})
        sound = _stretch(rng, [one_of(rng, files)], samples, 2 ** np.clip(rng.normal(0, 0.35), -0.8, 0.8))
        return sound[::-1] if rng.random() < 0.1 else sound

    def noise(self, rng: Rng, samples: int, babble_share: float = 0.26) -> Sound:
        """One kind of noise, at unit power."""
        kinds: dict[Callable[[Rng, int], Sound], float] = {
            self.recorded: 0.5,
            noises.hiss: 0.06,
            noises.music: 0.08,
            noises.engine: 0.05,
            noises.knocks: 0.08,
            noises.hum: 0.04,
            noises.chirps: 0.03,
            noises.rattle: 0.04,
            lambda rng, samples: noises.bursts(rng, self.recorded(rng, samples)): 0.05,
            lambda rng, samples: noises.bursts(rng, noises.hiss(rng, samples)): 0.02,
            lambda rng, samples: self.babble(rng, samples, int(rng.integers(6, 25))): babble_share,
        }
        return colour(rng, by_chance(rng, kinds)(rng, samples).astype(np.float32), 4, rng.normal(0, 1.2))
