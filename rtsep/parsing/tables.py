"""Read a small table of numbers as people type it or spreadsheets save it."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

from rtsep.errors import InputError
from rtsep.parsing import values
from rtsep.parsing.storage import read_text

MOST_LINES, MOST_COLUMNS = 5_000, 200

_NUMBER = re.compile(r"[-+\u2212]?(\d+(\.\d*|,\d+)?|[.,]\d+)([eE][-+]?\d+)?")
_COMMENT = r"#(?!N/A|[A-Z/0]+[!?])"  # but not a spreadsheet's error, such as #DIV/0!
_NAME = re.compile(r"(?<![a-z])([xyzlr]|left|right|freq[a-z]*)(?![a-z])")  # of a column that some table has
_UNIT = re.compile(r"[(\[]?(in )?([cm]?m|(centi|milli)?met(re|er)s?|k?hz|db[a-z ]*)?[)\]]?")


class Table(NamedTuple):
    path: Path
    header: list[str]  # in lower case; empty if there is none
    rows: dict[int, list[str]]  # by line number

    @property
    def width(self) -> int:
        return len(next(iter(self.rows.values())))

    def column(self, index: int) -> list[float | None]:
        """The numbers in a column, with None for an empty cell."""
        return [
            values.number(f"{self.path}, line {line}, column {index + 1}", row[index].replace(",", "."))
            if row[index]
            else None
            for line, row in self.rows.items()
        ]

    def full_column(self, index: int) -> list[float]:
        for line, row in self.rows.items():
            if not row[index]:
                raise InputError(f"{self.path}, line {line}: column {index + 1} is empty. Give it a number.")
        return [value or 0.0 for value in self.column(index)]


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = re.sub(r"(?<!\s)\s++(?=[(\[])", "", line.strip())  # keeps "x (mm)" in one cell
    return [cell.strip().lstrip("'") for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _numbers_in(cells: list[str]) -> int:
    return sum(len(cell) < 40 and bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _header(above: list[list[str]], width: int) -> list[str]:
    """Each column's heading: the last row that names columns, joined with any under it, such as a row of units.

    A comment counts only if no plain row does.
    """
    plain = [row for row in above if not re.match(_COMMENT, row[0])]
    comments = [
        row[1:] if row[0] == "#" and len(row) == width + 1 else row for row in above if re.match(_COMMENT, row[0])
    ]
    for rows in (plain, [row for row in comments if len(row) == width]):
        headings = [[cell.lower().lstrip("# ") for cell in row] for row in rows if sum(map(bool, row)) > 1]
        naming = [index for index, row in enumerate(headings) if sum(bool(_NAME.search(cell)) for cell in row) > 1]
        if headings:
            named, *under = headings[naming[-1] if naming else -1 :]
            units = [row for row in under if len(row) == len(named) and all(map(_UNIT.fullmatch, row))]
            return [" ".join(cells).strip() for cells in zip(named, *units, strict=True)]
    return []


def read_table(path: Path) -> Table:
    """Titles, `#` comments and empty rows and columns are passed over."""
    lines = {number: line for number, line in enumerate(read_text(path).splitlines(), 1) if line.strip(' \t,;|"')}
    if len(lines) > MOST_LINES:
        raise InputError(f"{path} has {len(lines):,} lines, and the limit is {MOST_LINES:,}. Is it the right file?")
    lines = {number: re.split(rf"\s{_COMMENT}", line)[0] for number, line in lines.items()}
    try:
        # A comma comes last, because beside any other separator it is a decimal mark.
        split = ({n: _cells(line, mark) for n, line in lines.items() if line.strip()} for mark in ";\t| ,")
        rows = max(split, key=lambda rows: sum(count for count in map(_numbers_in, rows.values()) if count > 1))
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}.") from None
    data = {n: row for n, row in rows.items() if not re.match(_COMMENT, row[0])}
    first = next(
        (n for n, row in data.items() if _numbers_in(row) > 1 and _numbers_in(row) * 2 >= sum(map(bool, row))), None
    )
    if first is None:
        raise InputError(f"{path} holds no rows of numbers.")
    above = [row for n, row in rows.items() if n < first]
    if any(re.match(r"[-+.]*\d[.\d]*$", cell) for row in above[-1:] for cell in row[:1]):
        raise InputError(f"{path}: the line before line {first} starts like a row of numbers, but is not one.")
    data = {n: row for n, row in data.items() if n >= first}
    width = max(map(len, data.values()))
    kept = sorted({index for row in data.values() for index, cell in enumerate(row) if cell})
    if len(kept) > MOST_COLUMNS:
        raise InputError(f"{path} has {len(kept):,} columns, and the limit is {MOST_COLUMNS}. Is it the right file?")
    header = _header(above, width)
    if header and len(header) < kept[-1] + 1:
        raise InputError(
            f"{path}: line {first} has more cells than the header. With decimal commas, separate cells by semicolons."
        )
    names = [header[index] for index in kept] if header else []
    return Table(
        path, names, {n: [row[index] if index < len(row) else "" for index in kept] for n, row in data.items()}
    )
