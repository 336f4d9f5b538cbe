"""Keep the wearer in touch with the room. It follows the method, and mixes the raw microphones back in.

The rest is turned down deeply only while the talker speaks and nothing rises well above them. Otherwise it stays at
`awareness_db`, each ear from its own microphone, so an alarm or a call keeps its direction.
"""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rtsep.dsp.method_frame import MethodFrame, beamform, split_complex
from rtsep.dsp.parameter import LiveSetting
from rtsep.runtime.jit import Real1, Real3, Whole1, aligned, decay_per_step, kernel, rate_per_step, zeros
from rtsep.runtime.lanes import LANES, largest, norm, span, splat, total
from rtsep.runtime.records import Record

if TYPE_CHECKING:
    from rtsep.methods.setup import Setup

OCTAVE_EDGES = (16, 32, 64, 128)  # in bins, from 500 Hz
SMOOTH_S, PEAK_FALL_DB_PER_S = 0.04, 1.5
SPEAKING_SHARE, PAUSE_S = 0.1, 0.8  # of the power is kept while the talker speaks, and a longer pause is a silence
ABOVE_DB, OCTAVE_ABOVE_DB = 6.0, 10.0  # the talker's peaks: over all bands, and in one octave
LEAST_OCTAVE_SHARE = 0.02  # of the talker's peak, that any octave counts as holding
TONE_OCTAVE, TONE_SHARE = 2, 0.1  # from 1 kHz, only a tone puts this share of the talker's peak into one bin
HOLD_S, CLOSING_S = 0.7, 0.03
OCTAVE_HOLD = 5.0  # times as long as the sound has lasted, so that an "s" does not open an octave for long
MARGIN_DB = 0.5  # what the method keeps may be out of phase with the microphone


class Talker(Record):
    quiet_s: float = math.inf  # since they last spoke


class Awareness(NamedTuple):
    step_s: float
    smoothing: float
    peak_memory: float
    closing: float
    awareness_db: LiveSetting
    max_attenuation_db: LiveSetting
    octave: Whole1  # of each block of bins
    beams: Real3  # (outputs, 2, bins) scratch
    # Each of these has a place for each octave, and a last one for all together. Powers are at the input's own level.
    kept: Real1
    removed: Real1
    tone: Real1  # removed from the strongest bin
    strongest: Real1  # scratch
    peak: Real1  # of what is kept
    risen: Real1  # the peak of what was removed, since that rose above the talker
    open_s: Real1  # for how much longer
    openness: Real1  # 0 to 1
    talker: Talker

    @split_complex
    @kernel
    def estimate(self, frame: MethodFrame) -> None:
        _measure(self, frame)
        is_speaking = self.kept[-1] > SPEAKING_SHARE * self.removed[-1]
        self.talker.quiet_s = 0.0 if is_speaking else self.talker.quiet_s + self.step_s
        for place in range(self.kept.size):
            _follow_rises(self, place)
            is_open = self.open_s[place] > 0 or self.talker.quiet_s > PAUSE_S
            self.openness[place] = 1.0 if is_open else self.openness[place] * self.closing
        usual = 10 ** (-self.max_attenuation_db.value / 20)  # is mixed in later anyway
        floor = min(10 ** ((MARGIN_DB - self.awareness_db.value) / 20), 1.0)
        more = (floor - usual) / (1 - usual) if self.awareness_db.value < self.max_attenuation_db.value else 0.0
        for block in range(self.octave.size):
            k, share = span(block * LANES), more * max(self.openness[self.octave[block]], self.openness[-1])
            frame.gain[k] *= 1 - share
            frame.dry[k] = frame.dry[k] * (1 - share) + share


@kernel
def _follow_rises(state: Awareness, place: int) -> None:
    """Hold a place open after a sound has risen above the talker, unless the talker then proves to be as loud."""
    is_octave = place < state.kept.size - 1
    state.peak[place] = max(state.peak[place] * state.peak_memory, state.kept[place])
    peak = max(state.peak[place], LEAST_OCTAVE_SHARE * state.peak[-1])
    bar = peak * 10 ** ((OCTAVE_ABOVE_DB if is_octave else ABOVE_DB) / 10)
    is_tone = place >= TONE_OCTAVE and state.tone[place] > TONE_SHARE * state.peak[-1]
    if state.talker.quiet_s <= PAUSE_S and (state.removed[place] > bar or is_tone):
        state.risen[place] = max(state.risen[place], state.removed[place])
        state.open_s[place] = min(state.open_s[place] + OCTAVE_HOLD * state.step_s, HOLD_S) if is_octave else HOLD_S
    elif state.open_s[place] > 0 and (is_octave or state.risen[place] > bar):
        state.open_s[place] -= state.step_s
    else:
        state.open_s[place] = state.risen[place] = 0.0


@kernel
def _measure(state: Awareness, frame: MethodFrame) -> None:
    beamform(frame.weights, frame.spectra, state.beams)
    weight = state.smoothing / frame.now.scale**2 if frame.now.scale else 0.0
    for place in range(state.kept.size):
        state.kept[place] *= 1 - state.smoothing
        state.removed[place] *= 1 - state.smoothing
        state.strongest[place] = 0
    for block in range(state.octave.size):
        k, kept, removed = span(block * LANES), splat(0.0), splat(0.0)
        for output in range(len(state.beams)):
            heard = frame.spectra[frame.references[output], :, k]
            out = state.beams[output, :, k] * frame.gain[k] + heard * frame.dry[k]
            kept += norm(out)
            removed += norm(heard - out)
        for place in (state.octave[block], -1):
            state.kept[place] += weight * total(kept)
            state.removed[place] += weight * total(removed)
        state.strongest[state.octave[block]] = max(state.strongest[state.octave[block]], largest(removed))
    for place in range(state.kept.size):
        state.tone[place] = (1 - state.smoothing) * state.tone[place] + weight * state.strongest[place]


def make_awareness(setup: Setup) -> Awareness:
    places = len(OCTAVE_EDGES) + 2
    return Awareness(
        step_s=setup.step_s,
        smoothing=rate_per_step(setup.step_s, SMOOTH_S),
        peak_memory=10 ** (-PEAK_FALL_DB_PER_S * setup.step_s / 10),
        closing=decay_per_step(setup.step_s, CLOSING_S),
        awareness_db=LiveSetting("awareness_db"),
        max_attenuation_db=LiveSetting("max_attenuation_db"),
        octave=aligned(np.searchsorted(OCTAVE_EDGES, np.arange(0, setup.bins, LANES), "right"), np.int64),
        beams=zeros(setup.outputs, 2, setup.bins),
        kept=zeros(places),
        removed=zeros(places),
        tone=zeros(places),
        strongest=zeros(places),
        peak=zeros(places),
        risen=zeros(places),
        open_s=zeros(places),
        openness=zeros(places),
        talker=Talker(),
    )
