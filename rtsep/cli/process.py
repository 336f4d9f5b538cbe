import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from rtsep.cli import options
from rtsep.cli.fit import print_gains
from rtsep.cli.remote import Remote, remote_options
from rtsep.cli.terminal import progress
from rtsep.config import Config
from rtsep.parsing.storage import check_writable, note_input

CODINGS = ("s16le", "s24le", "s32le", "f32le", "f64le", "u8")

log = logging.getLogger(__name__)


def _each_file(
    paths: Sequence[Path], folder: Path, config: Config, jobs: int, stages: Sequence[Any], overwrite: bool
) -> int:
    from rtsep.files.batch import process_each

    failures = 0
    with progress(f"{len(paths)} files", len(paths)) as advance:
        for done, failure in enumerate(process_each(paths, folder, config, jobs, stages, overwrite), 1):
            advance(done)
            if failure:
                failures += 1
                click.echo(f"Error: {failure}", err=True)
    click.echo(f"Wrote {len(paths) - failures} of {len(paths)} files to {folder}.", err=True)
    return int(failures > 0)


def _each_talker(paths: Sequence[Path], out: Path, config: Config, stages: Sequence[Any], overwrite: bool) -> None:
    from rtsep.files.all_talkers import split_talkers

    with progress(paths[0].name, 1) as advance:
        for path, person in split_talkers(paths, out, config, stages, overwrite, advance):
            log.info(
                "%s: at %.0f degrees, speaking %.0f%% of the time", path, person.azimuth_deg, 100 * person.activity
            )


@click.command("process")
@click.argument("names", metavar="IN... OUT", nargs=-1, required=True)
@click.option("--tracks", type=options.PATH, help="Also write each talker's azimuth over time, as CSV.")
@click.option("--all-talkers", is_flag=True, help="Write a file for every talker, and a CSV of who spoke when.")
@options.overwrite
@click.option("--jobs", type=click.IntRange(1, 256), default=1, help="Files to process at once, when OUT is a folder.")
@click.option("--raw", type=click.Choice(CODINGS), help="IN is raw PCM in this coding; so is OUT, if it is a pipe.")
@options.rate
@click.option("--channels", type=click.IntRange(1, 256), help="Of raw PCM. By default, the array's.")
@options.stages
@remote_options
@options.settings()
def command(
    names: tuple[str, ...],
    tracks: Path | None,
    all_talkers: bool,
    overwrite: bool,
    jobs: int,
    raw: str | None,
    rate_hz: int | None,
    channels: int | None,
    stages: tuple[str, ...],
    remote: Remote,
    config: Config,
    overrides: dict[str, Any],
) -> int:
    """Separate a talker in a file or a pipe (-).

    OUT has IN's rate and length, and is aligned with it. Several INs are the microphones of one recording, or, if OUT
    is a folder, separate recordings. IN may also be a folder made by `listen --record`. With --ui, OUT may be left out.
    """
    from rtsep.assembly.build import array_for
    from rtsep.files import processing, recorder
    from rtsep.files.headroom import Input
    from rtsep.files.pcm import Format
    from rtsep.files.replay import read_recording
    from rtsep.files.sinks import check_replaceable
    from rtsep.files.sources import PIPE

    paths, out, replay = [Path(name) for name in names[:-1] or names], Path(names[-1]), None
    if len(names) < 2 and not remote.wanted:
        raise click.UsageError("Give both IN and OUT.")
    if bool(raw) != bool(rate_hz) or (channels and not raw):
        raise click.UsageError("Raw PCM needs --raw and --rate. Other audio states its own rate and channels.")
    if (paths[0] / recorder.CONFIG).is_file():
        config, replay = read_recording(paths[0], overrides)
        note_input(*paths[0].iterdir())
        paths = [paths[0] / recorder.INPUT]
    note_input(*(sys.stdin.fileno() if path == PIPE else path for path in paths))
    options.announce(config)
    if config.is_fitted:
        print_gains(config, err=True)
    to_folder = len(names) > 1 and (
        names[-1].endswith(("/", os.sep)) or out.is_dir() or (len(paths) > 1 and out != PIPE and not out.suffix)
    )
    if (all_talkers or to_folder) and (tracks or raw or remote.wanted or PIPE in paths):
        raise click.UsageError(
            "--all-talkers, or a folder as OUT, takes audio files only, with no --tracks, --raw or --ui."
        )
    if all_talkers:
        _each_talker(paths, out, config, stages, overwrite)
    elif to_folder:
        return _each_file(paths, out, config, jobs, stages, overwrite)
    elif len(names) > 1:
        check_writable(*(path for path in (out, tracks) if path and path != PIPE))
        check_replaceable(out, overwrite)
        format = Format(raw, rate_hz, channels or array_for(config).width) if raw and rate_hz else None
        recording = Input(paths, config, format, as_recorded=bool(replay))
        try:
            with recording.open() as source, progress(source.name, source.frames) as advance:
                processing.process_source(
                    source, out, config, advance, tracks=tracks, raw=bool(raw), replay=replay, stages=stages
                )
        except BrokenPipeError:  # the reader has what it wanted; Python would complain again as it flushes at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if remote.wanted:
        remote.play(paths, config, stages, replay)
    return 0
