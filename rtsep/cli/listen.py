import contextlib
import dataclasses
import sys
from pathlib import Path
from typing import Any

import click

from rtsep.cli import options
from rtsep.cli.fit import print_gains
from rtsep.cli.remote import Remote, remote_options
from rtsep.cli.terminal import write_json
from rtsep.config import Config
from rtsep.errors import InputError
from rtsep.parsing.storage import check_writable

ECHO_MS = 50


@click.command("listen")
@options.input_device
@options.output_device
@click.option("--seconds", type=click.FloatRange(0, min_open=True), help="Stop after this long.")
@click.option("--stats", "stats_path", type=options.PATH, help="Write timing, delay and dropouts to this JSON file.")
@click.option("--record", type=options.PATH, help="Save input, output, bearings and settings in this new folder.")
@click.option("--budget-ms", type=click.FloatRange(1, 1000), help="The whole delay from input to output.")
@click.option(
    "--round-trip-ms", type=click.FloatRange(0.1, 2000), help="As `rtsep latency` measured it, to replace the driver's."
)
@click.option("--virtual-mic", is_flag=True, help="Play into a microphone named rtsep, on PulseAudio or PipeWire.")
@click.option(
    "--system-playback/--no-system-playback",
    default=None,
    help="Cancel the echo of what this computer plays. By default, with --virtual-mic.",
)
@click.option("--worker/--no-worker", default=None, help="Work on a second thread. By default, only when needed.")
@options.rate
@options.block
@options.stages
@remote_options
@options.settings()
def command(
    input_device: str | None,
    output_device: str | None,
    seconds: float | None,
    stats_path: Path | None,
    remote: Remote,
    config: Config,
    **details: Any,
) -> None:
    """Hear everyone who speaks, or one chosen talker, live. Use headphones."""
    from rtsep.cli.display import show
    from rtsep.lab.provenance import machine, settings_of
    from rtsep.live.budget import breakdown
    from rtsep.live.live import Live
    from rtsep.live.recognise import AmbiguousArrayError

    if stats_path:
        check_writable(stats_path)
    if config.is_fitted:
        print_gains(config, err=True)
    with contextlib.ExitStack() as stack:
        try:
            live = stack.enter_context(Live(config, input_device, output_device, **details))
        except AmbiguousArrayError as error:
            if not sys.stdin.isatty():
                raise
            array = click.prompt(
                "Two arrays use this device's name. Which is yours?", type=click.Choice(error.names), err=True
            )
            live = stack.enter_context(Live(config.replace(array=array), input_device, output_device, **details))
        options.announce(live.processor.config)
        stack.enter_context(remote.serving(live))
        if live.stats.delay_ms > ECHO_MS and not details["virtual_mic"]:
            click.echo(
                f"The delay is {live.stats.delay_ms:.0f} ms, so your own voice will echo. Try wired headphones.",
                err=True,
            )
        click.echo(f"Listening to {live.stats.input} at {live.stats.rate_hz} Hz.", err=True)
        with contextlib.suppress(KeyboardInterrupt):
            show(live, seconds)
        stats = live.stats
    click.echo(
        f"{stats.seconds:.1f} s, {stats.dropouts} dropouts, load {stats.load:.1%}. "
        f"Delay: {breakdown(stats.delay_ms_by_cause)}.",
        err=True,
    )
    if stats_path:
        write_json(stats_path, dataclasses.asdict(stats) | machine() | {"settings": settings_of(live.settings())})
    if live.recorder and live.recorder.failure:
        raise InputError(live.recorder.failure)
