"""MMSE reconstruction of unreliable cells under a Gaussian mixture of clean log spectra (Raj and Singh 2005).

A cell is reliable with the mask's probability. Where it is not, the speech is only known to lie below the mixture.
As Weiss and Ellis publish it, nothing at all is known of it there, so the estimate may lie above the mixture.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtsep.dsp.method_frame import MethodFrame, beamform, split_complex
from rtsep.dsp.windows import BINS
from rtsep.methods.models import Arrays, model_for
from rtsep.methods.setup import Setup
from rtsep.runtime.jit import Real1, Real2, Real3, aligned, inline, kernel, rate_per_step, zeros
from rtsep.runtime.lanes import LANES, Lanes, clip, exp, log, maximum, norm, sigmoid, span, splat, sqrt, total
from rtsep.runtime.records import Record

LEVEL_RISE_S, LEVEL_FALL_S = 0.1, 4.0  # a syllable's rise, and a pause between sentences
MODEL_HZ = (np.arange(BINS) + 0.5) * 8000 / BINS  # the bins of a model, which is trained at 16 kHz
LEAST_POWER = 1e-6  # against the speech level
HIDDEN_RANGE = 6.0  # nepers over which a masked cell's speech may lie; it makes the two likelihoods comparable
NEGLIGIBLE = 6.0  # nepers below the best component
GROUP = 4  # likelihoods multiplied before each logarithm


class Heard(Record):
    power: float = 0.0
    frames: int = 0


class SpeechLevel(NamedTuple):
    rise: float
    fall: float
    per_bin: float  # a bin's share of 8 kHz
    now: Heard
    observed: Real1  # (bins,) log power over that level


class Reconstructor(NamedTuple):
    bounded: bool  # the speech lies below the mixture
    log_weights: Real1  # (components,)
    means: Real2  # (bins, components)
    precisions: Real2  # (bins, components) 1 / deviation
    component_means: Real2  # (components, bins)
    component_deviations: Real2
    scores: Real1  # (components,) scratch
    hidden: Real1  # (bins,) scratch


def expected_shapes(arrays: Arrays) -> dict[str, tuple[int, ...]]:
    count = len(arrays["weights"])
    if not count or count % 16 or (arrays["weights"] < 0).any() or (arrays["deviations"] < 0.01).any():
        raise ValueError("it needs a multiple of 16 components, with positive weights and deviations")
    return {"weights": (count,), "means": (count, BINS), "deviations": (count, BINS)}


def make_speech_level(frequency_hz: NDArray[np.floating], step_s: float) -> SpeechLevel:
    return SpeechLevel(
        rise=rate_per_step(step_s, LEVEL_RISE_S),
        fall=rate_per_step(step_s, LEVEL_FALL_S),
        per_bin=float(frequency_hz[1] - frequency_hz[0]) / 8000,
        now=Heard(),
        observed=zeros(frequency_hz.size),
    )


def make_reconstructor(arrays: Arrays, frequency_hz: NDArray[np.floating], as_published: bool = False) -> Reconstructor:
    means, deviations = (
        np.array([np.interp(frequency_hz, MODEL_HZ, row) for row in arrays[name]]) for name in ("means", "deviations")
    )
    return Reconstructor(
        bounded=not as_published,
        log_weights=aligned(np.log(arrays["weights"] + 1e-20)),
        means=aligned(means.T),
        precisions=aligned(1 / deviations.T),
        component_means=aligned(means),
        component_deviations=aligned(deviations),
        scores=zeros(len(means)),
        hidden=zeros(frequency_hz.size),
    )


@kernel
def observe(level: SpeechLevel, power: Real1, mask: Real1) -> None:
    """Fill `observed`. The level follows the peaks of the masked power, so clean training speech is scaled alike."""
    speech = splat(0.0)
    for start in range(0, power.size, LANES):
        speech += power[span(start)] * mask[span(start)]
    excess = total(speech) * level.per_bin - level.now.power
    level.now.frames += 1
    level.now.power += max(level.rise if excess > 0 else level.fall, 1 / level.now.frames) * excess
    for start in range(0, power.size, LANES):
        level.observed[span(start)] = log(power[span(start)] * (1 / (level.now.power + 1e-4)) + LEAST_POWER)


@inline
def _share_below(deviations: Lanes) -> Lanes:
    """The normal distribution function, within 2e-4."""
    return sigmoid(deviations * (1.5976 + 0.070566 * deviations * deviations))


@inline
def _shortfall(deviations: Lanes) -> Lanes:
    """How many deviations the mean of a Gaussian that is cut off at `deviations` lies below the cut, within 0.03."""
    return 0.5 * (deviations + sqrt(deviations * deviations + 2.546 - clip(0.53 * deviations, -1.2, 2.546)))


@kernel
def reconstruct(model: Reconstructor, observed: Real1, mask: Real1) -> None:
    """Replace `mask` by the gain that takes each cell to its estimate. If bounded, it never exceeds one."""
    scores, bins = model.scores, observed.size
    for start in range(0, scores.size, LANES):
        scores[span(start)] = model.log_weights[span(start)]
    for first in range(0, bins, GROUP):
        for start in range(0, scores.size, LANES):
            c, product = span(start), splat(1.0)
            for k in range(first, first + GROUP):
                apart = clip((observed[k] - model.means[k, c]) * model.precisions[k, c], -6.0, 6.0)
                reliable = exp(-0.5 * apart * apart) * model.precisions[k, c] * (mask[k] / math.sqrt(2 * math.pi))
                missing = _share_below(apart) * (1 / HIDDEN_RANGE) if model.bounded else splat(1.0)
                product *= reliable + missing * (1 - mask[k]) + 1e-4
            scores[c] += log(product)
    best, mass = scores[scores.argmax()], 0.0
    model.hidden[:] = 0
    for component in range(scores.size):
        if scores[component] > best - NEGLIGIBLE:
            posterior = math.exp(scores[component] - best)
            mass += posterior
            for start in range(0, bins, LANES):
                b, deviation = span(start), model.component_deviations[component, span(start)]
                apart = (observed[b] - model.component_means[component, b]) / deviation
                model.hidden[b] += posterior * deviation * (maximum(_shortfall(apart), 0.0) if model.bounded else apart)
    for start in range(0, bins, LANES):
        b = span(start)
        mask[b] = exp((mask[b] - 1) * model.hidden[b] * (0.5 / mass))


class Reconstruction(NamedTuple):
    """Runs after any method, and rewrites its gain."""

    level: SpeechLevel
    model: Reconstructor
    beam: Real3  # (1, 2, bins) scratch
    power: Real1  # scratch

    @split_complex
    @kernel
    def estimate(self, frame: MethodFrame) -> None:
        if frame.now.scale:
            beamform(frame.weights[:1], frame.spectra, self.beam)
            for start in range(0, frame.gain.size, LANES):
                k = span(start)
                self.power[k], frame.gain[k] = norm(self.beam[0, :, k]), clip(frame.gain[k], 0.0, 1.0)
            observe(self.level, self.power, frame.gain)
            reconstruct(self.model, self.level.observed, frame.gain)


def make_reconstruction(setup: Setup) -> Reconstruction:
    arrays = model_for(setup.config, "gmm", expected_shapes)
    return Reconstruction(
        level=make_speech_level(setup.frequency_hz, setup.step_s),
        model=make_reconstructor(arrays, setup.frequency_hz, setup.config.as_published),
        beam=zeros(1, 2, setup.bins),
        power=zeros(setup.bins),
    )
