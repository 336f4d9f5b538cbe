"""The YAML file that `rtsep simulate` reads, checked and with its defaults filled in."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rtsep.arrays.array_files import presets
from rtsep.errors import InputError
from rtsep.lab.acoustics import FADE_S, Stay
from rtsep.lab.rooms import Place, Shoebox
from rtsep.parsing import values
from rtsep.parsing.storage import read_yaml

NOISES = ("babble", "white", "pink")
MOST_INTERFERERS, MOST_STAYS = 16, 200

_NUMBERS = {  # default, least, most
    "seconds": (10, 1, 600), "sir_db": (0, -60, 100), "snr_db": (20, -60, 200),
    "gain_error_db": (0, 0, 20), "position_error_mm": (0, 0, 50),
}  # fmt: skip
_PLACE = {"azimuth_deg": (None, -720, 720), "distance_m": (1, 0.1, 50), "elevation_deg": (0, -90, 90)}


@dataclass(frozen=True)
class Voice:
    speech: Path | None  # a file or a folder; None is one of the shipped synthetic voices
    stays: list[Stay]


@dataclass(frozen=True)
class Recipe:
    name: str
    array: Any  # None takes the array of measured responses
    room: Shoebox | Path
    target: Voice
    interferers: list[Voice]
    fast: bool = True
    noise: str | Path = "pink"
    azimuth_deg: float | None = None
    seed: int = 0
    rate_hz: int = 16_000
    seconds: float = 10.0
    sir_db: float = 0.0
    snr_db: float = 20.0
    gain_error_db: float = 0.0
    position_error_mm: float = 0.0


def _numbers(given: dict[str, Any], limits: dict[str, Any]) -> dict[str, float]:
    return {
        name: values.number(name, given.get(name, "missing" if default is None else default), *span)
        for name, (default, *span) in limits.items()
    }


def _voice(given: Any, folder: Path, seconds: float) -> Voice:
    timing = ("start_s", "end_s", "to_azimuth_deg")
    talker = values.mapping("talker key", given, ("speech", "stays", *_PLACE, *timing))
    stays = []
    for item in values.listed("stays", talker.get("stays", [{}])):
        stay = talker | values.mapping("key of a stay", item, (*_PLACE, *timing))
        start_s = values.number("start_s", stay.get("start_s", 0), 0, seconds - 4 * FADE_S)
        end_s = values.number("end_s", stay.get("end_s", seconds), start_s + 4 * FADE_S, seconds)
        to_deg = (
            values.number("to_azimuth_deg", stay["to_azimuth_deg"], -720, 720) if "to_azimuth_deg" in stay else None
        )
        stays.append(Stay(start_s, end_s, Place(**_numbers(stay, _PLACE)), to_deg))
    if not 0 < len(stays) <= MOST_STAYS:
        raise InputError(f"A talker has {len(stays)} stays, but needs from 1 to {MOST_STAYS}.")
    return Voice(folder / str(talker["speech"]) if "speech" in talker else None, stays)


def _triple(name: str, given: Any, low: float, high: float) -> np.ndarray:
    if len(values.listed(name, given)) != 3:
        raise InputError(f"{name} has {len(given)} numbers, but needs three: x, y and z.")
    return np.array([values.number(name, value, low, high) for value in given])


def _room(room: dict[str, Any], folder: Path) -> Shoebox | Path:
    if "responses" in room:
        return folder / str(values.mapping("key beside responses", room, ["responses"])["responses"])
    size_m = _triple("size_m", room.get("size_m", [6, 5, 3]), 1.5, 100)
    centre_m = _triple("array_at_m", room.get("array_at_m", [0.46 * size_m[0], 0.41 * size_m[1], 1.2]), 0, 100)
    box = Shoebox(size_m, values.number("t60_s", room.get("t60_s", 0.4), 0, 3), centre_m)
    if not box.holds(centre_m):
        raise InputError(f"array_at_m is {centre_m.tolist()}, which is outside the room or against a wall.")
    return box


def read_recipe(path: Path) -> Recipe:
    """Files that it names are relative to its own folder."""
    folder, file = path.parent, read_yaml(path)
    try:
        keys = ("array", "room", "target", "interferers", "noise", "azimuth_deg", "seed", "rate_hz", *_NUMBERS)
        given = {key: value for key, value in values.mapping("key", file, keys).items() if not values.is_unset(value)}
        numbers, array, noise = _numbers(given, _NUMBERS), given.get("array"), str(given.get("noise", "pink"))
        room = values.mapping("room key", given.get("room", {}), ("size_m", "t60_s", "array_at_m", "fast", "responses"))
        others = values.listed("interferers", given.get("interferers", []))
        if "target" not in given or len(others) > MOST_INTERFERERS:
            raise InputError(
                f"A scene needs a target, such as `target: {{azimuth_deg: 30}}`, "
                f"and at most {MOST_INTERFERERS} interferers."
            )
        return Recipe(
            name=path.stem,
            array=folder / array
            if isinstance(array, str) and array.lower() not in presets() and Path(array).suffix
            else array,
            room=_room(room, folder),
            target=_voice(given["target"], folder, numbers["seconds"]),
            interferers=[_voice(other, folder, numbers["seconds"]) for other in others],
            fast=values.flag("fast", room.get("fast", False)),
            noise=noise.lower() if noise.lower() in NOISES else folder / noise,
            azimuth_deg=values.number("azimuth_deg", given["azimuth_deg"], -360, 360)
            if "azimuth_deg" in given
            else None,
            seed=values.whole("seed", given.get("seed", 0), 0, 2**32),
            rate_hz=values.whole("rate_hz", given.get("rate_hz", 16_000), 8000, 96_000),
            **numbers,
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
