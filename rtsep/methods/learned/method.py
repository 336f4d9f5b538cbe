"""The learned method's stages in order. It has three networks: for one talker, for everyone, and for one microphone."""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.method_frame import MethodFrame, pass_references, split_complex
from rtsep.methods.learned import features, mono_features
from rtsep.methods.learned.beams import Beams, accumulate, make_beams, solve
from rtsep.methods.learned.features import (
    ECHO,
    EDGE,
    IGNORED,
    RECENCY,
    UNLOCATED,
    WIDTH,
    describe_beams,
    describe_directions,
    describe_echo,
    describe_recency,
    make_features,
)
from rtsep.methods.learned.mono_features import MonoHistory, describe_mono, make_mono_history
from rtsep.methods.learned.network import DRY, GAIN, MASK, Network, clear, infer, make_network, shapes_for, size_of
from rtsep.methods.learned.voice_features import VOICE_FEATURES, VoiceHistory, describe_voice, make_voice_history
from rtsep.methods.learned.whitener import project
from rtsep.methods.models import Arrays, Shapes, model_for
from rtsep.methods.setup import Setup
from rtsep.runtime.jit import Real2, Real3, kernel, zeros
from rtsep.runtime.lanes import copy, fill
from rtsep.runtime.records import Record

KEPT_AFTER_MOVE = 0.4  # of the statistics, when the talker has moved: more would keep the beam on their old place
USUAL_WIDTH_DEG = 15.0
INPUTS = {
    "learned": WIDTH + 1 + VOICE_FEATURES,
    "learned-everyone": UNLOCATED + 1 + VOICE_FEATURES,
    "learned-mono": mono_features.MONO_FEATURES,
}


class MaskEstimator(NamedTuple):
    """A network with its inputs."""

    features: Real2
    network: Network


class Statistics(Record):
    stale: bool = True  # they are of another talker, or from before a time with one microphone


class Learned(NamedTuple):
    output_place: float  # where in the frame the output is taken from, 0 to 1
    statistics: Statistics
    beams: Beams
    beam: Real3  # (1, 2, bins + 2 * EDGE) the spectrum that the gain is for
    voice: VoiceHistory
    history: MonoHistory
    one_talker: MaskEstimator
    everyone: MaskEstimator
    mono: MaskEstimator  # also serves an array that has one microphone left

    @split_complex
    @kernel
    def estimate(self, frame: MethodFrame) -> None:
        statistics, alone = self.statistics, frame.now.microphones < 2
        statistics.stale |= frame.now.restart or alone
        if not frame.now.scale:  # digital silence teaches nothing
            return
        if alone:
            _estimate_mono(self, frame)
        else:
            _estimate_array(self, frame, statistics.stale)
            statistics.stale = False


@kernel
def _drive_beams(estimator: MaskEstimator, beams: Beams, frame: MethodFrame, stale: bool) -> None:
    """Run an array's network, and give its mask back to the beams."""
    network, bins = estimator.network, frame.gain.size
    if stale:
        clear(network)
    infer(network, estimator.features)
    accumulate(beams, frame, network.outputs[MASK], KEPT_AFTER_MOVE if frame.now.moved and not stale else 1.0)
    copy(network.outputs[GAIN, :bins], frame.gain)
    copy(network.outputs[DRY, :bins], frame.dry)


@kernel
def _estimate_array(learned: Learned, frame: MethodFrame, stale: bool) -> None:
    beams, bins = learned.beams, frame.gain.size
    estimator = learned.everyone if frame.now.everyone else learned.one_talker
    inputs = estimator.features
    if stale:
        accumulate(beams, frame, frame.dry, 0.0)
    solve(beams, frame)
    project(beams.adaptive, frame.spectra)
    describe_beams(inputs, learned.beam, frame, beams)
    if beams.located:
        project(beams.diffuse, frame.spectra)
        describe_directions(inputs, frame, beams)
    describe_recency(learned.beam, learned.output_place, inputs[RECENCY])
    describe_echo(inputs[ECHO:], frame)
    describe_voice(inputs[-VOICE_FEATURES:], learned.beam, learned.voice)
    if frame.now.everyone:
        copy(frame.ignored, inputs[IGNORED])
    else:
        fill(inputs[WIDTH, :bins], (min(frame.now.width_deg, 55.0) - USUAL_WIDTH_DEG) / 20)
    _drive_beams(estimator, beams, frame, stale)
    if frame.now.everyone:
        copy(estimator.network.outputs[MASK, :bins], frame.speech)
        frame.now.knows_speech = True


@kernel
def _estimate_mono(learned: Learned, frame: MethodFrame) -> None:
    estimator = learned.mono
    pass_references(frame.weights, frame.references)
    describe_mono(estimator.features, learned.beam, learned.output_place, frame, learned.history)
    infer(estimator.network, estimator.features)
    copy(estimator.network.outputs[GAIN, : frame.gain.size], frame.gain)


def shapes_of(kind: str) -> Shapes:
    return lambda arrays: shapes_for(INPUTS[kind], size_of(arrays))


def make_learned(setup: Setup, weights: dict[str, Arrays] | None = None) -> Learned:
    """Training passes the `weights` that it has reached, by their kind."""
    timing = setup.layout.timing
    delay_share = timing.overlap / timing.size

    def estimator(kind: str, constants: int, mics: int) -> MaskEstimator:
        arrays = (weights or {}).get(kind) or model_for(setup.config, kind, shapes_of(kind), setup.layout.array)
        inputs = make_features(INPUTS[kind], constants, setup.frequency_hz, mics, 32 * delay_share)
        return MaskEstimator(features=inputs, network=make_network(arrays))

    everyone = estimator("learned-everyone", features.CONSTANTS, setup.mics)
    everyone.features[UNLOCATED, : setup.bins] = not setup.located
    return Learned(
        output_place=1 - delay_share / 2,
        statistics=Statistics(),
        beams=make_beams(np.moveaxis(setup.diffuse_coherence(), 0, 2), setup.outputs, setup.step_s, setup.located),
        beam=zeros(1, 2, setup.bins + 2 * EDGE),
        voice=make_voice_history(setup.bins, timing.bin_hz, setup.step_s),
        history=make_mono_history(setup.bins, timing.bin_hz, setup.step_s),
        one_talker=estimator("learned", features.CONSTANTS, setup.mics),
        everyone=everyone,
        mono=estimator("learned-mono", mono_features.CONSTANTS, 2),
    )
