"""Hearing thresholds for each ear: a standard name, a Clarity listeners file, or a CSV."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rtsep.arrays.heads import Floats
from rtsep.errors import InputError, unknown
from rtsep.hearing.ear_tables import SIDES, Columns, curve, read_columns, value_at
from rtsep.parsing.storage import read_text
from rtsep.parsing.values import names_file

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


NONE = "NONE"  # in place of a name, for an ear that is not fitted


class Audiogram(NamedTuple):
    frequency_hz: Floats
    loss_db: Floats

    def at(self, frequency_hz: ArrayLike) -> Floats:
        return value_at(np.array(self), frequency_hz)


def _read_json(path: Path, listener: str | None) -> dict[str, Any]:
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
        return {"frequency": entry["audiogram_cfs"]} | {side: entry[f"audiogram_levels_{side[0]}"] for side in SIDES}
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"{path} is not a Clarity listeners file: {f'it has no {error}' if isinstance(error, KeyError) else error}."
        ) from None


def _standard(source: object) -> dict[str, Any]:
    given = source if isinstance(source, list | tuple) else str(source).split(",")
    names = [str(name).strip().upper() for name in given]
    if len(names) not in (1, 2) or not {*STANDARD, NONE} >= set(names):
        raise InputError(
            f"Unknown audiogram {str(source)[:40]!r}. "
            f"Give a file, one of {', '.join(STANDARD)}, or left,right such as N3,S2 or N3,none."
        )
    ears = zip(SIDES, (names[0], names[-1]), strict=True)
    return {"frequency": list(_STANDARD_HZ)} | {side: list(STANDARD[name]) for side, name in ears if name != NONE}


def audiogram_columns(source: object, listener: str | None = None) -> Columns:
    """`source` is a file, columns written out, a standard name, or two names with a comma between."""
    if isinstance(source, dict):
        return read_columns(source, "audiogram")
    if not names_file(source):
        return read_columns(_standard(source), "audiogram")
    path = Path(str(source)).expanduser()
    return read_columns(_read_json(path, listener) if path.suffix.lower() == ".json" else path, str(path))


def load_audiograms(source: object, listener: str | None = None) -> list[Audiogram | None]:
    """Left and right, with None for an ear that has no thresholds."""
    columns, name = audiogram_columns(source, listener), source if names_file(source) else "audiogram"
    ears = [curve(f"{name}, {side} (dB HL)", columns["frequency"], columns[side], (-20, 130)) for side in SIDES]
    return [None if ear is None else Audiogram(*ear) for ear in ears]
