"""Whole audio files, in memory."""

from pathlib import Path

import numpy as np
import soxr

from rtsep.errors import InputError
from rtsep.files.encoding import Shape
from rtsep.files.sinks import creating_audio
from rtsep.files.source import Metadata
from rtsep.files.sources import open_source
from rtsep.processor import Audio

AUDIO_SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".mp3", ".m4a", ".aiff", ".aif")
BLOCK_FRAMES = 1 << 16


def read_audio(path: Path, rate_hz: int | None = None) -> tuple[Audio, int]:
    """A whole file as (samples, channels) and its rate, resampled if `rate_hz` is given."""
    with open_source([path]) as source:
        audio = np.concatenate([np.zeros((0, source.channels), np.float32), *source.blocks(BLOCK_FRAMES)])
    source.report_damage()
    if not len(audio) or not np.isfinite(audio).all():
        raise InputError(f"{path} holds no audio, or samples that are not finite.")
    if rate_hz is None or rate_hz == source.rate_hz:
        return audio, source.rate_hz
    return soxr.resample(audio, source.rate_hz, rate_hz), rate_hz


def duration_s(path: Path) -> float:
    with open_source([path]) as source:
        return (source.frames or sum(map(len, source.blocks(BLOCK_FRAMES)))) / source.rate_hz


def audio_files(folder: Path) -> list[Path]:
    found = sorted(path for path in folder.rglob("*") if path.suffix.lower() in AUDIO_SUFFIXES and path.name[0] != ".")
    if not found:
        raise InputError(f"Found no audio files ({', '.join(AUDIO_SUFFIXES)}) in the folder {folder}.")
    return found


def write_audio(path: Path, audio: Audio, rate_hz: int, subtype: str = "FLOAT") -> None:
    with creating_audio(path, Shape(rate_hz, audio.shape[1], subtype, len(audio)), Metadata()) as write:
        write(audio)
