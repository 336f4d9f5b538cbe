"""Turn a recipe into a scene."""

import dataclasses
import logging
from pathlib import Path

import numpy as np
import scipy.fft

from rtsep.arrays.array_files import load_array
from rtsep.arrays.geometry import ONE_MICROPHONE, MicArray
from rtsep.arrays.heads import Measured
from rtsep.errors import InputError
from rtsep.files.audio import audio_files, read_audio
from rtsep.lab.acoustics import below, play, rms
from rtsep.lab.demo import VOICES
from rtsep.lab.recipe import Recipe, Voice
from rtsep.lab.rooms import DiffuseField, ExactRoom, FastRoom, MeasuredRoom, Room, Signals, exact_images
from rtsep.lab.scene import Scene
from rtsep.processor import Audio

PEAK = 0.5
SENSOR_NOISE_DB = 30.0  # below the diffuse noise; every real microphone has some of its own
MOST_VALUES = 2**28  # samples times channels times parts
MOST_IMAGES = 12_000_000  # times microphones, in an exact room: about 1 GB

Rng = np.random.Generator

log = logging.getLogger(__name__)


def _sound(source: Path, rate_hz: int, samples: int, rng: Rng) -> Audio:
    """A file, or a folder's files in random order, repeated to length."""
    files = audio_files(source) if source.is_dir() else [source]
    pieces: list[Audio] = []
    for index in rng.permutation(len(files)):
        if sum(map(len, pieces)) < samples:
            pieces.append(read_audio(files[index], rate_hz)[0][:, 0])
    sound = np.resize(np.concatenate(pieces), samples)
    if not sound.any():
        raise InputError(f"{source} is silent.")
    return sound


def _noise(recipe: Recipe, mics: int, samples: int, rng: Rng) -> Signals:
    """A different stretch for each microphone."""
    if recipe.noise in ("white", "pink"):
        white = rng.standard_normal((mics, samples), np.float32)
        slope = np.maximum(np.fft.rfftfreq(samples, 1 / recipe.rate_hz), 100).astype(np.float32) ** -0.5
        return white if recipe.noise == "white" else scipy.fft.irfft(scipy.fft.rfft(white) * slope, samples)
    sources = [recipe.noise] if isinstance(recipe.noise, Path) else VOICES
    sounds = [_sound(source, recipe.rate_hz, max(samples, 8 * recipe.rate_hz), rng) for source in sources]
    layers = (
        sounds if isinstance(recipe.noise, Path) else [sound[::-1] for sound in sounds] * 3
    )  # reversed: no talker's copy
    return np.array([sum(np.roll(layer, rng.integers(layer.size))[:samples] for layer in layers) for _ in range(mics)])


def open_room(recipe: Recipe, rng: Rng) -> tuple[Room, MicArray, DiffuseField]:
    """The room, the array as rtsep will be told it, and the diffuse field at the array as it really is."""
    if isinstance(recipe.room, Path):
        measured = MeasuredRoom(recipe.room, recipe.rate_hz)
        array = measured.array if recipe.array is None else load_array(recipe.array)
        if array.mics != measured.array.mics:
            raise InputError(
                f"{array.name} has {array.mics} microphones, but the responses have {measured.array.mics}."
            )
        return measured, array, DiffuseField(array, recipe.rate_hz)
    array = ONE_MICROPHONE if recipe.array is None else load_array(recipe.array)
    real = dataclasses.replace(
        array, positions=array.positions + rng.normal(0, recipe.position_error_mm / 1000, (array.mics, 3))
    )
    field = DiffuseField(real, recipe.rate_hz)
    if recipe.fast or array.head or not recipe.room.t60_s:
        return FastRoom(recipe.room, real, field, recipe.rate_hz, rng), array, field
    if exact_images(recipe.room) * (array.mics + 2) > MOST_IMAGES:
        log.warning("This room rings too long for every image to be traced, so its tail is synthetic, as with --fast.")
        return FastRoom(recipe.room, real, field, recipe.rate_hz, rng), array, field
    return ExactRoom(recipe.room, real, recipe.rate_hz), array, field


def simulate(recipe: Recipe, opened: tuple[Room, MicArray, DiffuseField] | None = None) -> Scene:
    """SIR and SNR hold at the reference microphones, over the whole scene. `opened` lets scenes share a room."""
    rng, samples = np.random.default_rng(recipe.seed), round(recipe.seconds * recipe.rate_hz)
    room, array, field = opened or open_room(recipe, rng)
    if samples * array.mics * (len(recipe.interferers) + 2) > MOST_VALUES:
        raise InputError(f"This scene would hold over {MOST_VALUES:,} samples in all its parts. Shorten it.")
    ears = array.ears if array.head else [0]

    def speech(index: int, voice: Voice) -> Audio:
        if voice.speech:
            return _sound(voice.speech, recipe.rate_hz, samples, rng)
        return np.roll(_sound(VOICES[index % 2], recipe.rate_hz, samples, rng), index // 2 * samples // 3)

    gains = (10 ** (rng.uniform(-1, 1, (array.mics, 1)) * recipe.gain_error_db / 20)).astype(np.float32)
    target = play(room, speech(0, recipe.target), recipe.target.stays, recipe.rate_hz, ears)
    level = rms((gains * target.full)[ears])
    talkers = [
        below(gains * play(room, speech(index, voice), voice.stays, recipe.rate_hz).full, ears, level, 0)
        for index, voice in enumerate(recipe.interferers, 1)
    ]
    share = np.float32(level / rms(np.sum(talkers, axis=0)[ears]) * 10 ** (-recipe.sir_db / 20)) if talkers else 1
    others = {f"interferer-{index}": talker * share for index, talker in enumerate(talkers, 1)}
    noise = field.spread(_noise(recipe, array.mics, samples, rng))
    noise += below(rng.standard_normal(noise.shape, np.float32), ears, rms(noise), SENSOR_NOISE_DB)
    others["noise"] = below(gains * noise, ears, level, recipe.snr_db)
    scale = np.float32(PEAK / np.abs(gains * target.full + np.sum(list(others.values()), axis=0)).max())
    array = dataclasses.replace(array.heard_in(array.mics), trims=())

    def captured(signals: Signals) -> Audio:
        return np.ascontiguousarray(scale * signals[np.argsort(array.channels)].T)

    first = recipe.target.stays[0].place.azimuth_deg % 360
    return Scene(
        recipe.name, recipe.rate_hz, array, first if recipe.azimuth_deg is None else recipe.azimuth_deg,
        captured(gains * target.full), {name: captured(part) for name, part in others.items()},
        (scale * gains[ears] * target.early).T, (target.dry * np.float32(PEAK / np.abs(target.dry).max())).T,
        recipe.target.stays, Path(recipe.array) if isinstance(array.head, Measured) else None,
    )  # fmt: skip
