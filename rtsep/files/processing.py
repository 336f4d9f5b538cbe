"""Process a file or a pipe from end to end, in constant memory."""

import contextlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rtsep.config import Config
from rtsep.errors import InputError
from rtsep.files.census import Census, Person
from rtsep.files.recorder import replaying
from rtsep.files.sources import PIPE, Source, open_sink
from rtsep.files.tracks import TrackWriter
from rtsep.parsing.storage import replacing
from rtsep.processor import Audio, Processor

OnProgress = Callable[[float], None]


def check_apart(inputs: Iterable[object], outputs: Iterable[Path | None]) -> None:
    """No output may be an input, under any name, or another output."""

    def identity(path: Path) -> object:
        return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()

    named = (Path(item) for item in inputs if isinstance(item, str | Path))
    taken = {identity(path): "an input" for path in named if path != PIPE and path.exists()}
    for path in outputs:
        if path not in (None, PIPE) and path:
            if identity(path) in taken:
                raise InputError(
                    f"{path} is also {taken[identity(path)]}, which it would replace. Choose another name."
                )
            taken[identity(path)] = "another output"


def _watched(
    processor: Processor, blocks: Iterable[Audio], tracks: TrackWriter | None, on_progress: OnProgress
) -> Iterator[Audio]:
    """Pass `blocks` on, and hand the telemetry of each to `tracks` once it has been processed."""
    count = done = 0
    for block in blocks:
        yield block
        done += len(block)
        on_progress(done)
        if tracks:
            count, records = processor.records(count)
            tracks.write(count, records)


def process_source(
    source: Source,
    out: Path,
    config: Config,
    on_progress: OnProgress,
    *,
    tracks: Path | None = None,
    raw: bool = False,
    replay: tuple[Path, Collection[str]] | None = None,
    stages: Sequence[Any] = (),
) -> None:
    """`replay` is a recording's folder, and the settings whose recorded changes are to be passed over."""
    processor = Processor(config, source.rate_hz, source.channels, stages=stages)
    processor.notices.subject = f"{source.name}: "
    processor.notices.introduce()
    blocks = source.blocks(processor.longest_unread_block)
    if replay:
        blocks = replaying(replay[0], processor, blocks, replay[1])
    with contextlib.ExitStack() as stack:
        table = stack.enter_context(stack.enter_context(replacing(tracks)).open("w")) if tracks else None
        writer = TrackWriter(table, processor) if table else None
        write = stack.enter_context(open_sink(out, source, processor.outputs, raw))
        for block in processor.aligned(_watched(processor, blocks, writer, on_progress)):
            write(block)


def take_census(source: Source, config: Config, on_progress: OnProgress) -> list[Person]:
    census = Census(config, source.rate_hz, source.channels)
    return census.take(
        _watched(census.processor, source.blocks(census.processor.longest_unread_block), None, on_progress)
    )
