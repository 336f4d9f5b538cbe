"""Options that several commands share, made from the settings in config.py."""

import functools
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import click

from rtsep.config import SETTINGS, Config
from rtsep.parsing.storage import note_input

Command = Callable[..., Any]

PATH = click.Path(path_type=Path, readable=False, allow_dash=True)
_METAVARS = {
    "number": "NUMBER",
    "whole": "INDEX",
    "choice": "NAME",
    "source": "NAME|FILE",
    "text": "TEXT",
    "method": "NAME|MODULE:FUNCTION",
}

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace files that are not rtsep's own outputs.")
input_device = click.option("--input", "input_device", metavar="DEVICE", help="A part of its name, or its index.")
output_device = click.option("--output", "output_device", metavar="DEVICE", help="Likewise. By default, the system's.")
rate = click.option("--rate", "rate_hz", type=click.IntRange(8000, 192_000), help="The input's sample rate in Hz.")
block = click.option(
    "--block", type=click.IntRange(0, 16384), default=0, help="Frames per callback; by default the device's period."
)


def _pairs(context: click.Context, parameter: click.Parameter, items: tuple[str, ...]) -> dict[str, str] | None:
    if not all("=" in item for item in items):
        raise click.BadParameter("Give NAME=VALUE, such as floor_db=-20.")
    return {name.strip(): value for name, _, value in (item.partition("=") for item in items)} or None


def _one_azimuth(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> str | None:
    if len(set(given)) > 1:
        raise click.BadParameter(
            f"{' and '.join(given)} were given, but there is one sector. Leave it out to keep everyone, less any that "
            "you --ignore, or use --all-talkers for a file each."
        )
    return given[0] if given else None


def _option(name: str) -> Callable[[Command], Command]:
    setting, flag, default = SETTINGS[name], f"--{name.replace('_', '-')}", getattr(Config(), name)
    if setting.kind == "flag":
        return click.option(f"{flag}/--no-{flag[2:]}", name, default=None, help=setting.help)
    if setting.kind == "parameters":
        return click.option(
            "--set", name, multiple=True, metavar="NAME=VALUE", callback=_pairs, help=f"{setting.help} Repeatable."
        )
    if setting.kind in ("numbers", "wholes"):
        flags = dict.fromkeys([flag.removesuffix("-deg").removesuffix("s"), flag])
        metavar = _METAVARS[setting.kind.removesuffix("s")]
        return click.option(*flags, name, multiple=True, metavar=metavar, help=f"{setting.help} Repeatable, or off.")
    shown = "" if default is None else f"[default: {default}]"
    flags = dict.fromkeys([flag.removesuffix("-deg"), flag])
    once: dict[str, Any] = {"multiple": True, "callback": _one_azimuth} if name == "azimuth_deg" else {}
    return click.option(
        *flags, name, metavar=_METAVARS[setting.kind], **once, help=f"{setting.help} {setting.limits} {shown}"
    )


def settings(names: Collection[str] = tuple(SETTINGS)) -> Callable[[Command], Command]:
    """Add --config and a flag for each setting. The command gets `config`, and `overrides` if it asks for them."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_config(config_path: Path | None, **arguments: Any) -> Any:
            overrides = {name: value for name in names if (value := arguments.pop(name)) not in (None, ())}
            config = Config.load(config_path, **overrides) if config_path else Config(**overrides)
            note_input(*config.files)
            if "overrides" in command.__annotations__:
                arguments["overrides"] = (
                    vars(config) if config_path else {name: getattr(config, name) for name in overrides}
                )
            return command(config=config, **arguments)

        decorated: Command = with_config
        for name in reversed(list(names)):
            decorated = _option(name)(decorated)
        return click.option("--config", "config_path", type=PATH, help="A YAML file of settings. Flags beat it.")(
            decorated
        )

    return decorate


def announce(config: Config) -> None:
    """Say what the array cannot resolve."""
    from rtsep.arrays.steering import limits_of
    from rtsep.assembly.build import array_for

    if (array := array_for(config)).located:
        click.echo(limits_of(array), err=True)


stages = click.option(
    "--stage",
    "stages",
    multiple=True,
    metavar="MODULE:FUNCTION",
    help="Your own stage: a function of (rate_hz, bins, hop) that makes it. Repeatable.",
)
