"""What libsndfile leaves undone in a WAV file: a header that was never finished, and a recorder's metadata."""

import re
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from rtsep.files.source import Metadata

LARGEST_CHUNK, MOST_CHUNKS = 1 << 24, 256
UNKNOWN_SIZE = 0x7FF00000  # streaming writers put about 2 or 4 GB, or zero, for a size that they cannot know
# These stay true of sound that has the same rate and timing.
CARRIED = (b"bext", b"iXML", b"_PMX", b"id3 ", b"ID3 ", b"cart", b"cue ", b"LISTadtl")
INFO_NAMES = {
    "IART": "artist",
    "ICMT": "comment",
    "ICOP": "copyright",
    "ICRD": "date",
    "IGNR": "genre",
    "INAM": "title",
    "IPRD": "album",
    "IPRT": "track",
    "ISFT": "software",
    "ISMP": "timecode",
}
BEXT_BYTES, TIME_REFERENCE = 602, slice(338, 346)  # in bext: samples since midnight
_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")
APPENDED_TAGS = (b"ID3", b"TAG", b"APETAGEX")


class Contents(NamedTuple):
    metadata: Metadata
    runs_on: bool  # there is sound beyond where the header says that it ends
    cut_off: bool  # the file ends before the header says


def is_wav(start: bytes) -> bool:
    return start[:4] in (b"RIFF", b"RIFX", b"RF64") and start[8:12] == b"WAVE"


def _starts_something(following: bytes, order: str) -> bool:
    if len(following) < 8 or following.startswith(APPENDED_TAGS):
        return True
    name, size = struct.unpack_from(f"{order}4sI", following)
    return bool(_CHUNK_NAME.fullmatch(name)) and size < LARGEST_CHUNK


def ends_sound(following: bytes, stated_end: int, order: str = "<") -> bool:
    """Whether the bytes after the sound's stated end start something else, with or without a byte to make it even."""
    return _starts_something(following, order) or _starts_something(following[stated_end % 2 :], order)


def _info_tags(content: bytes) -> Iterator[tuple[str, str]]:
    at = 0
    while at + 8 <= len(content):
        name, size = struct.unpack_from("<4sI", content, at)
        text = content[at + 8 : at + 8 + size].partition(b"\0")[0].decode(errors="surrogateescape")
        yield INFO_NAMES.get(name.decode("latin-1"), name.decode("latin-1").lower()), text
        at += 8 + size + size % 2


def _metadata(chunks: dict[bytes, bytes]) -> Metadata:
    tags = dict(_info_tags(chunks.get(b"LISTINFO", b"")))
    if b"bext" in chunks:
        tags["time_reference"] = str(int.from_bytes(chunks[b"bext"][TIME_REFERENCE], "little"))
    if b"iXML" in chunks:
        tags["ixml"] = chunks[b"iXML"].rstrip(b"\0").decode(errors="surrogateescape")
    return Metadata(tags, {name: chunks[name] for name in chunks if name in CARRIED})


def _runs_on(file: BinaryIO, end: int, order: str) -> bool:
    """Some writers pad a file with zeros, which are not sound."""
    end = min(end, file.seek(0, 2))
    file.seek(end)
    if ends_sound(file.read(9), end, order):
        return False
    file.seek(end)
    return any(piece.strip(b"\0") for piece in iter(lambda: file.read(1 << 16), b""))


def read_contents(file: BinaryIO) -> Contents:
    length, chunks = file.seek(0, 2), dict[bytes, bytes]()
    file.seek(0)
    order = ">" if file.read(12).startswith(b"RIFX") else "<"
    at, runs_on, cut_off = 12, False, False
    for _ in range(MOST_CHUNKS):
        if runs_on or at + 8 > length:
            break
        file.seek(at)
        name, size = struct.unpack(f"{order}4sI", file.read(8))
        if name == b"data":
            size = int.from_bytes(chunks[b"ds64"][8:16], "little") if b"ds64" in chunks else size
            runs_on = _runs_on(file, at + 8 + size, order)
            cut_off = at + 8 + size > length and (size < UNKNOWN_SIZE or length > 2**20 + UNKNOWN_SIZE)
        elif name in (*CARRIED, b"LIST", b"ds64") and size < LARGEST_CHUNK and order == "<":
            name, size, at = (name + file.read(4), max(size - 4, 0), at + 4) if name == b"LIST" else (name, size, at)
            if name in (*CARRIED, b"LISTINFO", b"ds64"):
                chunks[name] = file.read(size)
        at += 8 + size + size % 2
    return Contents(_metadata(chunks), runs_on, cut_off)


def _chunk(name: bytes, content: bytes) -> bytes:
    """A list's name runs on into its kind."""
    content = name[4:] + content
    return name[:4] + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


def append_metadata(file: BinaryIO, metadata: Metadata) -> None:
    """Add to a finished file."""
    tags = {name: text.encode(errors="surrogateescape") for name, text in metadata.tags.items()}
    chunks, codes = dict(metadata.chunks), {name: code for code, name in INFO_NAMES.items()}
    codes |= {name: name.upper() for name in tags if re.fullmatch("i[a-z]{3}", name) and name != "ixml"}
    chunks[b"LISTINFO"] = b"".join(_chunk(codes[name].encode(), tags[name] + b"\0") for name in tags if name in codes)
    if "ixml" in tags:
        chunks.setdefault(b"iXML", tags["ixml"])
    if re.fullmatch(rb"\d{1,18}", tags.get("time_reference", b"")):
        bext = bytearray(BEXT_BYTES)
        bext[TIME_REFERENCE] = int(tags["time_reference"]).to_bytes(8, "little")
        chunks.setdefault(b"bext", bytes(bext))
    file.write(bytes(file.seek(0, 2) % 2) + b"".join(_chunk(*item) for item in chunks.items()))
    size = file.tell() - 8
    file.seek(0)
    is_long = file.read(4) == b"RF64"
    file.seek(20 if is_long else 4)
    file.write(size.to_bytes(8 if is_long else 4, "little"))
