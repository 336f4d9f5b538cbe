"""Turn what users type, in a file, on the command line or in Python, into checked values."""

import math
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from rtsep.errors import InputError, unknown

_TRUTHS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def is_unset(value: object) -> bool:
    return value is None or (isinstance(value, str) and value.strip().lower() in ("", "null", "none", "~"))


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    try:
        result = (
            math.nan
            if isinstance(value, bool)
            else float(value.replace("\u2212", "-") if isinstance(value, str) else value)
        )
    except TypeError, ValueError, OverflowError:
        result = math.nan
    if not math.isfinite(result):
        raise InputError(f"{name} is {str(value)[:40]!r}, but must be a number, with no unit and a point for decimals.")
    if not low <= result <= high:
        raise InputError(f"{name} is {result:g}, but must be from {low:g} to {high:g}.")
    return result


def whole(name: str, value: object, low: float, high: float) -> int:
    result = number(name, value, low, high)
    if not result.is_integer():
        raise InputError(f"{name} is {result:g}, but must be a whole number.")
    return int(result)


def flag(name: str, value: object) -> bool:
    try:
        return _TRUTHS[str(value).strip().lower().removesuffix(".0")]
    except KeyError:
        raise InputError(f"{name} is {str(value)[:40]!r}, but must be true or false.") from None


def choice(name: str, value: object, choices: Collection[str]) -> str:
    text = str(value).strip().lower()
    if text not in choices:
        raise unknown(name, value, choices)
    return text


def listed(name: str, value: object) -> list[Any]:
    if not isinstance(value, list):
        raise InputError(f"{name} is {str(value)[:40]!r}, but must be a list, such as [1, 2].")
    return value


def several(value: Any) -> list[Any]:
    """A list, or a lone value as a list of one. "off" is the empty list, which a flag could not otherwise give."""
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else [value]
    return [item for item in items if str(item).strip().lower() != "off"]


def mapping(kind: str, value: object, keys: Collection[str] | None = None) -> dict[str, Any]:
    """`value` as a dict, if it is one and has only known keys, where any are given."""
    if not isinstance(value, Mapping):
        raise InputError(f"Expected `name: value` lines for each {kind}, but found {str(value)[:40]!r}.")
    for key in value:
        if keys is not None and key not in keys:
            raise unknown(kind, key, keys)
    return dict(value)


def names_file(value: object) -> bool:
    """A file's name has a suffix, which no standard name and no number has."""
    return isinstance(value, str | os.PathLike) and Path(value).suffix[1:2].isalpha()
