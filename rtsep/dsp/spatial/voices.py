"""Where speech is coming from: the steered response summed over the bins, each counted as far as it is speech.

On real arrays one talker's bins scatter widely, and reflections have bins of their own. Summed over the whole band,
the response still has one peak at any moment, and it is nearly always a talker's.
"""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.angles import STEPS
from rtsep.dsp.method_frame import MethodFrame
from rtsep.dsp.spatial.doa import Localiser
from rtsep.dsp.spatial.mixture import SLOTS, Mixture, count_bearings
from rtsep.runtime.jit import Real1, Real2, aligned, decay_per_step, kernel, zeros
from rtsep.runtime.lanes import LANES, norm, span, splat, total
from rtsep.runtime.records import Record

MEMORY_S = 0.035  # of the response: longer is steadier, but blurs two who talk at once into one between them
HOLD = 0.3  # of its slow mean, which keeps the leading direction through a pause, but delays the next talker
NEGLIGIBLE = 0.002  # bins' worth of speech, in a block of bins
ECHO_LEFT = 0.1  # of the echo's power may remain after cancelling, and sounds like speech
BACKGROUND_EVERY, BACKGROUND_S = 8, 1.0  # frames, and its memory
EVEN_SHARE = 0.15  # of a component's evidence that is speech, at which it is as likely a voice as not


class Speech(Record):
    amount: float = 0.0  # how many bins' worth are starting, with the response's memory
    power: float = 0.0  # of this frame's speech, at the input's own level
    frames: int = 0
    background_amount: float = 0.0  # bins' worth in the background's response
    leading_deg: float = 0.0  # the bearing that it comes from, or last came from


class Voices(NamedTuple):
    memory: float
    background_memory: float
    heeded: Real1  # (STEPS + 1,) 0 in a direction that is ignored, else 1
    response: Real1  # (STEPS + 1,) above its mean over directions
    slow_response: Real1
    background: Real1  # the response of what is not speech, such as a fan
    fast: Real1  # (STEPS,) the mixture's two histograms again, of speech alone
    slow: Real1
    voiced: Real1  # (SLOTS,) how likely each of the mixture's components is to be a voice
    now: Speech
    weight: Real1  # (bins,) the rest is scratch
    sums: Real2  # (STEPS + 1, LANES)
    latest: Real1  # (STEPS + 1,)


def make_voices(bins: int, step_s: float) -> Voices:
    return Voices(
        memory=decay_per_step(step_s, MEMORY_S),
        background_memory=decay_per_step(BACKGROUND_EVERY * step_s, BACKGROUND_S),
        heeded=aligned(np.ones(STEPS + 1)),
        response=zeros(STEPS + 1),
        slow_response=zeros(STEPS + 1),
        background=zeros(STEPS + 1),
        fast=zeros(STEPS),
        slow=zeros(STEPS),
        voiced=zeros(SLOTS),
        now=Speech(),
        weight=zeros(bins),
        sums=zeros(STEPS + 1, LANES),
        latest=zeros(STEPS + 1),
    )


@kernel
def _add_sums(voices: Voices, stride: int) -> None:
    """Add the sums over the searched rows to `latest`, with a parabola for the rows between them, and clear them."""
    sums, count = voices.sums, STEPS // stride
    for n in range(count + 1):
        sums[n, 0] = total(sums[n, span(0)])
    for n in range(count):
        below, here, above, beyond = sums[max(n - 1, 0), 0], sums[n, 0], sums[n + 1, 0], sums[min(n + 2, count), 0]
        bend = (here + above - below - beyond) * np.float32(0.25)
        for offset in range(stride):
            share = np.float32(offset / stride)
            voices.latest[n * stride + offset] += here + share * (above - here + (1 - share) * bend)
    voices.latest[STEPS] += sums[count, 0]
    for n in range(count + 1):
        sums[n, span(0)] = splat(0.0)


