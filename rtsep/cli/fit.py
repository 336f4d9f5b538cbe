from pathlib import Path

import click

from rtsep.cli import options
from rtsep.cli.terminal import print_json, print_table
from rtsep.config import FITTING_SETTINGS, Config

NOT_MEDICAL = "rtsep is a research tool, not a medical device. Start at a low volume."


def print_gains(config: Config, err: bool = False) -> None:
    from rtsep.hearing.fitting import gain_table, is_calibrated
    from rtsep.hearing.prescriptions import CENTRES_HZ

    rows = [(label, *(f"{gain_db:z.0f}" for gain_db in gains_db)) for label, gains_db in gain_table(config).items()]
    print_table(
        [f"{config.prescription if config.gains is None else 'given'} gain, dB", *(f"{hz:g}" for hz in CENTRES_HZ)],
        rows,
        err,
    )
    click.echo(
        ("" if is_calibrated(config) else "Not calibrated: gains are digital, and the level at the ear is unknown. ")
        + NOT_MEDICAL,
        err=True,
    )


@click.command("fit")
@click.option("--plot", type=options.PATH, help="Also draw the gains in this picture file.")
@options.as_json
@options.settings([*FITTING_SETTINGS, "max_gain_db", "input_full_scale_db_spl", "output_full_scale_db_spl"])
def command(plot: Path | None, as_json: bool, config: Config) -> None:
    """Show the gains prescribed for an audiogram."""
    from rtsep.hearing.fitting import gain_table
    from rtsep.hearing.prescriptions import CENTRES_HZ

    if not config.is_fitted:
        raise click.UsageError("Give an --audiogram, such as N3, or a table of --gains.")
    if plot:
        from rtsep.lab import plots

        plots.save(plots.gains(CENTRES_HZ, gain_table(config)), plot)
    if as_json:
        print_json(
            {
                "frequency_hz": CENTRES_HZ.tolist(),
                "gain_db": {label: row.round(2).tolist() for label, row in gain_table(config).items()},
            }
        )
    else:
        print_gains(config)
