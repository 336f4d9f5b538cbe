"""The options for the dashboard and OSC, which `listen`, `demo` and `process` share."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rtsep.cli.options import Command
from rtsep.config import Config

if TYPE_CHECKING:
    from rtsep.control.session import Session
    from rtsep.files.replay import Replay

_PORT = click.IntRange(0, 65535)


@dataclass(frozen=True)
class Remote:
    ui: bool
    ui_host: str
    ui_port: int | None
    osc_port: int | None
    osc_out: str | None

    @property
    def wanted(self) -> bool:
        return self.ui or self.osc_port is not None or self.osc_out is not None

    @contextlib.contextmanager
    def serving(self, session: Session) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self.osc_port is not None or self.osc_out:
                from rtsep.control.osc import serving_osc

                port = stack.enter_context(serving_osc(session, self.osc_port, self.osc_out))
                click.echo(f"OSC: listening on 127.0.0.1:{port}", err=True)
            if self.ui:
                from rtsep.control.dashboard import serving_dashboard

                click.echo(
                    f"Dashboard: {stack.enter_context(serving_dashboard(session, self.ui_host, self.ui_port))}",
                    err=True,
                )
            yield

    def play(
        self, paths: Sequence[Path], config: Config, stages: Sequence[Any] = (), replay: Replay | None = None
    ) -> None:
        """Loop a file until Ctrl-C."""
        from rtsep.control.playback import Playback

        with (
            Playback(paths, config, stages, replay) as playback,
            self.serving(playback),
            contextlib.suppress(KeyboardInterrupt),
        ):
            click.echo(
                "Playing round and round. Press Listen on the page to hear it, and Ctrl-C here to stop.", err=True
            )
            playback.wait()


def remote_options(command: Command) -> Command:
    """The command gets them as `remote`."""

    @click.option("--ui", is_flag=True, help="Serve the dashboard.")
    @click.option(
        "--ui-host", default="127.0.0.1", help="This machine's address on a network opens it to a phone, with a token."
    )
    @click.option("--ui-port", type=_PORT, help="By default 8765, or any free one.")
    @click.option("--osc-port", type=_PORT, help="Take OSC controls on this loopback port.")
    @click.option("--osc-out", metavar="[HOST:]PORT", help="Send the talkers there by OSC.")
    @functools.wraps(command)
    def with_remote(**arguments: Any) -> Any:
        remote = Remote(*(arguments.pop(field.name) for field in fields(Remote)))
        return command(remote=remote, **arguments)

    return with_remote
