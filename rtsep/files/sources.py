"""Files and pipes as streams of blocks."""

import contextlib
import functools
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import cast

import numpy as np
import soundfile

from rtsep.errors import InputError
from rtsep.files import pcm
from rtsep.files.audio import creating_audio, open_audio
from rtsep.processor import Audio

PIPE = Path("-")
_UNKNOWN_FRAMES = 2**62
_SALVAGE_FRAMES = 256

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    name: str
    rate_hz: int
    channels: int
    subtype: str
    frames: int | None  # None if it cannot be known beforehand
    blocks: Callable[[int], Iterator[Audio]]  # given the most frames that a block may have


def _file_blocks(path: Path, file: soundfile.SoundFile, most_frames: int) -> Iterator[Audio]:
    done = 0
    try:
        while len(block := file.read(most_frames, "float32", always_2d=True)):
            done += len(block)
            yield block
    except soundfile.LibsndfileError:  # the failed block may still start with good audio
        with contextlib.suppress(soundfile.LibsndfileError), open_audio(path) as again:
            again.seek(done)
            while len(block := again.read(_SALVAGE_FRAMES, "float32", always_2d=True)):
                done += len(block)
                yield block
        if not done:
            raise InputError(f"{path} is damaged or cut off before its first sound.") from None
        log.warning("%s is damaged or cut off after %.2f s, and was read that far.", path, done / file.samplerate)


def _stream(name: str, stream: BufferedReader, raw: pcm.Format | None) -> Source:
    format = raw or pcm.read_header(stream, name)
    blocks = functools.partial(pcm.blocks, stream, format)
    return Source(name, format.rate_hz, format.channels, pcm.CODINGS[format.coding][2], None, blocks)


def _open(stack: contextlib.ExitStack, path: Path, raw: pcm.Format | None) -> Source:
    if path == PIPE:
        return _stream("Standard input", cast(BufferedReader, sys.stdin.buffer), raw)
    if raw or path.is_fifo():
        return _stream(str(path), stack.enter_context(path.open("rb")), raw)
    file = stack.enter_context(open_audio(path))
    if not file.frames and file.format.startswith("WAV"):  # a recorder that stopped before it wrote the size
        return _stream(str(path), stack.enter_context(path.open("rb")), None)
    frames = file.frames if file.frames < _UNKNOWN_FRAMES else None
    return Source(
        str(path), file.samplerate, file.channels, file.subtype, frames, functools.partial(_file_blocks, path, file)
    )


def _side_by_side(sources: Sequence[Source]) -> Source:
    first = sources[0]
    for other in sources:
        if not other.frames or (other.rate_hz, other.frames) != (first.rate_hz, first.frames):
            raise InputError(
                f"{other.name} ({other.rate_hz} Hz, {other.frames} samples) does not match {first.name} "
                f"({first.rate_hz} Hz, {first.frames}), so they are not one recording's microphones. "
                "To process each on its own, give a folder as the output."
            )

    def blocks(most_frames: int) -> Iterator[Audio]:
        for parts in zip(*(source.blocks(most_frames) for source in sources), strict=False):
            yield np.hstack([part[: min(map(len, parts))] for part in parts])

    return Source(
        first.name, first.rate_hz, sum(source.channels for source in sources), first.subtype, first.frames, blocks
    )


@contextlib.contextmanager
def open_source(paths: Sequence[Path], raw: pcm.Format | None = None) -> Iterator[Source]:
    """Several paths are the channels of one recording, in order."""
    with contextlib.ExitStack() as stack:
        sources = [_open(stack, path, raw) for path in paths]
        yield sources[0] if len(sources) == 1 else _side_by_side(sources)


@contextlib.contextmanager
def open_sink(path: Path, source: Source, channels: int, raw: bool = False) -> Iterator[Callable[[Audio], object]]:
    """A function that writes blocks, in the sample format of `source` where the output allows it."""
    if path != PIPE:
        with creating_audio(path, source.rate_hz, channels, source.subtype, source.frames) as file:
            yield file.write
            if not file.frames:
                raise InputError(f"{source.name} holds no audio, so nothing was written.")
        return
    if sys.stdout.isatty():
        raise InputError("Audio would be written to the terminal. Pipe it to a program, or name a file.")
    coding = next((name for name, details in pcm.CODINGS.items() if details[2] == source.subtype), "s16le")
    out = sys.stdout.buffer
    out.write(b"" if raw else pcm.header(pcm.Format(coding, source.rate_hz, channels)))
    yield lambda block: (out.write(pcm.encode(block, coding)), out.flush())
