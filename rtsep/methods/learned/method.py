"""The learned method's stages in order, for an array and for one microphone."""

import functools
from typing import NamedTuple

from rtsep.dsp.method_frame import MethodFrame, pass_references, split_complex
from rtsep.methods.learned import features, mono_features
from rtsep.methods.learned.beams import Beams, accumulate, make_beams, solve
from rtsep.methods.learned.features import EDGE, describe_array, describe_recency, make_features
from rtsep.methods.learned.mono_features import MonoHistory, describe_mono, make_mono_history
from rtsep.methods.learned.network import DRY, GAIN, MASK, Network, clear, expected_shapes, infer, make_network
from rtsep.methods.learned.whitener import project
from rtsep.methods.models import Arrays, Shapes, model_for
from rtsep.methods.setup import Setup
from rtsep.runtime.jit import Real2, Real3, kernel, outline, zeros
from rtsep.runtime.lanes import copy
from rtsep.runtime.records import Record

KEPT_AFTER_MOVE = 0.4  # of the statistics, when the talker has moved: more would keep the beam on their old place
ARRAY_RECENCY, MONO_RECENCY = features.RECENCY, mono_features.RECENCY
INPUTS = {"learned": features.ARRAY_FEATURES, "learned-mono": mono_features.MONO_FEATURES}


class MaskEstimator(NamedTuple):
    """A network with its inputs."""

    output_place: float  # where in the frame the output is taken from, 0 to 1
    beam: Real3  # (1, 2, bins + 2 * EDGE)
    features: Real2
    network: Network


class Statistics(Record):
    stale: bool = True  # they are of another talker, or from before a time with one microphone


@outline
def _estimate_array(estimator: MaskEstimator, beams: Beams, frame: MethodFrame, stale: bool) -> None:
    network, bins = estimator.network, frame.gain.size
    if stale:
        accumulate(beams, frame, network.outputs[MASK], 0.0)
        clear(network)
    solve(beams, frame)
    project(beams.adaptive, frame.spectra)
    project(beams.diffuse, frame.spectra)
    describe_array(estimator.features, estimator.beam, frame, beams)
    describe_recency(estimator.beam, estimator.output_place, estimator.features[ARRAY_RECENCY])
    infer(network, estimator.features)
    accumulate(beams, frame, network.outputs[MASK], KEPT_AFTER_MOVE if frame.now.moved and not stale else 1.0)
    copy(network.outputs[GAIN, :bins], frame.gain)
    copy(network.outputs[DRY, :bins], frame.dry)


@outline
def _estimate_mono(estimator: MaskEstimator, history: MonoHistory, frame: MethodFrame) -> None:
    describe_mono(estimator.features, estimator.beam, frame, history)
    describe_recency(estimator.beam, estimator.output_place, estimator.features[MONO_RECENCY])
    infer(estimator.network, estimator.features)
    copy(estimator.network.outputs[GAIN, : frame.gain.size], frame.gain)


class Learned(NamedTuple):
    statistics: Statistics
    beams: Beams
    array: MaskEstimator
    history: MonoHistory
    mono: MaskEstimator  # also serves an array that has one microphone left

    @split_complex
    @kernel
    def estimate(self, frame: MethodFrame) -> None:
        statistics, alone = self.statistics, frame.now.microphones < 2
        statistics.stale |= frame.now.restart or alone
        if not frame.now.scale:  # digital silence teaches nothing
            return
        if alone:
            pass_references(frame.weights, frame.references)
            _estimate_mono(self.mono, self.history, frame)
        else:
            _estimate_array(self.array, self.beams, frame, statistics.stale)
            statistics.stale = False


def shapes_of(kind: str) -> Shapes:
    return functools.partial(expected_shapes, INPUTS[kind])


def _make_estimator(setup: Setup, kind: str, mics: int, weights: Arrays | None) -> MaskEstimator:
    weights = weights or model_for(setup.config, kind, shapes_of(kind))
    delay_share = setup.layout.timing.overlap / setup.layout.timing.size
    return MaskEstimator(
        output_place=1 - delay_share / 2,
        beam=zeros(1, 2, setup.bins + 2 * EDGE),
        features=make_features(INPUTS[kind], setup.frequency_hz, mics, 32 * delay_share),
        network=make_network(weights),
    )


def make_learned(setup: Setup, weights: dict[str, Arrays] | None = None) -> Learned:
    """Training passes the `weights` that it has reached, by their kind."""
    given = weights or {}
    return Learned(
        statistics=Statistics(),
        beams=make_beams(setup.diffuse_coherence().transpose(1, 2, 0), setup.outputs, setup.step_s),
        array=_make_estimator(setup, "learned", setup.mics, given.get("learned")),
        history=make_mono_history(setup.bins, setup.layout.timing.bin_hz, setup.step_s),
        mono=_make_estimator(setup, "learned-mono", 2, given.get("learned-mono")),
    )
