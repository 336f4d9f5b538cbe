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
from rtsep.errors import InputError

CODINGS = ("s16le", "s24le", "s32le", "f32le", "f64le", "u8")


def _each_file(paths: Sequence[Path], folder: Path, config: Config, jobs: int, stages: Sequence[Any]) -> int:
    from rtsep.files.batch import process_each

    failures = 0
    with progress(f"{len(paths)} files", len(paths)) as advance:
        for done, failure in enumerate(process_each(paths, folder, config, jobs, stages), 1):
            advance(done)
            if failure:
                failures += 1
                click.echo(f"Error: {failure}", err=True)
    click.echo(f"Wrote {len(paths) - failures} of {len(paths)} files to {folder}.", err=True)
    return int(failures > 0)


def _each_talker(paths: Sequence[Path], out: Path, config: Config, stages: Sequence[Any]) -> None:
    from rtsep.files.all_talkers import split_talkers

    with progress(paths[0].name, 1) as advance:
        files = split_talkers(paths, out, config, stages, advance)
    for path, person in files.items():
        click.echo(f"{path}: at {person.azimuth_deg:.0f} degrees, speaking {person.activity:.0%} of the time", err=True)


@click.command("process")
@click.argument("names", metavar="IN... OUT", nargs=-1, required=True)
@click.option("--tracks", type=options.PATH, help="Also write each talker's azimuth over time, as CSV.")
@click.option("--all-talkers", is_flag=True, help="Write a file for every talker, and a CSV of who spoke when.")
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
    from rtsep.files.pcm import Format
    from rtsep.files.sources import PIPE, open_source

    paths, out, replay = [Path(name) for name in names[:-1] or names], Path(names[-1]), None
    if len(names) < 2 and not remote.wanted:
        raise click.UsageError("Give both IN and OUT.")
    if bool(raw) != bool(rate_hz) or (channels and not raw):
        raise click.UsageError("Raw PCM needs --raw and --rate. Other audio states its own rate and channels.")
    if (paths[0] / recorder.CONFIG).is_file():
        config, held = recorder.settings_for_replay(paths[0], overrides)
        replay = paths[0], held
        paths = [paths[0] / recorder.INPUT]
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
    if len(paths) > 1 and out.is_file():  # `process *.wav`, with OUT forgotten, must not cost the last recording
        raise InputError(f"{out} already exists, and may be meant as an input. With several inputs, name a new OUT.")
    if all_talkers:
        _each_talker(paths, out, config, stages)
    elif to_folder:
        return _each_file(paths, out, config, jobs, stages)
    elif len(names) > 1:
        processing.check_apart(
            [*paths, config.array, config.audiogram, config.gains, config.max_output_db_spl, config.model],
            [out, tracks],
        )
        format = Format(raw, rate_hz, channels or array_for(config).width) if raw and rate_hz else None
        try:
            with open_source(paths, format) as source, progress(source.name, source.frames) as advance:
                processing.process_source(
                    source, out, config, advance, tracks=tracks, raw=bool(raw), replay=replay, stages=stages
                )
        except BrokenPipeError:  # the reader has what it wanted; Python would complain again as it flushes at exit
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if remote.wanted:
        remote.play(paths, config, stages)
    return 0
