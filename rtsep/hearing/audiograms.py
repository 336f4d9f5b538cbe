"""Hearing thresholds for each ear: a standard name, a Clarity listeners file, or a CSV."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rtsep.arrays.heads import Floats
from rtsep.errors import InputError, unknown
from rtsep.parsing import values
from rtsep.parsing.storage import read_text
from rtsep.parsing.tables import read_table

# Bisgaard, Vlaming and Dahlquist (2010), in dB HL.
_STANDARD_HZ = (250, 375, 500, 750, 1000, 1500, 2000, 3000, 4000, 6000)
STANDARD = {
    "N1": (10, 10, 10, 10, 10, 10, 15, 20, 30, 40),
    "N2": (20, 20, 20, 22.5, 25, 30, 35, 40, 45, 50),
    "N3": (35, 35, 35, 35, 40, 45, 50, 55, 60, 65),
    "N4": (55, 55, 55, 55, 55, 60, 65, 70, 75, 80),
    "N5": (65, 67.5, 70, 72.5, 75, 80, 80, 80, 80, 80),
    "N6": (75, 77.5, 80, 82.5, 85, 90, 90, 95, 100, 100),
    "N7": (90, 92.5, 95, 100, 105, 105, 105, 105, 105, 105),
    "S1": (10, 10, 10, 10, 10, 10, 15, 30, 55, 70),
    "S2": (20, 20, 20, 22.5, 25, 35, 55, 75, 95, 95),
    "S3": (30, 30, 35, 47.5, 60, 70, 75, 80, 80, 85),
}


class Audiogram(NamedTuple):
    frequency_hz: Floats
    loss_db: Floats

    def at(self, frequency_hz: ArrayLike) -> Floats:
        """Linear over log frequency, with the end values held."""
        return np.interp(np.log(np.asarray(frequency_hz, float)), np.log(self.frequency_hz), self.loss_db)


def _ear(name: str, frequencies: Any, losses: Any) -> Audiogram:
    if len(values.listed(name, frequencies)) != len(values.listed(name, losses)):
        raise InputError(f"{name} has {len(losses)} thresholds for {len(frequencies)} frequencies.")
    points = sorted(
        (
            values.number(f"{name}: a frequency in Hz", frequency, 50, 20_000),
            values.number(f"{name}: a threshold in dB HL", loss, -20, 130),
        )
        for frequency, loss in zip(frequencies, losses, strict=True)
        if loss is not None
    )
    if len(points) < 2 or len(dict(points)) < len(points):
        raise InputError(f"{name} needs thresholds at two frequencies or more, each given once.")
    return Audiogram(*np.array(points).T)


def _read_json(path: Path, listener: str | None) -> tuple[Audiogram, Audiogram]:
    try:
        file = json.loads(read_text(path))
        listeners = {"": file} if "audiogram_cfs" in file else dict(file)
        if listener is None and len(listeners) != 1:
            raise InputError(
                f"{path} holds {len(listeners)} listeners. "
                f"Choose one with --listener, such as {next(iter(listeners), '')}."
            )
        if listener is not None and listener not in listeners:
            raise unknown(f"listener in {path.name}", listener, list(listeners)[:200])
        entry = listeners[next(iter(listeners)) if listener is None else listener]
        left, right = (
            _ear(f"{path}, audiogram_levels_{side}", entry["audiogram_cfs"], entry[f"audiogram_levels_{side}"])
            for side in "lr"
        )
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"{path} is not a Clarity listeners file: {f'it has no {error}' if isinstance(error, KeyError) else error}."
        ) from None
    return left, right


def _read_csv(path: Path) -> tuple[Audiogram, Audiogram]:
    table = read_table(path)
    patterns = {"frequency": r"freq|k?hz\b|f\b", "left": r"left|l\b", "right": r"right|r\b"}
    words = [name.replace("_", " ") for name in table.header]
    found = {
        key: [index for index, name in enumerate(words) if re.search(rf"\b({pattern})", name)]
        for key, pattern in patterns.items()
    }
    if not table.header and table.width == 3:
        found = {key: [index] for index, key in enumerate(patterns)}
    if any(len(indices) != 1 for indices in found.values()) or len({indices[0] for indices in found.values()}) < 3:
        raise InputError(f"{path}: give one row for each frequency, right under the header frequency,left,right.")
    (frequency,), (left,), (right,) = found.values()
    scale = 1000 if table.header and "khz" in table.header[frequency] else 1
    frequencies = [scale * value for value in table.full_column(frequency)]
    return _ear(f"{path}, left", frequencies, table.column(left)), _ear(
        f"{path}, right", frequencies, table.column(right)
    )


def load_audiograms(source: object, listener: str | None = None) -> tuple[Audiogram, Audiogram]:
    """Left and right. `source` is a file, a standard name, or two names with a comma between."""
    path = Path(str(source)).expanduser()
    if path.suffix:
        return _read_json(path, listener) if path.suffix.lower() == ".json" else _read_csv(path)
    names = [
        str(name).strip().upper() for name in (source if isinstance(source, list | tuple) else str(source).split(","))
    ]
    if len(names) not in (1, 2) or not STANDARD.keys() >= set(names):
        raise InputError(
            f"Unknown audiogram {str(source)[:40]!r}. "
            f"Give a file, one of {', '.join(STANDARD)}, or left,right such as N3,S2."
        )
    left, right = (
        Audiogram(np.array(_STANDARD_HZ, float), np.array(STANDARD[name], float)) for name in (names[0], names[-1])
    )
    return left, right
