import dataclasses

import click

from rtsep.cli import options
from rtsep.cli.terminal import print_json, print_table


@click.command("latency")
@options.input_device
@options.output_device
@options.rate
@options.block
@click.option("--repeats", type=click.IntRange(1, 100), default=5, show_default=True)
@click.option(
    "--level-db", type=click.FloatRange(-80, -6), default=-30, show_default=True, help="The probe's peak, in dB FS."
)
@click.option("--sweep", is_flag=True, help="Try block sizes, and recommend the quickest that runs cleanly.")
@options.as_json
def command(
    input_device: str | None,
    output_device: str | None,
    rate_hz: int | None,
    block: int,
    repeats: int,
    level_db: float,
    sweep: bool,
    as_json: bool,
) -> None:
    """Measure the round trip through a loopback. It plays a quiet hiss."""
    from rtsep.lab import latency
    from rtsep.lab.provenance import machine
    from rtsep.live import portaudio
    from rtsep.live.capture import connect_without_array

    source, sink = portaudio.find(input_device, "input"), portaudio.find(output_device, "output")
    connection = connect_without_array(source, sink, rate_hz, block)
    trips = (
        list(latency.sweep(connection, repeats, level_db))
        if sweep
        else [latency.measure(connection, repeats, level_db)]
    )
    best = min(
        (trip for trip in trips if trip.clean), key=lambda trip: (trip.round_trip_samples, trip.block), default=None
    )
    if as_json:
        swept = {"sweep": [dataclasses.asdict(trip) for trip in trips], "recommended_block": best and best.block}
        settings = {
            "input": source.name,
            "output": sink.name,
            "output_rate_hz": connection.output_hz,
            "level_db": level_db,
        }
        made_with = machine() | {"host_api": source.host_api, "portaudio": portaudio.version(), "settings": settings}
        print_json(dataclasses.asdict(trips[0]) | (swept if sweep else {}) | made_with)
        return
    print_table(
        ["Block", "Round trip", "ms", "Jitter", "Driver claims, ms", "Dropouts", "Clean"],
        [
            (
                trip.block or f"{trip.period_samples} (its own)",
                trip.round_trip_samples,
                f"{trip.round_trip_ms:.2f}",
                trip.jitter_samples,
                f"{trip.driver_claims_ms:.2f}" if trip.driver_claims_ms else "nothing",
                trip.dropouts,
                "yes" if trip.clean else "no",
            )
            for trip in trips
        ],
    )
    click.echo(f"Samples are at {connection.rate_hz} Hz. Listening adds latency_ms to this.")
    click.echo(f"For `listen --budget-ms` to count on it, add --round-trip-ms {trips[0].round_trip_ms:.2f}.")
    if sweep:
        click.echo(
            f"Recommended: --block {best.block}"
            if best
            else "No block size ran cleanly. Is real-time priority allowed?"
        )
