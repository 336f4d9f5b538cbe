"""What the network sees of a single microphone: levels against their past, and what marks a voice."""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.method_frame import MethodFrame
from rtsep.methods.learned.features import EDGE, describe_echo, describe_recency, level, ratio
from rtsep.methods.learned.voice_features import VOICE_FEATURES, VoiceHistory, describe_voice, make_voice_history
from rtsep.runtime.jit import Real1, Real2, Real3, aligned, kernel
from rtsep.runtime.lanes import LANES, maximum, minimum, span

LOUDNESS, NOVELTY, ONSET, OVER_FLOOR, RECENCY, VOICE = range(6)
CONSTANTS = VOICE + VOICE_FEATURES
ECHO = CONSTANTS + 4
MONO_FEATURES = ECHO + 2
FLOOR_RISE_DB_PER_S = 6.0  # quicker would find a new noise sooner, and climb into a long vowel


class MonoHistory(NamedTuple):
    floor_rise: float
    floor: Real1  # (bins,) follows the troughs of the power
    voice: VoiceHistory


def make_mono_history(bins: int, bin_hz: float, step_s: float) -> MonoHistory:
    return MonoHistory(
        floor_rise=10 ** (FLOOR_RISE_DB_PER_S * step_s / 10),
        floor=aligned(np.full(bins, 1e6)),
        voice=make_voice_history(bins, bin_hz, step_s),
    )


@kernel
def describe_mono(features: Real2, beam: Real3, output_place: float, frame: MethodFrame, history: MonoHistory) -> None:
    """Fill every row that changes. `beam` is scratch."""
    for start in range(0, frame.power.size, LANES):
        k = span(start)
        power, trough = frame.power[k], maximum(frame.recent[k], 1e-3 * frame.typical[k])
        beam[0, :, span(EDGE + start)] = frame.spectra[frame.references[0], :, k]
        history.floor[k] = minimum(history.floor[k] * history.floor_rise, trough)
        features[LOUDNESS, k] = level(power)
        features[NOVELTY, k] = ratio(power, frame.typical[k]) + 0.5
        features[ONSET, k] = ratio(power, frame.recent[k]) + 0.3
        features[OVER_FLOOR, k] = ratio(power, history.floor[k]) - 0.5
    describe_recency(beam, output_place, features[RECENCY])
    describe_voice(features[VOICE:], beam, history.voice)
    describe_echo(features[ECHO:], frame)
