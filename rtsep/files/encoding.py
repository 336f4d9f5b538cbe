"""Write sound in the format that a file's name asks for: by libsndfile where that serves, or else by FFmpeg."""

import contextlib
import io
import logging
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, cast

import numpy as np
import soundfile

from rtsep.errors import InputError
from rtsep.files import wav
from rtsep.files.source import Metadata
from rtsep.processor import Audio

PLAIN_WAV_IF_SMALL, HEADER_AFTER_EACH_WRITE = 0x1210, 0x1061  # commands of libsndfile's sf_command
LARGEST_32_BIT_BYTES = 2**32 - 2**20  # of sound, where a header's sizes have 32 bits; the rest is room for tags
SAMPLE_BYTES = {"PCM_U8": 1, "PCM_S8": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
BITS_PER_S = 96_000  # for each channel of a lossy format

Write = Callable[[Audio], object]

log = logging.getLogger(__name__)


class Muxer(NamedTuple):
    name: str
    codec: str
    options: dict[str, str]


AIFF, MP4 = Muxer("aiff", "pcm", {"write_id3v2": "1"}), Muxer("mp4", "aac", {"movflags": "use_metadata_tags"})
MUXERS = {
    ".flac": Muxer("flac", "flac", {}),
    ".mp3": Muxer("mp3", "libmp3lame", {}),
    ".opus": Muxer("opus", "libopus", {}),
    ".m4a": MP4,
    ".aiff": AIFF,
    ".aif": AIFF,
}
_AIFF_CODECS = {"PCM_24": "pcm_s24be", "PCM_32": "pcm_s32be", "FLOAT": "pcm_f32be", "DOUBLE": "pcm_f64be"}
_SOUNDFILE_TAGS = ("title", "copyright", "software", "artist", "comment", "date", "album", "license", "genre")


class Shape(NamedTuple):
    rate_hz: int
    channels: int
    subtype: str  # it is kept if the format allows
    frames: int | None


class CheckedFile(io.FileIO):
    """Remembers a write that failed. The libraries pass over one that comes as they close."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        left = memoryview(data).cast("B")
        try:
            while left and not self.failure:
                left = left[super().write(left) :]
        except OSError as error:
            self.failure = error
        return len(data)

    def check(self) -> None:
        if self.failure:
            raise self.failure


def switch_on(file: soundfile.SoundFile, command: int) -> None:
    """soundfile has no public way to send these."""
    soundfile._snd.sf_command(file._file, command, soundfile._ffi.NULL, 1)


def _soundfile_format(path: Path) -> str:
    return {"OGA": "OGG", "BWF": "WAV"}.get(path.suffix[1:].upper(), path.suffix[1:].upper())


def is_writable_format(path: Path) -> bool:
    by_libsndfile = soundfile.available_formats().keys() - {"RAW", "SD2"}  # these two cannot describe themselves
    return path.suffix.lower() in MUXERS or _soundfile_format(path) in by_libsndfile


def check_format(path: Path) -> None:
    if not is_writable_format(path):
        raise InputError(
            f"Cannot tell an audio format from the name {path.name}. "
            "End it in .wav, .flac, .aiff, .ogg, .opus, .mp3 or .m4a."
        )


def _plain_text(text: str) -> str:
    return text.encode(errors="surrogateescape").decode(errors="replace")


def _within_32_bits(path: Path, shape: Shape, write: Write) -> Write:
    most, written = LARGEST_32_BIT_BYTES // (shape.channels * SAMPLE_BYTES[shape.subtype]), 0
    refusal = InputError(f"Cannot write {path}: its format ends at 4 GB. Name a .wav or .flac file.")
    if (shape.frames or 0) > most:
        raise refusal

    def counted(block: Audio) -> None:
        nonlocal written
        written += len(block)
        if written > most:
            raise refusal
        write(block)

    return counted


@contextlib.contextmanager
def _by_libsndfile(path: Path, file: CheckedFile, shape: Shape, metadata: Metadata) -> Iterator[Write]:
    kind, frame_bytes = _soundfile_format(path), shape.channels * SAMPLE_BYTES[shape.subtype]
    if kind == "WAV" and (shape.frames is None or shape.frames * frame_bytes > LARGEST_32_BIT_BYTES // 2):
        kind = "RF64"
    choices = shape.subtype, "PCM_24", soundfile.default_subtype(kind)
    subtype = next(choice for choice in choices if soundfile.check_format(kind, choice))
    try:
        with soundfile.SoundFile(file, "w", shape.rate_hz, shape.channels, subtype, format=kind) as sound:
            switch_on(sound, PLAIN_WAV_IF_SMALL)
            for name in _SOUNDFILE_TAGS if kind in ("OGG", "CAF") else ():
                if metadata.tags.get(name):
                    setattr(sound, name, _plain_text(metadata.tags[name]))
            yield sound.write if kind in ("RF64", "OGG", "CAF", "W64") else _within_32_bits(path, shape, sound.write)
    except soundfile.LibsndfileError as error:
        raise InputError(f"Cannot write {path} at {shape.rate_hz} Hz: {error.error_string}") from None
    if kind in ("WAV", "WAVEX", "RF64"):
        wav.append_metadata(cast(BinaryIO, file), metadata)


def _with_whole_delay(packets: list[Any]) -> list[Any]:
    """Below 32 kHz an MP3's delay is longer than a packet. FFmpeg would note only a packet of it in the header."""
    for packet in packets:
        if -packet.pts > packet.duration and packet.has_sidedata("skip_samples"):
            skipped = packet.get_sidedata("skip_samples")
            skipped.update((-packet.pts).to_bytes(4, "little") + bytes(skipped)[4:])
            packet.set_sidedata(skipped)
    return packets


@contextlib.contextmanager
def _by_ffmpeg(path: Path, file: CheckedFile, shape: Shape, metadata: Metadata) -> Iterator[Write]:
    import av  # it takes a while to load, and WAV needs none of it

    muxer, layout = MUXERS[path.suffix.lower()], f"{shape.channels}c"
    codec = av.Codec(_AIFF_CODECS.get(shape.subtype, "pcm_s16be") if muxer == AIFF else muxer.codec, "w")
    rates_hz = codec.audio_rates or [shape.rate_hz]
    rate_hz = min((each for each in rates_hz if each >= shape.rate_hz), default=max(rates_hz))
    if rate_hz != shape.rate_hz:
        log.info("%s cannot have a rate of %d Hz, so it has %d.", path, shape.rate_hz, rate_hz)
    tags, written = {name: _plain_text(text) for name, text in metadata.tags.items()}, 0
    if tags.get("time_reference", "").isdecimal():
        tags["time_reference"] = str(int(tags["time_reference"][:20]) * rate_hz // shape.rate_hz)
    try:
        with av.open(file, "w", muxer.name, container_options=muxer.options) as container:
            container.metadata.update(tags)
            stream: Any = container.add_stream(codec.name, rate_hz, layout=layout)
            stream.cctx.bit_rate = min(BITS_PER_S, 4 * rate_hz) * shape.channels
            if codec.name == "flac":
                stream.cctx.format = "s16" if SAMPLE_BYTES[shape.subtype] <= 2 else "s32"

            def write(block: Audio) -> None:
                nonlocal written
                if len(block):
                    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(block).reshape(1, -1), "flt", layout)
                    frame.sample_rate, frame.time_base, frame.pts = shape.rate_hz, Fraction(1, shape.rate_hz), written
                    written += len(block)
                    container.mux(_with_whole_delay(stream.encode(frame)))

            try:
                yield _within_32_bits(path, shape, write) if muxer == AIFF else write
            finally:
                container.mux(_with_whole_delay(stream.encode(None)))
    except av.FFmpegError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Its format may not suit this sound.") from None


@contextlib.contextmanager
def encoding(path: Path, into: Path, shape: Shape, metadata: Metadata) -> Iterator[Write]:
    """Write the file `into`, in the format that `path` names. Any write that fails is an error, even the last."""
    check_format(path)
    if shape.subtype not in SAMPLE_BYTES:  # a lossy coding could pad the sound, or pass the ceiling
        shape = shape._replace(subtype="PCM_16")
    library = _by_ffmpeg if path.suffix.lower() in MUXERS else _by_libsndfile
    with CheckedFile(into, "w+") as file:
        try:
            with library(path, file, shape, metadata) as write:

                def checked(block: Audio) -> None:
                    write(block)
                    file.check()

                yield checked
            file.check()
        except OSError as error:
            if error is not file.failure:
                raise
            raise InputError(f"Cannot write {path}: {error.strerror}.") from None
