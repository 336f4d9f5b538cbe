"""Open audio files, with errors that name the cause."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from rtsep.errors import InputError
from rtsep.parsing.storage import replacing

AUDIO_SUFFIXES = (".wav", ".flac", ".ogg", ".opus", ".mp3", ".aiff", ".aif")
PLAIN_WAV_IF_SMALL, HEADER_AFTER_EACH_WRITE = 0x1210, 0x1061  # commands of libsndfile's sf_command


def switch_on(file: soundfile.SoundFile, command: int) -> None:
    """soundfile has no public way to send these."""
    soundfile._snd.sf_command(file._file, command, soundfile._ffi.NULL, 1)


def open_audio(path: Path) -> soundfile.SoundFile:
    try:
        path.open("rb").close()  # libsndfile reports every such failure as "System error"
        return soundfile.SoundFile(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (soundfile.LibsndfileError, TypeError) as error:
        cause = getattr(error, "error_string", "It has no header.")
        raise InputError(f"Cannot read {path} as audio. {cause} WAV, FLAC, AIFF, Ogg and MP3 are read.") from None


def read_audio(path: Path, rate_hz: int | None = None) -> tuple[NDArray[np.float32], int]:
    """A whole file as (samples, channels) and its rate, resampled if `rate_hz` is given."""
    with open_audio(path) as file:
        audio, rate = file.read(dtype="float32", always_2d=True), file.samplerate
    if not len(audio) or not np.isfinite(audio).all():
        raise InputError(f"{path} holds no audio, or samples that are not finite.")
    return (audio, rate) if rate_hz in (None, rate) else (soxr.resample(audio, rate, rate_hz), rate_hz or rate)


def audio_files(folder: Path) -> list[Path]:
    found = sorted(path for path in folder.rglob("*") if path.suffix.lower() in AUDIO_SUFFIXES and path.name[0] != ".")
    if not found:
        raise InputError(f"Found no audio files ({', '.join(AUDIO_SUFFIXES)}) in the folder {folder}.")
    return found


@contextlib.contextmanager
def creating_audio(
    path: Path, rate_hz: int, channels: int, subtype: str = "FLOAT", samples: int | None = 0
) -> Iterator[soundfile.SoundFile]:
    """A file that appears only once it is whole. `subtype` is kept if the format that `path` names allows it."""
    kind = {"AIF": "AIFF", "OGA": "OGG"}.get(path.suffix[1:].upper(), path.suffix[1:].upper())
    if kind not in soundfile.available_formats() or kind == "RAW":
        raise InputError(f"Cannot tell an audio format from the name {path.name}. End it in .wav or .flac.")
    if kind == "WAV" and (samples is None or samples * channels * (8 if subtype == "DOUBLE" else 4) >= 2**32 - 4096):
        kind = "RF64"
    plain = subtype.startswith("PCM") or subtype in ("FLOAT", "DOUBLE")  # a lossy coding could pad or pass the ceiling
    choices = [subtype if plain else "PCM_16", "PCM_24", soundfile.default_subtype(kind)]
    chosen = next(choice for choice in choices if soundfile.check_format(kind, choice))
    with replacing(path) as partial:
        try:
            with soundfile.SoundFile(partial, "w", rate_hz, channels, chosen, format=kind) as file:
                switch_on(file, PLAIN_WAV_IF_SMALL)
                yield file
        except (soundfile.LibsndfileError, AssertionError) as error:  # soundfile asserts that a write was whole
            raise InputError(
                f"Cannot write {path}: {getattr(error, 'error_string', '')} "
                f"Is the disk full, or {rate_hz} Hz beyond its format?"
            ) from None


def write_audio(path: Path, audio: NDArray[np.float32], rate_hz: int, subtype: str = "FLOAT") -> None:
    with creating_audio(path, rate_hz, audio.shape[1], subtype, len(audio)) as file:
        file.write(audio)
