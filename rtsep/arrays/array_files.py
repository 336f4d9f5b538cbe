"""Presets, and array files: rtsep's own YAML, CSV, ODAS, Acoular and SOFA."""

import logging
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import libconf
import numpy as np
import yaml

from rtsep.arrays.geometry import MOST_CHANNELS, MicArray
from rtsep.arrays.heads import Sphere
from rtsep.errors import InputError, unknown
from rtsep.parsing import values
from rtsep.parsing.storage import read_text, read_yaml, replacing
from rtsep.parsing.tables import read_table

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001}
LIKELY_APERTURE_M = (0.005, 1.0)
NOTES = ("title", "source", "conflict", "hint")
_KEYS = (
    "positions", "unit", "channels", "capture_channels", "gains", "rate_hz", "device_names", "sphere_radius_m",
    "rotating_slots", "playback_channels", *NOTES,
)  # fmt: skip
LARGEST_ODAS_BYTES = 100_000  # libconf reads slowly

log = logging.getLogger(__name__)


def presets() -> dict[str, Path]:
    """A wheel carries the presets inside the package; a checkout has them beside it."""
    package = Path(__file__).parents[1]
    folder = package / "_devices" if (package / "_devices").is_dir() else package.parent / "devices"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def _position(name: str, row: Any) -> list[float]:
    if isinstance(row, dict):
        row = [values.mapping("coordinate", row, "xyz").get(axis, 0 if axis == "z" else None) for axis in "xyz"]
    return [values.number(name, value) for value in values.listed(name, row)]


def _read_own(path: Path, unit: str) -> MicArray:
    file = read_yaml(path)
    try:
        file = {key: value for key, value in values.mapping("key", file, _KEYS).items() if not values.is_unset(value)}
        scale = METRES_PER_UNIT[values.choice("unit", file.get("unit", unit), METRES_PER_UNIT)]
        rows = values.listed("positions", file.get("positions", "missing"))
        positions = [[scale * value for value in _position(f"position {m}", row)] for m, row in enumerate(rows)]
        radius_m = values.number("sphere_radius_m", file.get("sphere_radius_m", 0), 0, 0.5)
        details: dict[str, Any] = {
            "channels": [
                values.whole("a channel", item, 0, MOST_CHANNELS)
                for item in values.listed("channels", file.get("channels", []))
            ],
            "playback_channels": [
                values.whole("a playback channel", item, 0, MOST_CHANNELS)
                for item in values.listed("playback_channels", file.get("playback_channels", []))
            ],
            "capture_channels": values.whole("capture_channels", file.get("capture_channels", 0), 0, MOST_CHANNELS),
            "trims": [
                values.number("a gain", item, -100, 100) for item in values.listed("gains", file.get("gains", []))
            ],
            "rate_hz": values.whole("rate_hz", file.get("rate_hz", 0), 0, 192_000) or None,
            "device_names": tuple(map(str, values.listed("device_names", file.get("device_names", [])))),
            "rotating_slots": values.flag("rotating_slots", file.get("rotating_slots", False)),
            "notes": {key: str(file[key]) for key in NOTES if key in file},
        }
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    name = path.stem if path in presets().values() else path.name
    return MicArray(name, positions, head=Sphere(radius_m) if radius_m else None, **details)  # type: ignore[arg-type]


def write_array(path: Path, array: MicArray) -> None:
    """Measured responses are not written: such an array keeps its SOFA file."""
    content = array.notes | {
        "device_names": list(array.device_names),
        "rate_hz": array.rate_hz,
        "capture_channels": array.capture_channels,
        "rotating_slots": array.rotating_slots,
        "sphere_radius_m": array.head.radius_m if isinstance(array.head, Sphere) else None,
        "channels": list(array.channels),
        "playback_channels": list(array.playback_channels),
        "gains": [float(trim) for trim in array.trims],
        "positions": array.positions.tolist(),
    }
    text = yaml.safe_dump(
        {key: value for key, value in content.items() if value}, sort_keys=False, default_flow_style=None
    )
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def _read_csv(path: Path, unit: str) -> MicArray:
    table = read_table(path)
    axes: dict[str, list[float]] = {}
    channels: list[int] = []
    for index, name in enumerate(table.header):
        if match := re.fullmatch(r"(?:pos(?:ition)?[ _]?)?([xyz])(?:[ _/(\[]+(?:in )?(\w+)[)\]]?)?", name):
            named = re.sub(r"met(re|er)s?", "m", (match[2] or unit).replace("milli", "m").replace("centi", "c"))
            scale = METRES_PER_UNIT[values.choice(f"unit in {path.name}", named, METRES_PER_UNIT)]
            if match[1] in axes:
                raise InputError(f"{path} has two columns named {match[1]}.")
            axes[match[1]] = [scale * value for value in table.full_column(index)]
        elif name in ("channel", "ch"):
            channels = [
                values.whole(f"{path}: a channel", value, 0, MOST_CHANNELS) for value in table.full_column(index)
            ]
    if not table.header and table.width <= 3:
        columns = [table.full_column(index) for index in range(table.width)]
        axes = {
            axis: [METRES_PER_UNIT[unit] * value for value in column]
            for axis, column in zip("xyz", columns, strict=False)
        }
    if not {"x", "y"} <= axes.keys():
        advice = "It looks transposed. " if not table.header and len(table.rows) <= 3 else ""
        raise InputError(f"{path}: {advice}Give one row for each microphone, right under the header x,y,z.")
    return MicArray(path.name, np.array([axes[axis] for axis in "xyz" if axis in axes]).T, tuple(channels))


