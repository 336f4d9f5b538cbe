"""Read the sound of anything that FFmpeg's libraries can, whole and in step with its timestamps."""

import contextlib
import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
import soxr

from rtsep.errors import InputError
from rtsep.files.source import Damage, Metadata, Source
from rtsep.files.wav import APPENDED_TAGS
from rtsep.processor import Audio

GAP_S, LONGEST_GAP_S = 0.03, 600.0  # in the timestamps: less is rounding, and more is a clock that was set anew
SHORTFALL_S = 0.15  # against the stated length, which may count an encoder's padding
JOINED_ERROR = 0.02  # of the length of MP3s that were joined, which is estimated from their size
UNBROKEN = ("flac", "ogg")  # formats in which a gap is always damage. In a call or a film it may be a pause
UNTIMED = ("mp3", "aac", "ac3", "eac3", "amr", "dts")  # whose timestamps only count the frames that were found
UNSTATED = (*UNTIMED, "mpeg", "mpegts")  # whose length FFmpeg only estimates
OPUS_RATES_HZ = (8_000, 12_000, 16_000, 24_000, 48_000)
VORBIS_ORDER = ("FL", "FC", "FR", "SL", "SR", "BL", "BC", "BR", "LFE")
OF_THE_CONTAINER = ("major_brand", "minor_version", "compatible_brands", "handler_name", "vendor_id", "duration")
_SUBTYPES = {"u8": "PCM_U8", "s16": "PCM_16", "s32": "PCM_24", "flt": "FLOAT", "dbl": "DOUBLE"}
_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
_OGG_LAST_PAGE = 4

log = logging.getLogger(__name__)


def _samples(frame: Any) -> Audio:
    kind, channels = np.dtype(_TYPES[frame.format.packed.name]), frame.layout.nb_channels
    if frame.format.is_planar:
        samples = np.stack([np.frombuffer(plane, kind, frame.samples) for plane in frame.planes], axis=1)
    else:
        samples = np.frombuffer(frame.planes[0], kind, frame.samples * channels).reshape(-1, channels)
    audio = samples.astype(np.float32)
    return audio if kind.kind == "f" else audio / np.float32(2 ** (8 * kind.itemsize - 1)) - (kind.kind == "u")


def _channel_order(stream: Any, tags: dict[str, str]) -> list[int]:
    """FFmpeg moves Ogg's channels to a WAV file's speaker order. That is right only if the encoder moved them too."""
    names, encoder = [channel.name for channel in stream.cctx.layout.channels], tags.get("encoder", "")
    was_moved = encoder.startswith(("Lav", "opusenc", "oggenc"))
    if stream.cctx.name in ("vorbis", "opus") and not was_moved and set(names) <= set(VORBIS_ORDER):
        return sorted(range(len(names)), key=lambda index: VORBIS_ORDER.index(names[index]))
    return list(range(len(names)))


def _own_rate_hz(stream: Any) -> int:
    """Opus is always decoded at 48 kHz, and notes the rate that it was made from."""
    made_from_hz = int.from_bytes((stream.cctx.extradata or b"")[12:16], "little")
    return made_from_hz if stream.cctx.name == "opus" and made_from_hz in OPUS_RATES_HZ else stream.cctx.rate


def _stated_s(container: Any, stream: Any) -> float | None:
    """An MP3 states its length only in the header that also names its encoder."""
    name = container.format.name
    if name in UNSTATED and not (name == "mp3" and stream.start_time):
        return None
    if stream.duration:
        return float(stream.duration * stream.time_base)
    return container.duration / av.time_base if container.duration and len(container.streams) == 1 else None


def _lacks_last_page(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - (1 << 16), 0))
        page = file.read().rpartition(b"OggS\0")[2]
    return not (page and page[0] & _OGG_LAST_PAGE)


