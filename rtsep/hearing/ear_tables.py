"""Tables with a row for each frequency and a column for each ear: audiograms, gains and greatest levels."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rtsep.arrays.heads import Floats
from rtsep.errors import InputError
from rtsep.parsing import values
from rtsep.parsing.tables import read_table

Columns = dict[str, list[float | None]]  # frequency, left, right and perhaps level_db_spl; None is an empty cell
SIDES = ("left", "right")
LEVEL = "level_db_spl"
_HEADINGS = {"frequency": r"freq|k?hz\b|f\b", "left": r"left|l\b", "right": r"right|r\b", LEVEL: r"level|input"}


def _read_csv(path: Path, with_levels: bool) -> Columns:
    table = read_table(path)
    words = [name.replace("_", " ") for name in table.header]
    found = {
        key: [index for index, name in enumerate(words) if re.search(rf"\b({pattern})", name)]
        for key, pattern in _HEADINGS.items()
    }
    found[LEVEL] = [index for index in found[LEVEL] if with_levels and index not in found["left"] + found["right"]]
    if not table.header and table.width == 3:
        found = {"frequency": [0], "left": [1], "right": [2]}
    indices = {key: each[0] for key, each in found.items() if each}
    is_plain = sum(map(len, found.values())) == len(indices) == len(set(indices.values()))
    lacks_a_side = not indices.keys() >= set(SIDES)
    if not is_plain or "frequency" not in indices or (lacks_a_side and len(indices) < table.width):
        header = ",".join(["frequency", *[LEVEL] * with_levels, *SIDES])
        raise InputError(f"{path}: give one row for each frequency, under the header {header}.")
    columns = {key: table.column(index) for key, index in indices.items()}
    scale = 1000 if table.header and "khz" in table.header[indices["frequency"]] else 1
    columns["frequency"] = [scale * value for value in table.full_column(indices["frequency"])]
    return columns | ({LEVEL: [*table.full_column(indices[LEVEL])]} if LEVEL in indices else {})


def read_columns(source: Any, name: str, with_levels: bool = False) -> Columns:
    """`source` is a CSV file, or the same columns written out in the setting `name`."""
    if isinstance(source, dict):
        known = ["frequency", *SIDES, *[LEVEL] * with_levels]
        columns = {key: values.listed(key, each) for key, each in values.mapping(name, source, known).items()}
    elif values.names_file(source):
        columns = _read_csv(Path(source).expanduser(), with_levels)
    else:
        raise InputError(f"{name} is {str(source)[:40]!r}, but must name a file such as {name}.csv.")
    rows = len(columns.get("frequency", []))
    if any(len(column) != rows for column in columns.values()):
        raise InputError(f"{name} has {rows} frequencies, and another number of values in some column.")
    if all(value is None for side in SIDES for value in columns.get(side, [])):
        raise InputError(f"{name} has no values for either ear.")
    return columns | {side: columns.get(side, [None] * rows) for side in SIDES}


def curve(name: str, frequencies: Any, cells: Any, limits: tuple[float, float]) -> Floats | None:
    """One ear's (2, points) of frequency and value, or None if all its cells are empty."""
    points = sorted(
        (values.number(f"{name}: a frequency in Hz", frequency, 50, 20_000), values.number(name, cell, *limits))
        for frequency, cell in zip(frequencies, cells, strict=True)
        if cell is not None
    )
    if len(points) == 1 or len(dict(points)) < len(points):
        raise InputError(f"{name} needs values at two frequencies or more, each given once.")
    return np.array(points).T if points else None


def value_at(points: Floats, frequency_hz: ArrayLike) -> Floats:
    """Linear over log frequency, with the end values held."""
    return np.interp(np.log(np.asarray(frequency_hz, float)), np.log(points[0]), points[1])
