"""Figures, drawn from the product's own state."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rtsep.assembly.snapshot import Snapshot
from rtsep.dsp.angles import turn
from rtsep.dsp.spatial.posterior import find_posterior
from rtsep.errors import InputError
from rtsep.lab import metrics
from rtsep.lab.testbox import Report
from rtsep.parsing.storage import replacing
from rtsep.processor import Audio, Processor, pieces
from rtsep.runtime.extras import require
from rtsep.runtime.jit import aligned

Figure = Any
PATTERN_HZ = 1000.0
RANGE_DB = 70


def new_figure(width: float, height: float) -> Figure:
    require("matplotlib", "lab").rcParams.update(
        {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
    )
    return require("matplotlib.figure", "lab").Figure(figsize=(width, height), dpi=100, layout="constrained")


def as_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()


def save(figure: Figure, path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg", ".pdf", ".jpg"):
        raise InputError(f"Cannot tell a picture format from the name {path.name}. End it in .png, .svg, .pdf or .jpg.")
    with replacing(path) as partial:
        figure.savefig(partial)


def direction_histogram(now: Snapshot) -> Figure:
    """Madhu's Fig. 1."""
    figure = new_figure(6, 2.8)
    axes, step_deg = figure.subplots(), now.histogram_deg[1] - now.histogram_deg[0]
    axes.bar(now.histogram_deg, now.histogram, step_deg, color="0.8", label="directions of the bins")
    total = np.full(now.histogram.size, (1 - sum(each.weight for each in now.components)) / now.histogram.size)
    for component in now.components:
        shape = np.exp(-0.5 * (turn(now.histogram_deg, component.azimuth_deg) / component.spread_deg) ** 2)
        total += (share := component.weight * shape / shape.sum())
        axes.plot(now.histogram_deg, share, linewidth=1, linestyle="--")
    axes.plot(now.histogram_deg, total, color="black", label="fitted mixture")
    axes.set(xlabel="Azimuth (degrees)", ylabel="Share", title=f"At {now.time_s:.1f} s")
    axes.legend(frameon=False)
    return figure


def mask_pattern(processor: Processor, audio: Audio) -> tuple[metrics.Signal, metrics.Signal]:
    """Azimuths, and the mean over time of the soft mask that a rising 1 kHz bin from each would get."""
    spatial, layout = processor.engine.pipeline.spatial, processor.layout
    bins, index = spatial.posterior.mask.size, int(np.abs(layout.timing.frequency_hz - PATTERN_HZ).argmin())
    posterior = spatial.posterior._replace(
        floor=aligned(np.full(bins, spatial.posterior.floor[index])),
        variance=aligned(np.full(bins, spatial.posterior.variance[index])),
        mask=aligned(np.zeros(bins)),
    )
    bearings, patterns = aligned(np.linspace(0, layout.grid.span_deg, bins)), []
    for block in pieces(audio, processor.rate_hz // 10):
        processor.process(block)
        find_posterior(posterior, bearings, aligned(np.full(bins, 0.75)), spatial.mixture)
        patterns.append(posterior.mask.copy())
    return layout.grid.azimuth(bearings), np.mean(patterns, axis=0)


def spatial_patterns(patterns: Mapping[str, tuple[metrics.Signal, metrics.Signal]]) -> Figure:
    """Madhu's Fig. 2."""
    figure = new_figure(5, 2.8)
    axes = figure.add_subplot(projection="polar")
    for label, (azimuth_deg, mask) in patterns.items():
        axes.plot(np.radians(azimuth_deg), mask, label=label)
        axes.set_thetalim(*np.radians(azimuth_deg[[0, -1]].astype(float).round()))
    axes.set(ylim=(0, 1), yticks=[0.5, 1])
    figure.legend(frameon=False, loc="outside upper right")
    return figure


def spectrograms(
    signals: Mapping[str, metrics.Signal], rate_hz: int, loudest: metrics.Signal | None = None, columns: int = 1
) -> Figure:
    """Madhu's Fig. 3. All share one scale, whose top is that of `loudest`, or else of the first."""
    rows = -(-len(signals) // columns)
    figure = new_figure(5.2 * columns, 1.6 * rows + 0.4)
    grid: Sequence[Any] = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    reference = next(iter(signals.values())) if loudest is None else loudest
    top_db = metrics.decibels(np.abs(metrics.spectrogram(reference, rate_hz)[0]).max() ** 2)
    for axes, (label, signal) in zip(grid, signals.items(), strict=False):
        levels = metrics.decibels(np.abs(metrics.spectrogram(signal, rate_hz)[0].T) ** 2) - top_db
        extent = (0, signal.size / rate_hz, 0, rate_hz / 2000)
        axes.imshow(levels, origin="lower", aspect="auto", cmap="magma", vmin=-RANGE_DB, vmax=0, extent=extent)
        axes.set(title=label, ylabel="kHz", ylim=(0, min(rate_hz / 2000, 8)))
    for axes in grid[-columns:]:
        axes.set_xlabel("Seconds")
    return figure


def _label_bands(axes: Any, frequency_hz: list[float], ylabel: str) -> None:
    axes.set_xticks(frequency_hz, [f"{hz / 1000:g}" for hz in frequency_hz])
    axes.minorticks_off()
    axes.set(xlabel="kHz", ylabel=ylabel)
    axes.legend(frameon=False)


def gains(frequency_hz: metrics.Signal, table: Mapping[str, metrics.Signal]) -> Figure:
    """In the audiologist's colours: blue for the left ear and red for the right."""
    figure = new_figure(6.5, 3.2)
    axes, styles = figure.subplots(), ("--", "-", ":") if len(table) > 2 else ("-",)
    for index, (label, gain_db) in enumerate(table.items()):
        left = index < len(table) // 2
        axes.semilogx(
            frequency_hz,
            gain_db,
            styles[index % len(styles)],
            color="tab:blue" if left else "tab:red",
            marker="x" if left else "o",
            label=label,
        )
    _label_bands(axes, frequency_hz.tolist(), "Gain (dB)")
    return figure


def test_box(report: Report) -> Figure:
    figure = new_figure(9, 3.2)
    gain_axes, output_axes = figure.subplots(1, 2)
    for (side, ear), colour in zip(report.ears.items(), ("tab:blue", "tab:red"), strict=False):
        for (level, gain_db), style in zip(ear.gain_db.items(), ("--", "-", ":"), strict=True):
            gain_axes.semilogx(report.frequency_hz, gain_db, style, color=colour, label=f"{side}, {level} dB SPL")
        output_axes.semilogx(report.frequency_hz, ear.ospl90_db_spl, color=colour, label=side)
    _label_bands(gain_axes, report.frequency_hz, "Gain (dB)")
    _label_bands(output_axes, report.frequency_hz, "Output for 90 dB SPL (dB SPL)")
    return figure