class _Decoder:
    def __init__(self, container: Any, stream: Any, damage: Damage, stated_s: float | None) -> None:
        self._container, self._stream, self._damage, self._stated_s = container, stream, damage, stated_s
        self._rate_hz, self._layout = stream.cctx.rate, stream.cctx.layout
        self._failed_s = 0.0  # since the last good frame
        self._bytes_per_s = (stream.cctx.bit_rate or container.bit_rate or 128_000) / 8

    def _frames(self) -> Iterator[Any]:
        size, read = self._container.size or 0, 0
        try:
            for packet in self._container.demux(self._stream):
                read = max(read, (packet.pos or 0) + packet.size)
                try:
                    yield from packet.decode()
                except av.FFmpegError:
                    if bytes(packet).startswith(APPENDED_TAGS):  # between files that were joined
                        self._stated_s = None
                    else:
                        self._failed_s += packet.size / self._bytes_per_s
        except av.FFmpegError:
            self._failed_s += max(size - read, 0) / self._bytes_per_s

    def _missing_s(self, gap_s: float) -> float:
        """How much silence belongs before a frame that starts `gap_s` after the last one ended."""
        is_gap = GAP_S < gap_s < LONGEST_GAP_S and self._container.format.name not in UNTIMED
        missing_s = gap_s if is_gap else self._failed_s
        if self._failed_s or self._container.format.name in UNBROKEN:
            self._damage.lost_s += missing_s
        self._failed_s = 0.0
        return missing_s

    def pieces(self) -> Iterator[Audio]:
        damage, rate_hz, channels = self._damage, self._rate_hz, self._layout.nb_channels
        ended_s, converters = math.nan, dict[tuple[int, str, str], Any]()
        for frame in self._frames():
            starts_s = ended_s if frame.time is None else frame.time
            missing = round(self._missing_s(starts_s - ended_s) * rate_hz)
            yield from (np.zeros((min(left, rate_hz), channels), np.float32) for left in range(missing, 0, -rate_hz))
            ended_s = starts_s + frame.samples / frame.sample_rate
            damage.read_s += missing / rate_hz + frame.samples / frame.sample_rate
            if (frame.sample_rate, frame.layout.nb_channels) == (rate_hz, channels):
                yield _samples(frame)
            else:  # broadcasts, and files that were joined, change on the way
                shape = frame.sample_rate, frame.layout.name, frame.format.name
                converter = converters.setdefault(shape, av.AudioResampler("flt", self._layout, rate_hz))
                yield from map(_samples, converter.resample(frame))
        if self._failed_s > 2 * SHORTFALL_S:  # more than the half of a packet that a cut leaves
            damage.lost_s += self._failed_s
        short_s = (self._stated_s or 0) - damage.read_s
        allowed_s = SHORTFALL_S + JOINED_ERROR * damage.read_s * (self._container.format.name == "mp3")
        damage.cut_off |= short_s > allowed_s and not damage.lost_s
        if 0 < short_s < SHORTFALL_S and self._stream.cctx.name == "vorbis":  # FFmpeg trims a brief file too far
            yield np.zeros((round(short_s * rate_hz), channels), np.float32)


def _in_blocks(pieces: Iterator[Audio], length: int) -> Iterator[Audio]:
    held, count = [], 0
    for piece in pieces:
        held.append(piece)
        count += len(piece)
        if count >= length:
            *blocks, rest = np.split(np.concatenate(held), range(length, count + 1, length))
            held, count = [rest], len(rest)
            yield from blocks
    if count:
        yield np.concatenate(held)


def _resampled(pieces: Iterator[Audio], from_hz: int, to_hz: int, channels: int) -> Iterator[Audio]:
    resampler = soxr.ResampleStream(from_hz, to_hz, channels)
    yield from (resampler.resample_chunk(piece) for piece in pieces)
    yield resampler.resample_chunk(np.zeros((0, channels), np.float32), last=True)


@contextlib.contextmanager
def decoding(name: str, file: Path | BinaryIO, ignore_length: bool = False) -> Iterator[Source]:
    """`file` may be a pipe. With `ignore_length`, a WAV file is read to its end."""
    is_file = isinstance(file, Path)
    options = {"protocol_whitelist": "file"}  # a playlist may name a server
    options |= {"ignore_length": "1"} if ignore_length else {}
    try:
        container = av.open(file, container_options=options)
    except (av.FFmpegError, ValueError) as error:
        cause = "It is not a kind of sound that FFmpeg knows, or it was cut off before its index was written"
        raise InputError(f"Cannot read {name} as audio. {cause} ({getattr(error, 'strerror', error)}).") from None
    with container:
        stream: Any = container.streams.best("audio")
        if stream is None or not stream.cctx or not stream.cctx.rate or not stream.cctx.format:
            raise InputError(f"{name} holds no audio that can be decoded.")
        if (tracks := len(container.streams.audio)) > 1:
            used = container.streams.audio.index(stream) + 1
            log.warning("%s has %d sound tracks, and number %d is used.", name, tracks, used)
        codec, rate_hz, channels = stream.cctx, _own_rate_hz(stream), stream.cctx.layout.nb_channels
        codec.options = {"err_detect": "crccheck+explode"} if codec.name == "flac" else {}
        tags = {key.lower(): text for key, text in (container.metadata | stream.metadata).items()}
        order, damage = _channel_order(stream, tags), Damage(name)
        stated_s = _stated_s(container, stream) if is_file and not ignore_length else None
        damage.cut_off = isinstance(file, Path) and container.format.name == "ogg" and _lacks_last_page(file)

        def blocks(length: int) -> Iterator[Audio]:
            pieces = _Decoder(container, stream, damage, stated_s).pieces()
            pieces = pieces if rate_hz == stream.cctx.rate else _resampled(pieces, stream.cctx.rate, rate_hz, channels)
            return (block.take(order, 1) for block in (_in_blocks(pieces, length) if is_file else pieces))

        subtype = _SUBTYPES.get(stream.cctx.format.packed.name, "PCM_32") if codec.codec.lossless else "PCM_16"
        yield Source(
            name=name,
            rate_hz=rate_hz,
            channels=channels,
            subtype="PCM_32" if codec.name.startswith("pcm_s32") else subtype,
            frames=round(stated_s * rate_hz) if stated_s else None,
            blocks=blocks,
            metadata=Metadata({key: text for key, text in tags.items() if key not in OF_THE_CONTAINER}),
            damage=(damage,),
            is_pipe=not is_file,
        )
