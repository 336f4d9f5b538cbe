"""What the pipeline knows at one moment, in the user's units."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtsep.arrays.layout import Layout
from rtsep.arrays.steering import Grid
from rtsep.dsp.angles import STEPS
from rtsep.dsp.health import FAULTS
from rtsep.dsp.spatial.tracker import SPEAKING_S
from rtsep.dsp.telemetry import Details, Summary

Records = Any  # an array of dsp.telemetry.Summary


@dataclass(frozen=True)
class Talker:
    """Someone who is being tracked now."""

    number: int  # stays with them through pauses
    azimuth_deg: float
    activity: float  # 0 to 1, over the last few syllables
    speaking: bool


@dataclass(frozen=True)
class Component:
    """One Gaussian of the fitted mixture."""

    azimuth_deg: float
    spread_deg: float
    weight: float


def talkers_in(summary: Summary, grid: Grid) -> list[Talker]:
    """Most active first."""
    slots = zip(summary.number, grid.azimuth(summary.bearing_deg), summary.activity, summary.quiet_s, strict=True)
    found = [
        Talker(int(number), float(at), float(activity), bool(quiet_s < SPEAKING_S))
        for number, at, activity, quiet_s in slots
        if number
    ]
    return sorted(found, key=lambda talker: -talker.activity)


def _decibels(power: NDArray[np.float32]) -> NDArray[np.float32]:
    return 10 * np.log10(power + 1e-14)


@dataclass(frozen=True)
class Snapshot:
    """What a processor knows at one moment."""

    time_s: float
    talkers: list[Talker]  # most active first
    sector_deg: float | None  # the middle of the sector, or the leading talker; None if nobody can be placed
    width_deg: float  # to either side of it
    beam_deg: float | None  # where the beam points
    has_echo: bool  # a loudspeaker's echo has been found, and is being cancelled
    components: list[Component]  # of the fitted mixture, each with `azimuth_deg`, `spread_deg` and `weight`
    histogram_deg: NDArray[np.floating]
    histogram: NDArray[np.float32]  # of the bins' directions; sums to 1
    levels_db: NDArray[np.float32]  # of each microphone, in dB FS
    faults: list[str]  # of each microphone; empty if it is well
    frequency_hz: NDArray[np.floating]
    before_db: NDArray[np.float32]  # spectrum of the reference microphone
    after_db: NDArray[np.float32]


def make_snapshot(summary: Summary, details: Details, time_s: float, layout: Layout) -> Snapshot:
    grid, mics, frequency_hz = layout.grid, layout.array.mics, layout.timing.frequency_hz
    window_power = layout.timing.frame / 2
    fitted = zip(grid.azimuth(details.mean_deg), details.spread_deg, details.weight, strict=True)
    aimed = layout.array.located and time_s > 0 and np.isfinite(summary.sector_deg)
    sector_deg, beam_deg = (float(grid.azimuth(at)) if aimed else None for at in (summary.sector_deg, summary.beam_deg))
    return Snapshot(
        time_s=time_s,
        talkers=talkers_in(summary, grid),
        sector_deg=sector_deg,
        width_deg=float(summary.width_deg),
        beam_deg=beam_deg,
        has_echo=bool(summary.has_echo),
        components=[Component(*map(float, component)) for component in fitted if component[2]],
        histogram_deg=grid.azimuth((np.arange(STEPS) + 0.5) * grid.span_deg / STEPS),
        histogram=details.histogram / (details.histogram.sum() + 1e-12),
        levels_db=_decibels(details.mic_power[:mics] / window_power),
        faults=[FAULTS[int(fault)] for fault in details.fault[:mics]],
        frequency_hz=frequency_hz,
        before_db=_decibels(details.before[: frequency_hz.size] / window_power),
        after_db=_decibels(details.after[: frequency_hz.size] / window_power),
    )
