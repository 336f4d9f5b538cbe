"""Diagnose an array from a few seconds of its audio."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rtsep.arrays.geometry import MicArray
from rtsep.arrays.heads import SOUND_SPEED, Floats, unit_vectors
from rtsep.errors import InputError
from rtsep.lab import delays
from rtsep.lab.metrics import decibels
from rtsep.lab.take import Take
from rtsep.processor import Audio

SHORTEST_S = 1.0
DEAD_DB, NOISY_DB, MISMATCH_DB, HEAD_MISMATCH_DB = 25.0, 10.0, 4.0, 9.0
SILENT_DB = -200.0
CLIPPED_SHARE, COPY_DB = 2e-4, -60.0
UNLIKE_BELOW, ALIKE_ABOVE = 0.4, 0.7
SEGMENT_FRAMES, BEST_SEGMENTS = 16, 12
LEAST_DIRECTNESS = 0.3  # of a segment's correlations, for it to hold one clear source
POOR_FIT, GOOD_FIT, CLEAR_GAIN = 0.75, 0.9, 0.33
NEAR_M, AROUND_A_BODY = (0.6, 0.8, 1.0, 1.4, 2.5), 1.3
WIDE_DB_PER_M = 3.0  # a near talker is louder at the near end


@dataclass(frozen=True)
class Finding:
    kind: str
    channel: int | None
    message: str  # the problem and its fix


@dataclass(frozen=True)
class Diagnosis:
    levels_db: list[float]  # of every channel, in dB FS
    findings: list[Finding]
    geometry_fit: float | None  # 1 if one direction explains every pair's delay; None if nobody spoke clearly
    best_channels: list[int] | None  # a better order than the array's, if there is one


def _waveform_faults(audio: Audio, levels_db: Floats, clipped_share: Floats) -> Iterator[tuple[int, str, str]]:
    alive = levels_db[levels_db > SILENT_DB]
    middle_db = np.sort(alive)[len(alive) // 2] if alive.size else 0.0
    products = audio.T.astype(float) @ audio
    for m in range(len(products)):
        residues = 1 - products[m, :m] ** 2 / (products[m, m] * np.diag(products)[:m] + 1e-300)
        if levels_db[m] < middle_db - DEAD_DB:
            how = "silent" if levels_db[m] <= SILENT_DB else f"{middle_db - levels_db[m]:.0f} dB below the others"
            yield m, "dead", f"is dead: {how}. Check its mixer level and its wiring."
        elif (decibels(np.maximum(residues, 0)) < COPY_DB).any():
            yield (
                m,
                "duplicated",
                "is a copy of an earlier channel, not a microphone of its own. Check the firmware and the routing.",
            )
        elif clipped_share[m] > CLIPPED_SHARE:
            yield m, "clipped", f"is clipped in {clipped_share[m]:.2%} of its samples. Turn its input gain down."


def _spectral_faults(
    spectra: delays.Spectra, frequency_hz: Floats, mismatch_db: float
) -> Iterator[tuple[int, str, str]]:
    power = np.abs(spectra) ** 2
    speech_db = decibels(power[:, :, (frequency_hz > 150) & (frequency_hz < 1500)].mean(1)).mean(1)
    floor_db = decibels(np.percentile(power[:, :, frequency_hz > 100], 15, axis=1)).mean(1)
    correlation = delays.low_correlation(spectra, frequency_hz)
    likeness, signs = np.abs(correlation - np.eye(len(spectra))).max(1), delays.polarities(correlation)
    gain_db, floor_db = (level - np.sort(level)[(len(level) - 1) // 2] for level in (speech_db, floor_db))
    for m in range(len(spectra)):
        unlike = len(spectra) > 2 and likeness[m] < UNLIKE_BELOW and np.median(likeness) > ALIKE_ABOVE
        if (floor_db[m] > NOISY_DB and floor_db[m] > gain_db[m] + 3) or (unlike and floor_db[m] > NOISY_DB):
            yield (
                m,
                "noisy",
                f"is noisy: its quiet moments are {floor_db[m]:.0f} dB above the others'. Check its wiring and power.",
            )
        elif unlike or (len(spectra) > 2 and floor_db[m] < gain_db[m] - NOISY_DB):
            yield (
                m,
                "not raw",
                "is not a raw microphone: it seems to be processed audio or playback. Map another channel.",
            )
        elif signs[m] < 0:
            yield m, "inverted", "has its polarity inverted. Swap its wires, or let `rtsep calibrate` correct it."
        elif abs(gain_db[m]) > mismatch_db:
            yield (
                m,
                "gain",
                f"is {gain_db[m]:+.0f} dB against the others. Match the gains, or let `rtsep calibrate` do so.",
            )


def _orders(order: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Every order of a few microphones; of many, those one swap away."""
    if len(order) <= 5:
        yield from itertools.permutations(order)
    for first, second in itertools.combinations(range(len(order)), 2) if len(order) > 5 else ():
        swapped = list(order)
        swapped[first], swapped[second] = order[second], order[first]
        yield tuple(swapped)


