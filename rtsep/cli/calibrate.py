import dataclasses
from pathlib import Path

import click

from rtsep.cli import options
from rtsep.config import ARRAY_SETTINGS, Config
from rtsep.errors import InputError
from rtsep.parsing import values
from rtsep.parsing.storage import check_writable

SIDES = {0.0: "the front", 90.0: "the left", 180.0: "the back", 270.0: "the right"}


@click.command("calibrate")
@click.option("--out", type=options.PATH, default="array.yaml", show_default=True, help="The array file to write.")
@click.option("--front", type=options.PATH, help="A recording of speech from the front, which becomes azimuth 0.")
@click.option("--left", type=options.PATH, help="And one from the left, which becomes 90.")
@click.option(
    "--take", "takes", multiple=True, metavar="AZIMUTH=FILE", help="Speech from any other azimuth. Repeatable."
)
@options.input_device
@options.rate
@click.option(
    "--seconds", type=click.FloatRange(1, 30), default=4, show_default=True, help="To listen for at each side."
)
@options.settings(ARRAY_SETTINGS)
def command(
    out: Path,
    front: Path | None,
    left: Path | None,
    takes: tuple[str, ...],
    input_device: str | None,
    rate_hz: int | None,
    seconds: float,
    config: Config,
) -> None:
    """Settle rotation, mirroring, order and gains from speech at known sides. With no --array, learn the geometry."""
    from rtsep.arrays.array_files import write_array
    from rtsep.assembly.build import array_for
    from rtsep.lab import check
    from rtsep.lab.calibrate import calibrate
    from rtsep.lab.take import opening_of, take_of
    from rtsep.live import capture
    from rtsep.live.stream import listen_for

    files = {azimuth_deg: path for azimuth_deg, path in zip(SIDES, (front, left), strict=False) if path}
    files |= {
        values.number("The azimuth of --take", take.partition("=")[0], -360, 360): Path(take.partition("=")[2])
        for take in takes
    }
    if out.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"{out} would be written as YAML. End its name in .yaml.")
    check_writable(out)
    if files:
        heard = {azimuth_deg: opening_of([path]) for azimuth_deg, path in files.items()}
        array = None if config.array is None else array_for(config)
        if len({take.rate_hz for take in heard.values()}) > 1:
            raise InputError("The recordings have different sample rates. Make them all with the same device.")
    else:
        microphones = capture.open_microphones(config, input_device, rate_hz)
        (connection, array), heard = click.get_current_context().with_resource(microphones), {}
        for azimuth_deg, side in list(SIDES.items())[: 2 if array else 4]:
            click.prompt(
                f"Press Enter, then speak from {side} for {seconds:g} s, about a metre away",
                "",
                show_default=False,
                err=True,
            )
            heard[azimuth_deg] = take_of(listen_for(connection, seconds)[0], connection.rate_hz)
    kept_hz = next(iter(heard.values())).rate_hz
    result = calibrate({azimuth_deg: take.audio for azimuth_deg, take in heard.items()}, kept_hz, array)
    write_array(
        out,
        dataclasses.replace(
            result.array, notes={"source": f"rtsep calibrate{f', from {array.name}' if array else ''}"}
        ),
    )
    moved = f"turned by {result.rotate_deg:g} degrees{' and mirrored' * result.mirror}" if array else "learnt"
    click.echo(check.picture(result.array))
    click.echo(
        f"\nThe array is {moved}, with channels {list(result.array.channels)} "
        f"and gains {[float(trim) for trim in result.array.trims]}."
    )
    click.echo(f"That explains {1 - result.misfit:.0%} of the delays. Use it with --array {out}")
