"""Open files and pipes as streams of blocks."""

import contextlib
import dataclasses
import functools
import itertools
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import soundfile

from rtsep.errors import InputError
from rtsep.files import pcm, wav
from rtsep.files.pipes import until_stopped
from rtsep.files.source import Damage, Source
from rtsep.parsing.storage import note_input
from rtsep.processor import Audio

PIPE = Path("-")


def is_pipe(path: Path) -> bool:
    return path == PIPE or path.is_fifo()


def _decoded(stack: contextlib.ExitStack, name: str, file: Path | BinaryIO, ignore_length: bool = False) -> Source:
    from rtsep.files.decoding import decoding  # FFmpeg takes a while to load, and WAV needs none of it

    return stack.enter_context(decoding(name, file, ignore_length))


def _open_stream(stack: contextlib.ExitStack, name: str, descriptor: int, raw: pcm.Format | None) -> Source:
    """WAV and raw PCM are answered as they arrive. FFmpeg reads ahead."""
    stream = stack.enter_context(until_stopped(descriptor))
    try:
        if not raw and not b"RIFF".startswith(start := stream.peek(4)[:4]) and not b"RF64".startswith(start):
            return _decoded(stack, name, stream)
    except InputError as error:
        raise InputError(f"{error} For raw PCM, give --raw, --rate and --channels.") from None
    format = raw or pcm.read_header(stream, name)
    blocks = functools.partial(pcm.blocks, stream, format)
    return Source(name, format.rate_hz, format.channels, pcm.CODINGS[format.coding][2], None, blocks, is_pipe=True)


def _open_wav(stack: contextlib.ExitStack, path: Path, contents: wav.Contents) -> Source:
    file = None
    with contextlib.suppress(soundfile.LibsndfileError):
        file = None if contents.runs_on else stack.enter_context(soundfile.SoundFile(path))
    if file is None or file.subtype.startswith("MPEG"):
        return dataclasses.replace(_decoded(stack, str(path), path, contents.runs_on), metadata=contents.metadata)
    damage = Damage(str(path), read_s=file.frames / file.samplerate, cut_off=contents.cut_off)

    def blocks(length: int) -> Iterator[Audio]:
        done = 0
        with contextlib.suppress(soundfile.LibsndfileError):
            while len(block := file.read(length, "float32", always_2d=True)):
                done += len(block)
                yield block
        damage.lost_s = (file.frames - done) / file.samplerate

    return Source(
        str(path), file.samplerate, file.channels, file.subtype, file.frames, blocks, contents.metadata, (damage,)
    )


def open_file(stack: contextlib.ExitStack, path: Path) -> Source:
    """Unlike `open_source`, this does not make the file an input of the command."""
    try:
        with path.open("rb") as file:
            contents = wav.read_contents(file) if wav.is_wav(file.read(12)) else None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return _open_wav(stack, path, contents) if contents else _decoded(stack, str(path), path)


def _open(stack: contextlib.ExitStack, path: Path, raw: pcm.Format | None) -> Source:
    note_input(sys.stdin.fileno() if path == PIPE else path)
    if path == PIPE:
        return _open_stream(stack, "Standard input", sys.stdin.fileno(), raw)
    if raw or path.is_fifo():
        return _open_stream(stack, str(path), stack.enter_context(path.open("rb")).fileno(), raw)
    return open_file(stack, path)


def _side_by_side(sources: Sequence[Source]) -> Source:
    first, advice = sources[0], "so they are not one recording's microphones. To process each, give a folder as OUT."
    for other in sources:
        if other.is_pipe:
            raise InputError(f"{other.name} is read as a stream, so it must be the only input.")
        if other.rate_hz != first.rate_hz or (other.frames and first.frames and other.frames != first.frames):
            raise InputError(
                f"{other.name} ({other.rate_hz} Hz, {other.frames} samples) does not match {first.name} "
                f"({first.rate_hz} Hz, {first.frames}), {advice}"
            )

    def blocks(length: int) -> Iterator[Audio]:
        ended: Any = ()
        for parts in itertools.zip_longest(*(source.blocks(length) for source in sources), fillvalue=ended):
            if len({len(part) for part in parts}) > 1:
                raise InputError(f"{', '.join(source.name for source in sources)} differ in length, {advice}")
            yield np.hstack(parts)

    damage = tuple(each for source in sources for each in source.damage)
    return dataclasses.replace(first, channels=sum(source.channels for source in sources), blocks=blocks, damage=damage)


@contextlib.contextmanager
def open_source(paths: Sequence[Path], raw: pcm.Format | None = None) -> Iterator[Source]:
    """Several paths are the channels of one recording, in order."""
    with contextlib.ExitStack() as stack:
        sources = [_open(stack, path, raw) for path in paths]
        yield sources[0] if len(sources) == 1 else _side_by_side(sources)
