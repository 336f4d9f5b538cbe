import dataclasses
from pathlib import Path

import click

from rtsep.cli import options
from rtsep.cli.terminal import print_json, print_table
from rtsep.config import LIVE_LATENCY_MS, Config


@click.command("testbox")
@click.option("--plot", type=options.PATH, help="Also draw the curves in this picture file.")
@options.rate
@options.as_json
@options.settings()
def command(plot: Path | None, rate_hz: int | None, as_json: bool, config: Config) -> None:
    """Measure gain, output, distortion, attack, release and delay, as a hearing-aid test box does.

    Separation would remove the test sounds, so the method is bypass unless --method names another.
    """
    from rtsep.lab.testbox import measure

    is_named = click.get_current_context().params["method"] is not None
    separation = {} if is_named else {"method": "bypass", "parameters": None}
    report = measure(config.replace(**separation, latency_ms=config.latency_ms or LIVE_LATENCY_MS), rate_hz or 16_000)
    if plot:
        from rtsep.lab import plots

        plots.save(plots.test_box(report), plot)
    if as_json:
        print_json(dataclasses.asdict(report))
        return
    for side, ear in report.ears.items():
        curves = {f"gain at {level} dB SPL": gain_db for level, gain_db in ear.gain_db.items()}
        rows = [(name, *(f"{db:z.0f}" for db in row)) for name, row in (curves | {"OSPL90": ear.ospl90_db_spl}).items()]
        print_table([f"{side}, dB", *(f"{hz:g}" for hz in report.frequency_hz)], rows)
        distortion = ", ".join(f"{percent:.1f}% at {hz} Hz" for hz, percent in ear.distortion_percent.items())
        click.echo(f"Distortion: {distortion}.")
        click.echo(f"Attack {ear.attack_ms:.0f} ms, release {ear.release_ms:.0f} ms, delay {ear.delay_ms:.1f} ms.\n")
    if not report.calibrated:
        click.echo("Not calibrated: these levels take full scale for 100 dB SPL.", err=True)