def _read_odas(path: Path, unit: str) -> MicArray:
    text = read_text(path, LARGEST_ODAS_BYTES)
    if re.search(r"^\s*@include", text, re.MULTILINE):
        raise InputError(f"{path}: @include is not followed. Paste the other file in.")
    try:
        file = libconf.loads(text)
        mics, slots = file["general"]["mics"], file["mapping"]["map"]
        if len(mics) != len(slots):
            raise ValueError(f"mapping.map has {len(slots)} entries for {len(mics)} microphones")
        used = [(int(slot) - 1, list(mic["mu"])) for slot, mic in zip(slots, mics, strict=True) if slot]
        raw = file.get("raw", {})
        capture_channels, rate_hz = int(raw.get("nChannels", 0)), int(raw.get("fS", 0)) or None
        positions = np.array([position for _, position in used], float) * METRES_PER_UNIT[unit]
    except (
        libconf.ConfigParseError,
        RecursionError,
        KeyError,
        TypeError,
        ValueError,
        AttributeError,
        OverflowError,
    ) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise InputError(f"{path} is not an ODAS configuration with general.mics and mapping.map: {cause}.") from None
    return MicArray(path.name, positions, tuple(slot for slot, _ in used), capture_channels, rate_hz=rate_hz)


def _read_acoular(path: Path, unit: str) -> MicArray:
    try:
        root = ElementTree.fromstring(read_text(path).strip())
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not well-formed XML: {error}.") from None
    if root.tag.lower() != "micarray":
        raise InputError(f"{path} holds <{root.tag[:40]}>, not an Acoular <MicArray> of positions.")
    rows = [{key.lower(): text for key, text in mic.items()} for mic in root.iter() if mic.tag.lower() == "pos"]
    positions = [
        [
            values.number(f"{path}: {axis} of microphone {m}", row.get(axis, "missing").replace(",", "."))
            for axis in "xyz"
        ]
        for m, row in enumerate(rows)
    ]
    return MicArray(path.name, np.array(positions) * METRES_PER_UNIT[unit])


def _read_sofa(path: Path, unit: str) -> MicArray:
    from rtsep.arrays.sofa import read_sofa  # h5py is slow to import

    return read_sofa(path)


_READERS: dict[str, Callable[[Path, str], MicArray]] = {
    ".yaml": _read_own, ".yml": _read_own, ".csv": _read_csv, ".tsv": _read_csv, ".txt": _read_csv,
    ".cfg": _read_odas, ".xml": _read_acoular, ".sofa": _read_sofa,
}  # fmt: skip


def load_array(source: Any, unit: str = "m") -> MicArray:
    """`source` is a preset's name, a file, or positions in metres. `unit` is for a file that names none."""
    if isinstance(source, MicArray):
        return source
    if not isinstance(source, str | os.PathLike):
        return MicArray("array", source)
    path = Path(source).expanduser()
    if str(source).lower() in presets():
        return _read_own(presets()[str(source).lower()], "m")
    if not path.suffix:
        raise unknown("array preset", source, presets())
    if path.suffix.lower() not in _READERS:
        raise InputError(
            f"Cannot tell what kind of array file {path} is. Its name should end in {', '.join(_READERS)}."
        )
    array = _READERS[path.suffix.lower()](path, unit)
    if array.mics > 1 and not LIKELY_APERTURE_M[0] <= array.aperture_m <= LIKELY_APERTURE_M[1]:
        log.warning(
            "%s is %.3g m across. Is that right? If its positions are in another unit, set array_unit.",
            array.name,
            array.aperture_m,
        )
    return array