@kernel
def _sum_responses(voices: Voices, localiser: Localiser) -> None:
    """Fill `latest`. Squaring a bin's response narrows its peak."""
    voices.latest[:] = 0
    every, summing = span(0), 0  # the stride of the blocks that are in the sums
    for block in range(localiser.strides.size):
        weight, stride = voices.weight[span(block * LANES)], localiser.strides[block]
        if total(weight) < NEGLIGIBLE:
            continue
        if summing and stride != summing:
            _add_sums(voices, summing)
        summing, response = stride, localiser.responses[block]
        for n in range(STEPS // stride + 1):
            voices.sums[n, every] += weight * response[n + 1, every] * response[n + 1, every]
    if summing:
        _add_sums(voices, summing)


@kernel
def _share(shape: Real1, part: Real1, whole: Real1) -> float:
    above = below = splat(0.0)
    for start in range(0, STEPS, LANES):
        c = span(start)
        above += shape[c] * part[c]
        below += shape[c] * whole[c]
    return total(above) / (total(below) + 1e-12)


@kernel
def _find_voiced(voices: Voices, localiser: Localiser, mixture: Mixture, speech: Real1) -> None:
    for start in range(0, speech.size, LANES):
        k = span(start)
        voices.weight[k] = localiser.weight[k] * speech[k] * speech[k]
    count_bearings(localiser.bearing, voices.weight, mixture.span_deg, voices.latest)
    for start in range(0, STEPS, LANES):
        c = span(start)
        voices.fast[c] = mixture.fast_memory * voices.fast[c] + voices.latest[c]
        voices.slow[c] = mixture.slow_memory * voices.slow[c] + voices.latest[c]
    for i in range(SLOTS):
        shape = mixture.shapes[i]
        share = max(_share(shape, voices.fast, mixture.fast), _share(shape, voices.slow, mixture.slow))
        voices.voiced[i] = share**2 / (share**2 + EVEN_SHARE**2)


@kernel
def _learn_background(voices: Voices, localiser: Localiser, frame: MethodFrame) -> None:
    amount = splat(0.0)
    for start in range(0, frame.power.size, LANES):
        k = span(start)
        other = (1 - frame.speech[k]) * frame.onset[k]
        voices.weight[k] = other * other * other * other
        amount += voices.weight[k]
    _sum_responses(voices, localiser)
    voices.now.background_amount = voices.background_memory * voices.now.background_amount + total(amount)
    for row in range(STEPS + 1):
        voices.background[row] = voices.background_memory * voices.background[row] + voices.latest[row]


@kernel
def find_voices(voices: Voices, localiser: Localiser, mixture: Mixture, frame: MethodFrame) -> None:
    """Add a frame, once its speech is known. Onsets count most, since they are direct sound.

    A bin that is only partly speech also points at the background, so that part is taken out again.
    """
    if frame.now.everyone:
        _find_voiced(voices, localiser, mixture, frame.speech)
    now, amount, mixed, power = voices.now, splat(0.0), splat(0.0), splat(0.0)
    now.frames += 1
    if now.frames % BACKGROUND_EVERY == 0:
        _learn_background(voices, localiser, frame)
    for start in range(0, frame.power.size, LANES):
        k = span(start)
        speech, onset = frame.speech[k] * (1 - frame.ignored[k]), frame.onset[k] * frame.onset[k]
        if frame.now.has_echo:
            speech *= frame.power[k] / (frame.power[k] + ECHO_LEFT * norm(frame.echo[:, k]))
        voices.weight[k] = speech * speech * onset * onset
        amount += voices.weight[k]
        mixed += voices.weight[k] * (1 - frame.speech[k])
        power += speech * frame.power[k]
    _sum_responses(voices, localiser)
    for row in range(STEPS + 1):
        voices.latest[row] -= voices.background[row] * total(mixed) / (now.background_amount + 1e-9)
    now.amount += (1 - voices.memory) * (total(amount) - now.amount)
    now.power = total(power) / frame.now.scale**2 if frame.now.scale else 0.0
    mean, leading = voices.latest[:STEPS].sum() / STEPS, 0.0
    for row in range(STEPS + 1):
        latest = voices.latest[row] - mean
        voices.response[row] += (1 - voices.memory) * (latest - voices.response[row])
        voices.slow_response[row] += (1 - mixture.slow_memory) * (latest - voices.slow_response[row])
        score = (voices.response[row] + HOLD * voices.slow_response[row]) * voices.heeded[row]
        if score > leading:
            now.leading_deg, leading = row * mixture.span_deg / STEPS, score
