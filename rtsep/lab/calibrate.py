"""Settle an array's rotation, mirroring, order and gains from speech at known azimuths, or learn its geometry."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from rtsep.arrays.geometry import MicArray, mounted
from rtsep.arrays.heads import SOUND_SPEED, Floats, Measured, unit_vectors
from rtsep.arrays.steering import plane_wave_leads
from rtsep.errors import InputError
from rtsep.lab import delays
from rtsep.lab.metrics import decibels
from rtsep.processor import Audio

UNKNOWN_APERTURE_M = 1.0
LEAST_DIRECTNESS, LEAST_SPREAD = 0.12, 0.3
LOWEST_SCALE = 0.6  # of the delays, for a talker about 50 degrees above a flat array
WORST_MISFIT = 0.35  # of the delays' RMS
LINE_M = 0.008  # a learnt geometry this thin is a line
LEAST_TRIM_DB, DEAD_DB = 0.5, 25.0


class Calibration(NamedTuple):
    array: MicArray
    rotate_deg: float
    mirror: bool
    misfit: float  # the share of the measured delays that the result leaves unexplained


def _leads(takes: Mapping[float, Audio], rate_hz: int, aperture_m: float, worn: bool) -> tuple[Floats, Floats]:
    """Each take's leads (takes, mics), and the trims that match the microphones."""
    analysed = [delays.spectra_of(audio, rate_hz) for audio in takes.values()]
    spectra, frequency_hz = np.concatenate([each[0] for each in analysed], axis=1), analysed[0][1]
    level_db = decibels(
        (np.abs(spectra[:, :, (frequency_hz > 150) & (frequency_hz < 1500)]).astype(float) ** 2).mean(1)
    ).mean(1)
    if np.ptp(level_db) > DEAD_DB or level_db.max() < -250:
        raise InputError(f"Microphone {level_db.argmin()} is dead, or not a microphone. `rtsep check` tells more.")
    signs, trim_db = delays.polarities(delays.low_correlation(spectra, frequency_hz)), np.median(level_db) - level_db
    leads = []
    for azimuth_deg, (heard, _) in zip(takes, analysed, strict=True):
        phases = delays.onset_phases(heard, frequency_hz) * signs[:, None, None].astype(np.float32)
        correlation = delays.correlations(phases, frequency_hz, 1.5 * aperture_m / SOUND_SPEED)
        leads.append(delays.measured_leads(correlation))
        if delays.look_up(correlation, leads[-1]) < LEAST_DIRECTNESS:
            raise InputError(
                f"No clear talker was heard from {azimuth_deg:g} degrees. Speak alone, about a metre away."
            )
    return np.array(leads), signs * 10 ** (np.where((np.abs(trim_db) > LEAST_TRIM_DB) & (not worn), trim_db, 0) / 20)


def _misfit(predicted: Floats, leads_s: Floats) -> float:
    return float(np.linalg.norm(predicted - leads_s) / (np.linalg.norm(leads_s) + 1e-12))


def _match(array: MicArray, azimuths_deg: Floats, leads_s: Floats) -> tuple[float, float, bool, list[int]]:
    """The best misfit, rotation and mirroring, and the signal that each microphone then takes."""
    around = delays.predicted_leads(array, unit_vectors(np.arange(360), 0))
    options = []
    for mirror in (False, True):
        for rotate_deg in [0] if array.head and array.mics < 8 else range(-180, 180):
            seen_deg = np.rint(azimuths_deg - rotate_deg).astype(int)
            predicted = around[(180 - seen_deg if mirror else seen_deg) % 360]
            scale = np.linalg.norm(leads_s) / (np.linalg.norm(predicted) + 1e-12)
            predicted = predicted * np.clip(scale, LOWEST_SCALE, 1.3 if array.head else 1.05)
            order = linear_sum_assignment(((predicted[:, :, None] - leads_s[:, None]) ** 2).sum(0))[1]
            changes = (
                0.01 * (order != np.arange(array.mics)).any() + 1e-4 * mirror + 1e-7 * abs(rotate_deg)
            )  # break ties
            misfit = _misfit(predicted, leads_s[:, order])
            options.append((misfit + changes, misfit, float(rotate_deg), mirror, order.tolist()))
    return min(options)[1:]


def calibrate(takes: Mapping[float, Audio], rate_hz: int, array: MicArray | None) -> Calibration:
    """`takes` holds speech by its azimuth, with all capture channels. With no array, each is a microphone."""
    directions = unit_vectors(list(takes), 0)[:, :2]
    if len(takes) < 2 or np.linalg.svd(directions, compute_uv=False)[1] < LEAST_SPREAD:
        raise InputError("Calibration needs speech from at least two azimuths that are neither alike nor opposite.")
    width = next(iter(takes.values())).shape[1]
    if any(audio.shape[1] != width or len(audio) < rate_hz for audio in takes.values()) or width < 2:
        raise InputError("Each recording needs the same two or more channels, and a second or more of speech.")
    array = array and array.heard_in(width)
    if array and isinstance(array.head, Measured):
        raise InputError(
            "An array with measured responses cannot be written to an array file. Use rotate_deg and mirror."
        )
    channels = list(array.channels if array else range(width))
    mics = {azimuth_deg: audio[:, channels] for azimuth_deg, audio in takes.items()}
    leads_s, trims = _leads(
        mics, rate_hz, array.aperture_m if array else UNKNOWN_APERTURE_M, bool(array and array.head)
    )
    if array is None:
        positions = (np.linalg.pinv(directions) @ leads_s).T * SOUND_SPEED
        along, across = np.linalg.svd(positions)[2]
        positions = np.outer(positions @ along, along) if np.ptp(positions @ across) < LINE_M else positions
        learnt = MicArray("The learnt array", positions.round(4), trims=tuple(trims.round(3)))
        result = Calibration(learnt, 0.0, False, _misfit(plane_wave_leads(positions, directions), leads_s))
    else:
        misfit, rotate_deg, mirror, order = _match(array, np.array(list(takes)), leads_s)
        placed = mounted(array, mirror, False, rotate_deg)
        placed = dataclasses.replace(
            placed,
            positions=placed.positions.round(5),
            channels=tuple(channels[m] for m in order),
            trims=tuple(trims[order].round(3)),
        )
        result = Calibration(placed, rotate_deg, mirror, misfit)
    if result.misfit > WORST_MISFIT:
        advice = " If they were right, leave out --array to learn the geometry." if array else ""
        raise InputError(
            f"The recordings do not fit those azimuths: {result.misfit:.0%} of the delays is unexplained.{advice}"
        )
    return result
