"""Where the output goes: a file that appears once it is whole and replaces nobody's recording, or a pipe."""

import contextlib
import errno
import logging
import sys
from collections.abc import Iterator
from pathlib import Path

from rtsep.errors import InputError, RtsepError
from rtsep.files import pcm
from rtsep.files.encoding import Shape, Write, check_format, encoding
from rtsep.files.source import Metadata, Source
from rtsep.files.sources import PIPE, open_file
from rtsep.parsing.storage import check_not_input, replacing
from rtsep.processor import Audio

SOFTWARE = "rtsep"
UNTRUE_AFTERWARDS = ("encoder", "replaygain", "r128", "itunsmpb", "itunnorm", "waveformatextensible", "tlen")

log = logging.getLogger(__name__)


def is_own_output(path: Path) -> bool:
    with contextlib.ExitStack() as stack, contextlib.suppress(InputError):
        return open_file(stack, path).metadata.tags.get("software", "").startswith(SOFTWARE)
    return False


def holds_something(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0


def refusal_to_replace(path: Path) -> InputError:
    return InputError(
        f"{path} exists and is not an output of rtsep, so it may be someone's only copy. Name another OUT, or give "
        "--overwrite."
    )


def check_replaceable(path: Path, overwrite: bool) -> None:
    """Refuse at once an audio output that could not be written, or that would cost a recording."""
    if path != PIPE:
        check_not_input(path)
        check_format(path)
        if not overwrite and holds_something(path) and not is_own_output(path):
            raise refusal_to_replace(path)


def _as_output(metadata: Metadata) -> Metadata:
    kept = {name: text for name, text in metadata.tags.items() if not name.startswith(UNTRUE_AFTERWARDS)}
    return Metadata(kept | {"software": SOFTWARE}, metadata.chunks)


@contextlib.contextmanager
def creating_audio(path: Path, shape: Shape, metadata: Metadata, unrepeatable: bool = False) -> Iterator[Write]:
    """If the sound is `unrepeatable`, an error leaves what was written so far, under another name."""
    with replacing(path) as partial:
        is_worth_keeping = False
        try:
            with encoding(path, partial, shape, _as_output(metadata)) as write:

                def watched(block: Audio) -> None:
                    nonlocal is_worth_keeping
                    write(block)
                    is_worth_keeping = unrepeatable and (is_worth_keeping or bool(block.any()))

                yield watched
        except RtsepError, OSError:
            if is_worth_keeping:
                kept = partial.rename(partial.with_name(partial.name.replace(".partial", ".unfinished")))
                log.warning("What was written until then is in %s.", kept)
            raise


def _to_standard_output(data: bytes) -> None:
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    except OSError as error:
        if error.errno == errno.EINVAL:  # Windows' word for a pipe that was closed
            raise BrokenPipeError from None
        raise


@contextlib.contextmanager
def open_sink(path: Path, source: Source, channels: int, raw: bool = False) -> Iterator[Write]:
    """A function that writes blocks, with the sample format and the tags of `source` where the output allows."""
    if path != PIPE:
        shape = Shape(source.rate_hz, channels, source.subtype, source.frames)
        with creating_audio(path, shape, source.metadata, source.is_pipe) as write:
            yield write
        return
    if sys.stdout.isatty():
        raise InputError("Audio would be written to the terminal. Pipe it to a program, or name a file.")
    check_not_input(sys.stdout.fileno())
    coding = next((name for name, details in pcm.CODINGS.items() if details[2] == source.subtype), "s16le")
    _to_standard_output(b"" if raw else pcm.header(pcm.Format(coding, source.rate_hz, channels)))
    yield lambda block: _to_standard_output(pcm.encode(block, coding))
