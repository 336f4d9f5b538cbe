"""Every setting: its name, default, range and meaning, for YAML, the command line and Python alike."""

import dataclasses
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from rtsep.errors import InputError
from rtsep.methods import table
from rtsep.parsing import values
from rtsep.parsing.storage import read_yaml

ARRAY_SETTINGS = (
    "array",
    "channel",
    "playback_channels",
    "array_unit",
    "upright",
    "mirror",
    "rotate_deg",
    "front_to_rear_mm",
)
FITTING_SETTINGS = ("audiogram", "listener", "prescription", "gains")
LONGEST_LIST = 8
WIDTH_DEG, WIDTH_ON_A_HEAD_DEG = 15.0, 35.0
FILE_LATENCY_MS, LIVE_LATENCY_MS = 32.0, 8.0


@dataclass(frozen=True)
class Setting:
    help: str
    kind: Literal[
        "number", "whole", "flag", "choice", "source", "text", "method", "parameters", "numbers", "wholes"
    ] = "number"
    low: float = 0.0
    high: float = 0.0
    choices: tuple[str, ...] = ()
    live: bool = False  # may change while running

    @property
    def limits(self) -> str:
        if self.kind in ("number", "whole", "numbers", "wholes"):
            return f"({self.low:g} to {self.high:g})"
        return f"({', '.join(self.choices)})" if self.choices else ""

    def parse(self, name: str, value: Any) -> Any:
        if self.kind == "number":
            return values.number(name, value, self.low, self.high)
        if self.kind == "whole":
            return values.whole(name, value, self.low, self.high)
        if self.kind in ("numbers", "wholes"):
            parse = values.number if self.kind == "numbers" else values.whole
            items = tuple(dict.fromkeys(parse(name, item, self.low, self.high) for item in values.several(value)))
            if len(items) > LONGEST_LIST:
                raise InputError(f"{name} has {len(items)} values, and the limit is {LONGEST_LIST}.")
            return items
        if self.kind == "flag":
            return values.flag(name, value)
        if self.kind == "choice":
            return values.choice(name, value, self.choices)
        if self.kind == "method":
            return _parse_method(name, value)
        if self.kind == "parameters":
            return {
                str(key): values.number(str(key), each) for key, each in values.mapping(name, value).items()
            } or None
        if self.kind == "text":
            return str(value)
        if name in ("model", "gmm") and not isinstance(value, str | os.PathLike):
            raise InputError(f"{name} is {str(value)[:40]!r}, but must be the name of a file.")
        return os.fspath(value) if isinstance(value, os.PathLike) else value


def _parse_method(name: str, value: Any) -> Any:
    if isinstance(value, str) and table.is_code(value):
        return value.strip()
    if callable(value) or hasattr(value, "estimate"):
        return value
    is_built_in = str(value).strip().lower() in table.BUILT_IN  # then no time goes on looking for installed ones
    return values.choice(name, value, table.BUILT_IN if is_built_in else table.named_methods())


def _setting(default: Any, help: str, **details: Any) -> Any:
    return dataclasses.field(
        default=default, hash=details.get("kind") != "parameters", metadata={"setting": Setting(help, **details)}
    )


