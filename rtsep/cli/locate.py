from pathlib import Path

import click

from rtsep.cli import options
from rtsep.cli.terminal import print_json, print_table, progress
from rtsep.config import ARRAY_SETTINGS, Config


@click.command("locate")
@click.argument("inputs", metavar="IN...", nargs=-1, required=True, type=options.PATH)
@options.as_json
@options.settings((*ARRAY_SETTINGS, "ignore_deg"))
def command(inputs: tuple[Path, ...], as_json: bool, config: Config) -> None:
    """List the talkers in a recording, most active first."""
    from rtsep.files.processing import take_census
    from rtsep.files.sources import open_source

    options.announce(config)
    with open_source(inputs) as source, progress(source.name, source.frames) as advance:
        people = take_census(source, config, advance)
    talkers = [
        {"azimuth_deg": round(person.azimuth_deg, 1), "activity": round(person.activity, 3)} for person in people
    ]
    if as_json:
        print_json({"talkers": talkers})
    elif talkers:
        print_table(
            ["Azimuth", "Speaking"], [(f"{each['azimuth_deg']:.0f}", f"{each['activity']:.0%}") for each in talkers]
        )
    else:
        click.echo("No talker was found. `rtsep check` tells whether the audio fits the array.")
    source.report_damage()
