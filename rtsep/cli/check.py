import dataclasses
from pathlib import Path

import click

from rtsep.cli import options
from rtsep.cli.terminal import print_json, print_table
from rtsep.config import ARRAY_SETTINGS, Config


@click.command("check")
@click.argument("inputs", metavar="[IN]...", nargs=-1, type=options.PATH)
@options.input_device
@options.rate
@click.option(
    "--seconds", type=click.FloatRange(1, 30), default=5, show_default=True, help="To listen for, with no IN."
)
@options.as_json
@options.settings(ARRAY_SETTINGS)
def command(
    inputs: tuple[Path, ...],
    input_device: str | None,
    rate_hz: int | None,
    seconds: float,
    as_json: bool,
    config: Config,
) -> int:
    """Diagnose channels and geometry, live or in a file. The status is 1 if there is a problem."""
    from rtsep.arrays.steering import limits_of
    from rtsep.assembly.build import array_for
    from rtsep.lab import check
    from rtsep.lab.take import opening_of, take_of
    from rtsep.live import capture
    from rtsep.live.portaudio import silence_advice
    from rtsep.live.stream import listen_for

    if inputs:
        take = opening_of(inputs)
        array = None if config.array is None and config.channel is None else array_for(config, take.audio.shape[1])
    else:
        with capture.open_microphones(config, input_device, rate_hz) as (connection, array):
            click.echo(f"Speak towards {connection.input.title} for {seconds:g} s.", err=True)
            take = take_of(listen_for(connection, seconds)[0], connection.rate_hz)
        if not take.audio.any():
            click.echo(f"Every channel is silent.{silence_advice()}", err=True)
    diagnosis = check.diagnose(take, array)
    if as_json:
        print_json({"ok": not diagnosis.findings} | dataclasses.asdict(diagnosis))
        return int(bool(diagnosis.findings))
    if array and array.mics > 1:
        click.echo(f"{limits_of(array)}\n\n{check.picture(array)}\n")
    states = {finding.channel: finding.kind for finding in diagnosis.findings}
    rows = [
        (
            channel,
            f"{level_db:.0f}" if level_db > check.SILENT_DB else "silent",
            states.get(channel, "ok" if not array or channel in array.channels else "not used"),
        )
        for channel, level_db in enumerate(diagnosis.levels_db)
    ]
    print_table(["Channel", "dB FS", "State"], rows)
    why = "nobody spoke clearly enough" if array else "no --array was given"
    geometry = (
        f"The geometry was not judged: {why}."
        if diagnosis.geometry_fit is None
        else f"The audio fits the geometry {min(diagnosis.geometry_fit, 1):.0%}."
    )
    click.echo(
        "\n" + ("\n".join(finding.message for finding in diagnosis.findings) or f"No problem was found. {geometry}")
    )
    return int(bool(diagnosis.findings))