@dataclass(frozen=True, init=False)
class Config:
    """What to listen to, and how. It takes each setting in `config.yaml` as a keyword, and has it as an attribute.

    `array` may also be the microphones' positions, (microphones, 3) in metres. A value that cannot be used raises
    `InputError`. A Config never changes: `replace` makes another.

    >>> Config(array="respeaker-usb-v2", azimuth_deg=30, latency_ms=5).method
    'learned'
    """

    array: Any = _setting(
        None,
        "A preset's name or an array file. Unset: each channel is a microphone of unknown position.",
        kind="source",
    )
    azimuth_deg: float | None = _setting(
        None,
        "Roughly where the talker is, counter-clockwise from +x. Unset: keep everyone who speaks.",
        low=-360,
        high=360,
        live=True,
    )
    width_deg: float | None = _setting(
        None, "How far from there the talker may be. Unset: 15, or 35 on a head.", low=2, high=90, live=True
    )
    follow: bool = _setting(False, "With no azimuth, keep only whoever holds the floor.", kind="flag", live=True)
    ignore_deg: tuple[float, ...] = _setting(
        (),
        "Directions whose speech is not wanted, such as a television's.",
        kind="numbers",
        low=-360,
        high=360,
        live=True,
    )
    lock_on: bool = _setting(
        False, "Move the sector with the talker found there, as they walk.", kind="flag", live=True
    )
    yaw_deg: float = _setting(
        0.0, "How far the listener's head has turned, from a tracker.", low=-360, high=360, live=True
    )
    method: Any = _setting(
        "learned",
        "How to separate: one of these, or an installed plug-in.",
        kind="method",
        choices=tuple(table.BUILT_IN),
        live=True,
    )
    parameters: dict[str, float] | None = _setting(
        None, "Values for the parameters that your own method and stages declare.", kind="parameters"
    )
    as_published: bool = _setting(False, "Run the papers' methods just as their equations state them.", kind="flag")
    reconstruct: bool = _setting(False, "Fill in masked cells from a model of clean speech.", kind="flag", live=True)
    profile: str = _setting(
        "listening",
        "recognition masks more gently, for speech recognisers.",
        kind="choice",
        choices=("listening", "recognition"),
        live=True,
    )
    latency_ms: float | None = _setting(
        None, "The most that the algorithm may delay the sound. Unset: 8 when live, else 32.", low=2, high=32
    )
    max_attenuation_db: float = _setting(50.0, "How far the rest is turned down at most.", high=100, live=True)
    smoothing: float = _setting(0.5, "Strength of the smoothed method's cepstral smoothing.", high=1, live=True)
    binaural: bool = _setting(False, "Give left and right outputs that keep the talker's place.", kind="flag")
    awareness_db: float = _setting(
        12.0, "With binaural: how far alarms, calls and the talker's silences are turned down.", high=100, live=True
    )
    volume_db: float = _setting(0.0, "Gain before the limiter.", low=-60, high=30, live=True)
    ceiling_db: float = _setting(-1.0, "The limiter's ceiling, in dB FS.", low=-60)
    audiogram: Any = _setting(
        None, "A standard name (N3, or N3,S2 for left and right), Clarity JSON or CSV.", kind="source", live=True
    )
    listener: str | None = _setting(None, "Whose audiogram, if the file holds several.", kind="text", live=True)
    prescription: str = _setting(
        "nal-r", "Linear, or compressive.", kind="choice", choices=("nal-r", "camfit"), live=True
    )
    gains: Any = _setting(
        None, "In place of a prescription, a CSV of frequency,level_db_spl,left,right.", kind="source", live=True
    )
    link_ears: bool = _setting(True, "Compress both ears by the louder, which keeps level cues.", kind="flag")
    max_gain_db: float = _setting(40.0, "The cap on prescribed gain. Raise it only with care.", high=80)
    input_full_scale_db_spl: float | None = _setting(
        None, "Calibration: the sound level that records at an RMS of 1.", low=60, high=160
    )
    output_full_scale_db_spl: float | None = _setting(
        None, "And the level that an output RMS of 1 plays at.", low=60, high=160
    )
    max_output_db_spl: Any = _setting(
        None, "With calibration, the greatest level: one, left,right, or a CSV by frequency. Unset: 110.", kind="source"
    )
    feedback: str | None = _setting(
        None,
        "guard ends a howl; cancel also prevents it. Unset: cancel if live and fitted, else guard.",
        kind="choice",
        choices=("off", "guard", "cancel"),
    )
    own_voice_db: float = _setting(0.0, "How far the wearer's louder voice is turned down at most.", high=40, live=True)
    channel: int | None = _setting(None, "With no array, the one channel to use.", kind="whole", high=255)
    playback_channels: tuple[int, ...] | None = _setting(
        None,
        "Channels that hold what a loudspeaker plays, to cancel its echo. Unset: the array's own.",
        kind="wholes",
        high=255,
    )
    array_unit: str = _setting("m", "Unit of an array file that names none.", kind="choice", choices=("m", "cm", "mm"))
    upright: bool = _setting(False, "The board stands upright, its y axis up, and faces azimuth 90.", kind="flag")
    mirror: bool = _setting(False, "Negate the array's x: it is seen from its other side.", kind="flag")
    rotate_deg: float = _setting(0.0, "How far the array is turned, counter-clockwise.", low=-360, high=360)
    front_to_rear_mm: float | None = _setting(None, "Microphone spacing of a bte preset's shell.", low=3, high=40)
    model: str | None = _setting(None, "A model from `rtsep train`, in place of the shipped one.", kind="source")
    gmm: str | None = _setting(None, "A model from `rtsep train gmm`, when `model` names another.", kind="source")

    def __init__(self, **settings: Any) -> None:
        values.mapping("setting", settings, SETTINGS)
        for field in dataclasses.fields(self):
            value = settings.get(field.name)
            value = field.default if values.is_unset(value) else SETTINGS[field.name].parse(field.name, value)
            object.__setattr__(self, field.name, value)

    def replace(self, **changes: Any) -> Self:
        """A copy with these settings changed. None gives a setting its default."""
        return type(self)(**vars(self) | changes)

    @property
    def keeps_everyone(self) -> bool:
        return self.azimuth_deg is None and not self.follow

    @property
    def is_fitted(self) -> bool:
        return self.audiogram is not None or self.gains is not None

    @property
    def as_live(self) -> Self:
        """With the defaults that hold when listening."""
        feedback = self.feedback or ("cancel" if self.is_fitted else "guard")
        return self.replace(latency_ms=self.latency_ms or LIVE_LATENCY_MS, feedback=feedback)

    @property
    def files(self) -> list[Path]:
        """Those that the settings name."""
        named = (getattr(self, name) for name, setting in SETTINGS.items() if setting.kind == "source")
        return [Path(value) for value in named if values.names_file(value)]

    def parameter(self, name: str) -> float:
        return (self.parameters or {})[name]

    def live_values(self) -> dict[str, Any]:
        """All that may change while running, parameters included, as JSON would hold it."""
        settings = {name: value for name, value in vars(self).items() if SETTINGS[name].live}
        return settings | {"method": table.name_of(self.method)} | (self.parameters or {})

    def with_array(self, array: Any) -> Self:
        """These settings for an array that is already mounted."""
        return self.replace(**dict.fromkeys(ARRAY_SETTINGS) | {"array": array})

    def to_yaml(self) -> str:
        """Every setting under its explanation, as `load` reads it."""
        lines = []
        for name, setting in SETTINGS.items():
            value = table.name_of(self.method) if setting.kind == "method" else getattr(self, name)
            if setting.kind == "source" and isinstance(value, str) and Path(value).is_file():
                value = str(Path(value).resolve())
            text = json.dumps(
                value, ensure_ascii=False, default=lambda array: getattr(array, "positions", array).tolist()
            )
            lines += [f"# {setting.help} {setting.limits}".rstrip(), f"{name}: {text}", ""]
        return "\n".join(lines)

    @classmethod
    def load(cls, path: str | os.PathLike[str], **overrides: Any) -> Self:
        """Read a YAML file, whose settings `overrides` beat. Files that it names are looked for beside it first.

        A file cannot name code: a method of your own must be among the overrides.
        """
        path = Path(path)
        settings = read_yaml(path)
        for name, value in settings.items():
            names_file = name in SETTINGS and SETTINGS[name].kind == "source" and isinstance(value, str)
            if names_file and len(value) < 250 and (path.parent / value).is_file():
                settings[name] = path.parent / value
        method = str(settings.pop("method", "")) if "method" in overrides else str(settings.get("method", ""))
        if "method" not in overrides and table.is_code(method):
            raise InputError(
                f"{path} names the method {method[:80]!r}, but a file may not run code. "
                "If you trust it, also give it with --method."
            )
        if method and method != table.name_of(overrides.get("method", method)):
            settings.pop("parameters", None)  # they were another method's
        try:
            config = cls(**values.mapping("setting", settings, SETTINGS))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        parameters = (config.parameters or {}) | (overrides.get("parameters") or {})
        return config.replace(**overrides | {"parameters": parameters})


SETTINGS: dict[str, Setting] = {field.name: field.metadata["setting"] for field in dataclasses.fields(Config)}