def _all_around(array: MicArray) -> Floats:
    """Directions, evenly spread as the array hears them, however it stands. A flat one's two faces are alike."""
    _, extents, axes = np.linalg.svd(np.vstack([array.positions - array.positions.mean(0), np.zeros(3)]))
    tilts_deg = np.degrees(np.arccos(np.linspace(0, 1, 15)))
    if extents[2] > 0.01 * extents[0]:
        tilts_deg = np.arange(-80.0, 81, 10)
    return unit_vectors(np.arange(0, 360, 3)[:, None], tilts_deg).reshape(-1, 3) @ axes


def _possible_leads(array: MicArray) -> Floats:
    """From any direction; for a wide array from nearby too, and for a bare list of positions around a body."""
    if array.head:
        return delays.predicted_leads(array, unit_vectors(np.arange(0, 360, 2), 0))
    directions = _all_around(array)
    leads_s = delays.predicted_leads(array, directions)
    sources = [distance_m * directions[::4, None] for distance_m in NEAR_M if distance_m < 8 * array.aperture_m]
    near_s = [-np.linalg.norm(at - array.positions + array.positions.mean(0), axis=2) / SOUND_SPEED for at in sources]
    return np.vstack([leads_s, AROUND_A_BODY * leads_s[::4], *near_s])


def _geometry(
    array: MicArray, used: list[int], spectra: delays.Spectra, frequency_hz: Floats
) -> tuple[float, float, tuple[int, ...]] | None:
    """The fit as mapped, the best fit of any order, and that order: the microphone whose place each signal takes."""
    phases, longest_s = delays.onset_phases(spectra, frequency_hz), max(1.5 * array.aperture_m, 0.4) / SOUND_SPEED
    starts = np.arange(0, max(phases.shape[1] - SEGMENT_FRAMES, 1), SEGMENT_FRAMES)
    strength = np.add.reduceat((np.abs(phases[0]) ** 2).sum(1), starts)
    segments = (
        phases[:, start : start + SEGMENT_FRAMES] for start in starts[np.argsort(-strength)[: 2 * BEST_SEGMENTS]]
    )
    found = np.array([delays.correlations(segment, frequency_hz, longest_s) for segment in segments])
    directness = found.max(3)[:, *np.triu_indices(len(used), 1)].mean(1)
    clear = [index for index in np.argsort(-directness)[:BEST_SEGMENTS] if directness[index] > LEAST_DIRECTNESS]
    if not clear:
        return None
    leads_s, found, directness = _possible_leads(array)[:, used], found[clear], directness[clear]

    def fit(order: tuple[int, ...], every: int = 1) -> float:
        return float(np.mean(delays.look_up(found[::every], leads_s[:, order]).max(1) / directness[::every]))

    best = given = tuple(range(len(used)))
    coarse = 1 if len(used) <= 8 else len(clear)
    for _ in range(len(used)):
        rated = {
            order: fit(order, coarse) - 0.002 * np.not_equal(order, given).sum() for order in [best, *_orders(best)]
        }
        best, before = max(rated, key=lambda order: rated[order]), best
        if best == before:
            break
    return fit(given), fit(best), best


def _levels_db(audio: Audio) -> Floats:
    return np.maximum(decibels(audio.var(0, dtype=float)), SILENT_DB)


def _microphone_faults(
    heard: Audio, clipped_share: Floats, spectra: delays.Spectra, frequency_hz: Floats, array: MicArray | None
) -> list[tuple[int, str, str]]:
    """Each as the microphone, the kind of fault, and the rest of a sentence about it."""
    faults = list(_waveform_faults(heard, _levels_db(heard), clipped_share))
    used = [m for m in range(len(spectra)) if all(m != faulty or kind == "clipped" for faulty, kind, _ in faults)]
    mismatch_db = MISMATCH_DB + WIDE_DB_PER_M * (array.aperture_m if array else 0)
    if len(used) > 1:
        found = _spectral_faults(spectra[used], frequency_hz, HEAD_MISMATCH_DB if array and array.head else mismatch_db)
        faults += [(used[m], kind, text) for m, kind, text in found]
    return sorted(faults)


