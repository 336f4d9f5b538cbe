"""Many files in one call, where one bad file does not stop the rest."""

import concurrent.futures
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rtsep.config import Config
from rtsep.errors import RtsepError
from rtsep.files.encoding import is_writable_format
from rtsep.files.headroom import Input
from rtsep.files.processing import process_source
from rtsep.files.sinks import check_replaceable
from rtsep.parsing.storage import check_writable


def _process(path: Path, out: Path, config: Config, stages: Sequence[Any], overwrite: bool) -> str | None:
    try:
        check_replaceable(out, overwrite)
        with Input([path], config).open() as source:
            process_source(source, out, config, lambda done: None, stages=stages)
    except (RtsepError, OSError) as error:
        return str(error) if path.stem in str(error) else f"{path}: {error}"
    return None


def process_each(
    paths: Sequence[Path], folder: Path, config: Config, jobs: int, stages: Sequence[Any], overwrite: bool
) -> Iterator[str | None]:
    """For each file in turn, what went wrong, or None. Outputs take their inputs' names, as WAV if need be."""
    outputs = [folder / (path if is_writable_format(path) else path.with_suffix(".wav")).name for path in paths]
    folder.mkdir(parents=True, exist_ok=True)
    check_writable(*outputs)
    pool = concurrent.futures.ThreadPoolExecutor(jobs)  # the kernels and the codecs release the interpreter
    try:
        yield from pool.map(lambda path, out: _process(path, out, config, stages, overwrite), paths, outputs)
    finally:
        pool.shutdown(cancel_futures=True)
