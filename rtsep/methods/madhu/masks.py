"""A delay-and-sum beam (Eq. 10), filtered by the posterior that each cell is the talker's (Eq. 9)."""

import math
from typing import NamedTuple

from rtsep.dsp.method_frame import MethodFrame, pass_references, split_complex
from rtsep.dsp.parameter import LiveSetting
from rtsep.methods.madhu.cepstral import Smoother, make_smoother, smooth
from rtsep.methods.madhu.published import FrameModel, fit_frame, make_frame_model
from rtsep.methods.setup import Setup
from rtsep.runtime.jit import Real1, Real3, Real4, Whole1, kernel
from rtsep.runtime.lanes import LANES, TINY, conj, copy, norm, span, splat, where

THRESHOLD = 0.75  # of the binary mask: wrongly kept cells cost more than lost ones
PUBLISHED_THRESHOLD = 0.5  # the talker is more likely than not
KEEP_ALL = -1.0


class Mask(NamedTuple):
    threshold: float  # the posterior is rounded at this, unless it is NaN
    smooths: bool
    smoother: Smoother


@kernel
def delay_and_sum(steering: Real3, references: Whole1, weights: Real4) -> None:
    """Weights (outputs, mics, 2, bins) that pass `steering` just as each reference microphone hears it."""
    mics, _, bins = steering.shape
    for start in range(0, bins, LANES):
        k = span(start)
        length = splat(TINY)
        for m in range(mics):
            length += norm(steering[m, :, k])
        for output in range(references.size):
            reference = conj(steering[references[output], :, k]) * (1 / length)
            for m in range(mics):
                weights[output, m, :, k] = steering[m, :, k] * reference


@kernel
def _fill_filter(mask: Mask, frame: MethodFrame, steering: Real3, posterior: Real1, smoothing: float) -> None:
    if frame.in_use.sum() < 2:
        pass_references(frame.weights, frame.references)
        return
    delay_and_sum(steering, frame.references, frame.weights)
    if math.isnan(mask.threshold):
        copy(posterior, frame.gain)
    else:
        for start in range(0, posterior.size, LANES):
            frame.gain[span(start)] = where(posterior[span(start)] > mask.threshold, 1.0, 0.0)
    if mask.smooths:
        smooth(mask.smoother, frame.gain, frame.power, smoothing)


class MaskedBeam(NamedTuple):
    """On the directions and the posterior that the pipeline gives every method."""

    mask: Mask
    smoothing: LiveSetting

    @split_complex
    @kernel
    def estimate(self, frame: MethodFrame) -> None:
        _fill_filter(self.mask, frame, frame.steering, frame.posterior, self.smoothing.value)


class PublishedBeam(NamedTuple):
    """On a mixture of its own, fitted as the paper states."""

    mask: Mask
    smoothing: LiveSetting
    model: FrameModel

    @split_complex
    @kernel
    def estimate(self, frame: MethodFrame) -> None:
        fit_frame(self.model, frame)
        _fill_filter(self.mask, frame, self.model.steering.vector, self.model.posterior.mask, self.smoothing.value)


def _make(setup: Setup, threshold: float = math.nan, smooths: bool = False) -> MaskedBeam | PublishedBeam:
    published = setup.config.as_published
    smoother = make_smoother(setup.bins, setup.layout.timing.bin_hz, setup.step_s, published)
    mask, smoothing = Mask(threshold=threshold, smooths=smooths, smoother=smoother), LiveSetting("smoothing")
    return PublishedBeam(mask, smoothing, make_frame_model(setup)) if published else MaskedBeam(mask, smoothing)


def make_dsb(setup: Setup) -> MaskedBeam | PublishedBeam:
    return _make(setup, threshold=KEEP_ALL)


def make_binary(setup: Setup) -> MaskedBeam | PublishedBeam:
    return _make(setup, threshold=PUBLISHED_THRESHOLD if setup.config.as_published else THRESHOLD)


def make_soft(setup: Setup) -> MaskedBeam | PublishedBeam:
    return _make(setup)


def make_smoothed(setup: Setup) -> MaskedBeam | PublishedBeam:
    return _make(setup, smooths=True)
