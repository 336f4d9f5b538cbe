"""What every estimator starts from: the spectra up to about 8 kHz, made independent of the input level."""

import math
from typing import NamedTuple

import numpy as np

from rtsep.runtime.jit import Real1, Real3, Whole1, aligned, kernel, rate_per_step, zeros
from rtsep.runtime.lanes import LANES, TINY, norm, span, splat
from rtsep.runtime.records import Record

SILENT = 1e-24
LEVEL_RISE_S, LEVEL_FALL_S = 0.16, 2.5  # the level rides on the peaks of speech; a quicker fall would lift pauses
LEVEL_HEADROOM = 6.0  # nepers of power: a louder frame takes the level up with it at once
TYPICAL_S, RECENT_S = 1.5, 0.05  # a few words, and the start of a syllable


class RunningLevel(Record):
    log_power: float = 0.0
    frames: int = 0  # that were not digital silence
    scale: float = 0.0  # that this frame was multiplied by; 0 in digital silence


class Levels(NamedTuple):
    rise: float
    fall: float
    typical_rate: float
    recent_rate: float
    running: RunningLevel
    in_use: Real1  # (mics,) 1, or 0 for a faulty microphone
    references: Whole1  # (outputs,) the microphone that each output stands for
    mic_power: Real1  # (mics,) mean over bins, before scaling
    spectra: Real3  # (mics, 2, bins) scaled
    power: Real1  # (bins,) their mean power
    typical: Real1  # (bins,) its long-term mean
    recent: Real1  # (bins,) its short-term mean
    onset: Real1  # (bins,) near 1 where sound is just starting, so that little of it is reverberation


def make_levels(mics: int, bins: int, references: list[int], step_s: float) -> Levels:
    return Levels(
        rise=rate_per_step(step_s, LEVEL_RISE_S),
        fall=rate_per_step(step_s, LEVEL_FALL_S),
        typical_rate=rate_per_step(step_s, TYPICAL_S),
        recent_rate=rate_per_step(step_s, RECENT_S),
        running=RunningLevel(),
        in_use=aligned(np.ones(mics)),
        references=aligned(references, np.int64),
        mic_power=zeros(mics),
        spectra=zeros(mics, 2, bins),
        power=zeros(bins),
        typical=zeros(bins),
        recent=zeros(bins),
        onset=zeros(bins),
    )


@kernel
def as_bits(in_use: Real1) -> int:
    """A bit for each microphone in use, by which to tell whether any has come or gone."""
    bits = 0
    for m in range(in_use.size):
        bits += int(in_use[m]) << m
    return bits


@kernel
def normalise(levels: Levels, spectra: Real3, late: Real3) -> None:
    """Fill `levels` from the first microphones of `spectra`, less their `late` reverberation.

    Their power is as health.py has measured it.
    """
    mics, _, bins = levels.spectra.shape
    loudness = count = 0.0
    for m in range(mics):
        loudness += levels.in_use[m] * levels.mic_power[m]
        count += levels.in_use[m]
    running, scale, typical_rate = levels.running, 0.0, 0.0
    if loudness > SILENT:
        running.frames += 1
        excess = math.log(loudness / count) - running.log_power
        rate = max(levels.rise if excess > 0 else levels.fall, 1 / running.frames)
        running.log_power += max(rate * excess, excess - LEVEL_HEADROOM)
        scale = math.exp(-running.log_power / 2)
        typical_rate = max(levels.typical_rate, 1 / running.frames)
    running.scale = scale
    for start in range(0, bins, LANES):
        k = span(start)
        power = splat(TINY)
        for m in range(mics):
            heard = spectra[m, :, k] - late[m, :, k] if start < late.shape[2] else spectra[m, :, k]
            levels.spectra[m, :, k] = heard * (scale * levels.in_use[m])
            power += norm(levels.spectra[m, :, k]) * (1 / count)
        levels.power[k] = power
        levels.onset[k] = power / (power + levels.recent[k])
        levels.typical[k] += typical_rate * (power - levels.typical[k])
        levels.recent[k] += levels.recent_rate * (power - levels.recent[k])
