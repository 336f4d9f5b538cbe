"""Raw PCM, and WAV as it comes down a pipe: each sample is passed on as it arrives."""

import struct
from collections.abc import Iterator
from io import BufferedReader
from typing import Any, NamedTuple

import numpy as np

from rtsep.errors import InputError
from rtsep.files.wav import LARGEST_CHUNK, UNKNOWN_SIZE, ends_sound
from rtsep.processor import Audio

# By sox's and ffmpeg's names: WAV's format tag, bytes per sample and libsndfile's subtype.
CODINGS = {
    "s16le": (1, 2, "PCM_16"),
    "s24le": (1, 3, "PCM_24"),
    "s32le": (1, 4, "PCM_32"),
    "f32le": (3, 4, "FLOAT"),
    "f64le": (3, 8, "DOUBLE"),
    "u8": (1, 1, "PCM_U8"),
}
_FLOAT, _EXTENSIBLE = 3, 0xFFFE


class Format(NamedTuple):
    coding: str
    rate_hz: int
    channels: int
    data_bytes: int | None = None

    @property
    def frame_bytes(self) -> int:
        return self.channels * CODINGS[self.coding][1]


def read_header(stream: BufferedReader, name: str) -> Format:
    """Read up to the first sample."""
    start = stream.read(12)
    if start[:4] not in (b"RIFF", b"RF64") or start[8:] != b"WAVE":
        cause = "is not WAV. For raw PCM, give --raw, --rate and --channels" if start else "is empty"
        raise InputError(f"{name} {cause}.")
    described = b""
    while len(chunk := stream.read(8)) == 8:
        kind, size = struct.unpack("<4sI", chunk)
        if kind == b"data" and len(described) >= 16:
            tag, channels, rate_hz, _, frame_bytes = struct.unpack_from("<HHIIH", described)
            tag = int.from_bytes(described[24:26], "little") if tag == _EXTENSIBLE else tag
            for coding, (coding_tag, width, _) in CODINGS.items():
                if channels and (tag, frame_bytes) == (coding_tag, width * channels):
                    return Format(coding, rate_hz, channels, size if 0 < size < UNKNOWN_SIZE else None)
            raise InputError(f"{name} is WAV of format {tag}, but only PCM and float can be read as a stream.")
        if size > LARGEST_CHUNK:
            break
        content = stream.read(size + size % 2)
        described = content if kind == b"fmt " else described
    raise InputError(f"{name} ends, or is damaged, before its audio starts.")


def header(format: Format) -> bytes:
    """For a stream of unknown length."""
    tag, width, _ = CODINGS[format.coding]
    described = tag, format.channels, format.rate_hz, format.rate_hz * format.frame_bytes, format.frame_bytes, 8 * width
    return struct.pack("<4sI4s4sIHHIIHH4sI", b"RIFF", 2**32 - 1, b"WAVE", b"fmt ", 16, *described, b"data", 2**32 - 1)


def decode(data: bytes, format: Format) -> Audio:
    tag, width, _ = CODINGS[format.coding]
    if tag == _FLOAT:
        samples: Any = np.frombuffer(data, f"<f{width}").astype(np.float32)
    elif width == 1:
        samples = np.frombuffer(data, np.uint8) / np.float32(128) - 1
    elif width == 3:
        samples = (
            np.pad(np.frombuffer(data, np.uint8).reshape(-1, 3), ((0, 0), (1, 0))).view("<i4").astype(np.float32)
            / 2**31
        )
    else:
        samples = np.frombuffer(data, f"<i{width}").astype(np.float32) / 2 ** (8 * width - 1)
    return samples.reshape(-1, format.channels)


def encode(audio: Audio, coding: str) -> bytes:
    tag, width, _ = CODINGS[coding]
    if tag == _FLOAT:
        return audio.astype(f"<f{width}").tobytes()
    full = 2 ** (8 * width - 1)
    whole = np.clip(np.rint(audio.astype(float) * full), -full, full - 1).astype("<i4") + (128 if width == 1 else 0)
    return whole.reshape(-1, 1).view(np.uint8)[:, :width].tobytes()


def _data(stream: BufferedReader, stated_bytes: int | None, most_bytes: int) -> Iterator[bytes]:
    """A header that was never finished states too little, so only another chunk ends the sound."""
    left = stated_bytes or 0
    while left and (data := stream.read1(min(most_bytes, left))):
        left -= len(data)
        yield data
    if stated_bytes:
        following = stream.read(stated_bytes % 2 + 8)
        if ends_sound(following, stated_bytes):
            return
        yield following
    yield from iter(lambda: stream.read1(most_bytes), b"")


def blocks(stream: BufferedReader, format: Format, most_frames: int) -> Iterator[Audio]:
    """Whatever has arrived, at once: waiting for a full block would add delay."""
    spare = b""
    for data in _data(stream, format.data_bytes, most_frames * format.frame_bytes):
        data = spare + data
        whole = len(data) - len(data) % format.frame_bytes
        data, spare = data[:whole], data[whole:]
        yield decode(data, format)
