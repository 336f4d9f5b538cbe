"""Process a file or a pipe from end to end, in constant memory."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rtsep.assembly.notices import hint_for
from rtsep.config import Config
from rtsep.errors import InputError
from rtsep.files.census import Census, Person
from rtsep.files.replay import Replay, replaying
from rtsep.files.sinks import open_sink
from rtsep.files.source import Source
from rtsep.files.tracks import TrackWriter
from rtsep.parsing.storage import replacing
from rtsep.processor import Audio, Processor

OnProgress = Callable[[float], None]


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


def _with_sound(processor: Processor, name: str, blocks: Iterable[Audio]) -> Iterator[Audio]:
    """Pass `blocks` on. At their end it is an error if there were none, or if only unused channels had sound."""
    frames, sounding, microphones = 0, np.zeros(processor.channels, bool), list(processor.layout.array.channels)
    has_heard = False
    for block in blocks:
        frames += len(block)
        if not has_heard:
            sounding |= block.any(0)
            has_heard = bool(sounding[microphones].any())
        yield block
    if not frames:
        raise InputError(f"{name} holds no audio, so nothing was written.")
    if sounding.any() and not has_heard:
        raise InputError(
            f"{name}: the microphones' channels {microphones} are all silent, but {np.flatnonzero(sounding).tolist()} "
            f"carry sound. {hint_for(processor.layout.array)}"
        )


def process_source(
    source: Source,
    out: Path,
    config: Config,
    on_progress: OnProgress,
    *,
    tracks: Path | None = None,
    raw: bool = False,
    replay: Replay | None = None,
    stages: Sequence[Any] = (),
) -> None:
    processor = Processor(config, source.rate_hz, source.channels, stages=stages)
    processor.notices.subject = f"{source.name}: "
    processor.notices.introduce()
    blocks = _with_sound(processor, source.name, source.blocks(processor.longest_unread_block))
    if replay:
        blocks = replaying(replay, processor, blocks)
    with contextlib.ExitStack() as stack:
        table = stack.enter_context(stack.enter_context(replacing(tracks)).open("w")) if tracks else None
        writer = TrackWriter(table, processor) if table else None
        write = stack.enter_context(open_sink(out, source, processor.outputs, raw))
        for block in processor.aligned(_watched(processor, blocks, writer, on_progress)):
            write(block)
    source.report_damage()


def take_census(source: Source, config: Config, on_progress: OnProgress) -> list[Person]:
    census = Census(config, source.rate_hz, source.channels)
    blocks = _with_sound(census.processor, source.name, source.blocks(census.processor.longest_unread_block))
    return census.take(_watched(census.processor, blocks, None, on_progress))
