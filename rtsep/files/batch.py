"""Many files in one call, where one bad file does not stop the rest."""

import concurrent.futures
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rtsep.config import Config
from rtsep.errors import RtsepError
from rtsep.files.processing import check_apart, process_source
from rtsep.files.sources import open_source


def _process(path: Path, out: Path, config: Config, stages: Sequence[Any]) -> str | None:
    try:
        with open_source([path]) as source:
            process_source(source, out, config, lambda done: None, stages=stages)
    except (RtsepError, OSError) as error:
        return str(error) if path.name in str(error) else f"{path}: {error}"
    return None


def process_each(
    paths: Sequence[Path], folder: Path, config: Config, jobs: int, stages: Sequence[Any]
) -> Iterator[str | None]:
    """For each file in turn, what went wrong, or None. Outputs take their inputs' names."""
    outputs = [folder / path.name for path in paths]
    check_apart(paths, outputs)
    folder.mkdir(parents=True, exist_ok=True)
    pool = concurrent.futures.ThreadPoolExecutor(jobs)  # the kernels and libsndfile both release the interpreter
    try:
        yield from pool.map(lambda path, out: _process(path, out, config, stages), paths, outputs)
    finally:
        pool.shutdown(cancel_futures=True)
