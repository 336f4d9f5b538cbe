"""The command line. Each command imports what it needs as it runs, so that --help stays quick."""

import contextlib
import importlib
import io
import logging
import os
import signal
import sys

import click

from rtsep.errors import RtsepError
from rtsep.parsing.storage import guarding_inputs

COMMANDS = (
    "bench", "calibrate", "check", "demo", "devices", "evaluate", "fit", "latency", "listen", "locate", "process",
    "simulate", "testbox", "train",
)  # fmt: skip
INTERRUPTED = 130


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="rtsep")
def rtsep() -> None:
    """Hear everyone who speaks, or one chosen talker, over the rest. Try `rtsep demo` first."""


for _name in COMMANDS:
    rtsep.add_command(importlib.import_module(f"rtsep.cli.{_name}").command)


class _ToStderr(logging.Handler):
    """Looks stderr up each time, because a progress bar replaces it while it is shown."""

    def __init__(self) -> None:
        super().__init__()
        self._said_of_files: set[str] = set()  # a file may be read more than once

    def emit(self, record: logging.LogRecord) -> None:
        if record.getMessage() not in self._said_of_files:
            with contextlib.suppress(OSError):  # a terminal that has closed must not cost the take
                print(record.getMessage(), file=sys.stderr, flush=True)
        if record.name.startswith(("rtsep.arrays", "rtsep.files.decoding")):
            self._said_of_files.add(record.getMessage())


def _fail(message: str, status: int = 1) -> int:
    print(f"Error: {message}", file=sys.stderr)
    return status


def run(arguments: list[str] | None = None) -> int:
    """Run a command and return its exit status."""
    logger = logging.getLogger("rtsep")
    logger.handlers, logger.level = [_ToStderr()], logging.INFO
    try:
        with guarding_inputs():
            return rtsep.main(arguments, "rtsep", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        return _fail(f"{error.format_message()} See `{context.command_path if context else 'rtsep'} --help`.", 2)
    except click.Abort:
        return INTERRUPTED
    except RtsepError as error:
        return _fail(str(error))
    except OSError as error:
        return _fail(f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}.")


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle BLAS threads spin, and nothing here needs them
    for stop in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):  # so that they tidy up as Ctrl-C does
        if signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # redirected on Windows, it cannot hold Δ or a histogram's bars
    sys.exit(run())
