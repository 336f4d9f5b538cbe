import contextlib
import dataclasses
import itertools
import math
from collections.abc import Sequence
from typing import Any

import click

from rtsep.cli import options
from rtsep.cli.terminal import print_json, print_table, progress
from rtsep.config import Config
from rtsep.methods.table import row_for
from rtsep.parsing import values

_BARS = " ▁▂▃▄▅▆▇█"
_OCTAVES = 10  # of the histogram, below the deadline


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


@click.command("bench")
@click.option("--method", "methods", multiple=True, default=["smoothed,learned"], show_default=True)
@click.option("--mics", multiple=True, default=["2,4,8"], show_default=True)
@click.option("--latency-ms", "latencies", multiple=True, default=["5,32"], show_default=True)
@click.option("--rate", "rate_hz", type=click.IntRange(8000, 96_000), default=16_000, show_default=True)
@click.option("--period-ms", type=click.FloatRange(0.1, 100), default=2, show_default=True, help="The deadline.")
@click.option("--seconds", type=click.FloatRange(0.05, 3600), default=2, show_default=True, help="For each row.")
@options.stages
@options.as_json
def command(
    methods: Sequence[str],
    mics: Sequence[str],
    latencies: Sequence[str],
    rate_hz: int,
    period_ms: float,
    seconds: float,
    stages: Sequence[str],
    as_json: bool,
) -> None:
    """Time the audio callback against its deadline, idle and under load. It needs no sound card."""
    from rtsep.lab.benchmark import circle_scene, every_core_busy, pace

    configs = [
        Config(method=method, latency_ms=latency)
        for method, latency in itertools.product(_split(methods), _split(latencies))
    ]
    scenes = [circle_scene(values.whole("--mics", count, 1, 32), rate_hz, 4) for count in _split(mics)]
    cases = [
        (scene, config)
        for scene in scenes
        for config in configs
        if scene.array.located or not row_for(config.method).needs_positions
    ]
    rows: list[dict[str, Any]] = []
    with progress("Timing", 2 * len(cases)) as advance:
        for loaded in (False, True):
            with every_core_busy() if loaded else contextlib.nullcontext():
                for scene, config in cases:
                    case = {
                        "method": config.method,
                        "mics": scene.array.mics,
                        "latency_ms": config.latency_ms,
                        "loaded": loaded,
                    }
                    rows.append(
                        case
                        | dataclasses.asdict(
                            pace(scene, config, max(round(period_ms * rate_hz / 1000), 1), seconds, stages)
                        )
                    )
                    advance(len(rows))
    if as_json:
        print_json({"rate_hz": rate_hz, "results": rows})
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
