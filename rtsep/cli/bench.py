import contextlib
import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any

import click

from rtsep.cli import options
from rtsep.cli.terminal import print_json, print_table, progress
from rtsep.config import SETTINGS, Config
from rtsep.methods.table import row_for
from rtsep.parsing import values

_BARS = " ▁▂▃▄▅▆▇█"
_OCTAVES = 10  # of the histogram, below the deadline
SURVEYED_DEG = 70


def _sparkline(row: dict[str, Any]) -> str:
    """Half-octave buckets up to the deadline, with counts on a logarithmic scale."""
    counts = [0] * (2 * _OCTAVES + 1)
    for edge, count in row["histogram_us"].items():
        counts[min(max(math.floor(2 * (math.log2(float(edge) / row["deadline_us"]) + _OCTAVES)), 0), 2 * _OCTAVES)] += (
            count
        )
    bars = "".join(_BARS[math.ceil(8 * math.log1p(count) / math.log1p(row["calls"]))] for count in counts)
    return f"[{bars[:-1]}|{bars[-1]}"


def _split(given: Sequence[str]) -> list[str]:
    return ",".join(given).split(",")


def _cases(config: Config, methods: Sequence[str], mics: Sequence[str], latencies: Sequence[str]) -> list[Config]:
    """The user's own settings. With none, a survey of methods, circles and latencies."""
    from rtsep.lab.benchmark import circle

    is_survey, has_array = config == Config(), config.array is not None or config.channel is not None
    if has_array and mics:
        raise click.UsageError("Give --mics or an array, not both.")
    counts = [values.whole("--mics", count, 1, 32) for count in _split(mics or ["2,4,8" if is_survey else "4"])]
    arrays = [{}] if has_array else [{"array": circle(count)} for count in counts]
    named = _split(methods) if methods else ["smoothed", "learned"] if is_survey else [config.method]
    delays = _split(latencies) if latencies else [5, 32] if is_survey else [config.latency_ms]
    told = {"azimuth_deg": SURVEYED_DEG} if is_survey else {}
    return [
        config.replace(**array, **told, method=method, latency_ms=latency_ms).as_live
        for array, method, latency_ms in itertools.product(arrays, named, delays)
        if not (array and array["array"].mics < 2 and row_for(method).needs_positions)
    ]


@click.command("bench")
@click.option("--method", "methods", multiple=True, help="Several may be parted by commas, here and in the next two.")
@click.option("--mics", multiple=True, help="On a circle 10 cm across, in place of an array.")
@click.option("--latency-ms", "latencies", multiple=True, help="By default 8, as when listening.")
@click.option("--rate", "rate_hz", type=click.IntRange(8000, 96_000), help="By default the array's, or 16000.")
@click.option("--period-ms", type=click.FloatRange(0.1, 100), default=2, show_default=True, help="The deadline.")
@click.option("--seconds", type=click.FloatRange(0.05, 3600), default=2, show_default=True, help="For each row.")
@options.stages
@options.as_json
@options.settings([name for name in SETTINGS if name not in ("method", "latency_ms")])
def command(
    methods: Sequence[str],
    mics: Sequence[str],
    latencies: Sequence[str],
    rate_hz: int | None,
    period_ms: float,
    seconds: float,
    stages: Sequence[str],
    as_json: bool,
    config: Config,
) -> None:
    """Time the audio callback against its deadline, idle and under load. It needs no sound card.

    It takes the settings of `listen`. Given none, it surveys two methods, three sizes of array and two latencies.
    """
    from rtsep.assembly.build import array_for
    from rtsep.lab.benchmark import every_core_busy, pace, sound_for
    from rtsep.lab.provenance import machine, settings_of

    cases, rate_hz = _cases(config, methods, mics, latencies), rate_hz or array_for(config).rate_hz or 16_000
    block, sounds = max(round(period_ms * rate_hz / 1000), 1), [sound_for(case, rate_hz) for case in cases]
    rows: list[dict[str, Any]] = []
    with progress("Timing", 2 * len(cases)) as advance:
        for loaded in (False, True):
            with every_core_busy() if loaded else contextlib.nullcontext():
                for case, sound in zip(cases, sounds, strict=True):
                    row = {"method": case.method, "mics": array_for(case).mics, "latency_ms": case.latency_ms}
                    pacing = dataclasses.asdict(pace(sound, rate_hz, case, block, seconds, stages))
                    rows.append(row | {"loaded": loaded} | pacing | {"settings": settings_of(case)})
                    advance(len(rows))
    if as_json:
        run = {"host_api": None, "rate_hz": rate_hz, "period_ms": period_ms, "stages": stages}
        print_json(machine() | run | {"results": rows})
        return
    print_table(
        ["Method", "Mics", "ms", "Load", "Median", "99.9%", "Worst", "Room", "Late", "Histogram"],
        [
            (
                row["method"],
                row["mics"],
                f"{row['latency_ms']:g}",
                "busy" if row["loaded"] else "idle",
                *(f"{time_us:.0f}" for time_us in row["callback_us"].values()),
                f"{row['headroom']:.0%}",
                row["dropouts"],
                _sparkline(row),
            )
            for row in rows
        ],
    )
    refused = "" if all(row["realtime_priority"] for row in rows) else " Real-time priority was refused."
    click.echo(
        f"Times are in µs. Room is the headroom. "
        f"Each histogram spans {_OCTAVES} octaves up to the {period_ms:g} ms deadline, at |.{refused}"
    )