def _map_advice(array: MicArray, levels_db: Floats) -> list[Finding]:
    sounding = np.flatnonzero(levels_db > max(float(levels_db.max()) - DEAD_DB, SILENT_DB)).tolist()
    spare = [channel for channel in sounding if channel not in array.channels]
    advice = f"Channels {spare} carry sound but are not mapped. " * bool(spare) + array.notes.get("hint", "")
    return [Finding("channel map", None, advice.strip())] if advice else []


def _judge_geometry(
    array: MicArray, used: list[int], given: float, best: float, order: tuple[int, ...]
) -> tuple[list[Finding], list[int] | None]:
    if given >= POOR_FIT:
        return [], None
    if best <= min(GOOD_FIT, max(POOR_FIT, given + CLEAR_GAIN)):
        problem = f"The audio fits the geometry of {array.name} poorly ({given:.0%}). "
        return [Finding("geometry", None, problem + "Check the preset and the unit, or use `rtsep calibrate`.")], None
    better = list(array.channels)
    for signal, place in zip(used, order, strict=True):
        better[used[place]] = array.channels[signal]
    problem = f"The order seems wrong: `channels: {better}` fits {best:.0%}, and the present order {given:.0%}. "
    return [Finding("order", None, problem + "`rtsep calibrate` settles it.")], better


def diagnose(take: Take, array: MicArray | None) -> Diagnosis:
    """`take` has every capture channel. With no array, each is taken to be a microphone."""
    audio, rate_hz = take.audio, take.rate_hz
    if len(audio) < SHORTEST_S * rate_hz:
        raise InputError(f"A check needs at least {SHORTEST_S:g} s of audio, with someone speaking.")
    channels = list(array.channels if array else range(audio.shape[1]))
    findings = [
        Finding("not finite", channel, f"Channel {channel} holds samples that are not numbers. Check what wrote it.")
        for channel in channels
        if not take.is_finite[channel]
    ]
    levels_db, heard = _levels_db(audio), audio[:, channels] * np.array(array.trims if array else 1, np.float32)
    spectra, frequency_hz = delays.spectra_of(heard, rate_hz)
    faults = _microphone_faults(heard, take.clipped_share[channels], spectra, frequency_hz, array)
    findings += [Finding(kind, channels[m], f"Channel {channels[m]} {text}") for m, kind, text in faults]
    if array and any(kind in ("dead", "duplicated", "not raw") for _, kind, _ in faults):
        findings += _map_advice(array, levels_db)
    used = [m for m in range(len(channels)) if all(m != bad or kind in ("clipped", "gain") for bad, kind, _ in faults)]
    fits = _geometry(array, used, spectra[used], frequency_hz) if array and len(used) > 1 else None
    misfits, better = _judge_geometry(array, used, *fits) if array and fits else ([], None)
    return Diagnosis(levels_db.tolist(), findings + misfits, fits[0] if fits else None, better)


def picture(array: MicArray, columns: int = 41, rows: int = 13) -> str:
    """The array from above, with each microphone shown as its channel."""
    flat = array.positions[:, :2] - (array.positions[:, :2].max(0) + array.positions[:, :2].min(0)) / 2
    scale = min((columns - 3) / 2 / (np.abs(flat[:, 0]).max() + 1e-9), (rows - 1) / (np.abs(flat[:, 1]).max() + 1e-9))
    rows = 2 * round(np.abs(flat[:, 1]).max() * scale / 2) + 1
    grid = [[" "] * (columns + 2) for _ in range(rows)]
    for (x, y), channel in zip(flat * scale, array.channels, strict=True):
        line, at = grid[rows // 2 - round(y / 2)], columns // 2 + round(x)
        while at < len(line) and "".join(line[max(at - 1, 0) : at + len(str(channel)) + 1]).strip():
            at += 1
        line[at : at + len(str(channel))] = str(channel)
    lines = ["".join(line) + ("  > 0°" if index == rows // 2 else "") for index, line in enumerate(grid)]
    return "\n".join(line.rstrip() for line in [" " * (columns // 2) + "^ 90°", *lines])
