"""The mixture of Gaussians over the bins' bearings (Eq. 6), fitted by online EM on their histogram.

Where talkers are changes slowly, and who is speaking changes quickly. So means and spreads are fitted to a
histogram with a long memory, and the priors that the mask uses to one with a short memory.
"""

import math
from typing import NamedTuple

import numpy as np

from rtsep.dsp.angles import STEPS, turn, wrap
from rtsep.dsp.spatial.tuning import Tuning
from rtsep.runtime.jit import Real1, Real2, aligned, decay_per_step, inline, kernel, zeros
from rtsep.runtime.lanes import LANES, exp, maximum, span, splat, total

SLOTS = 6  # a component with no weight is a free slot
FLOOR = SLOTS  # the uniform component, which absorbs noise and reverberation
MERGE_DEG = 12.0  # less would split one talker in a live room, and more would join two neighbours
LEAST_SPREAD_DEG = 5.0  # keeps a component from collapsing onto one cell
BIRTH_DEG, BIRTH_SHARE, DEATH_SHARE = 7.0, 0.035, 0.02  # lower shares find a newcomer sooner, and more reflections
LEAST_SHARE, LEAST_PRESENCE = 0.07, 0.2  # for a component to be a source, over 0.6 s and now
LEAST_PROMINENCE = 1.7  # and its peak, over a flat histogram
INERTIA = 0.02  # share of the evidence that a component's last fit counts for


class Mixture(NamedTuple):
    span_deg: float
    slow_memory: float
    fast_memory: float
    least_floor: float
    most_spread_deg: float
    cells: Real1  # (STEPS,) bearing at the middle of each histogram cell
    slow: Real1  # (STEPS,) histograms
    fast: Real1
    prior: Real1  # (STEPS,) where sound is expected now, 0 to 1
    scratch: Real1
    shapes: Real2  # (SLOTS + 1, STEPS) each component's share of each cell
    mean_deg: Real1  # (SLOTS + 1,)
    spread_deg: Real1
    weight: Real1  # long-term share
    presence: Real1  # share of this frame: the paper's P_i
    lead_deg: Real1  # how far the latest evidence lies ahead of the mean


def make_mixture(span_deg: float, step_s: float, tuning: Tuning) -> Mixture:
    mixture = Mixture(
        span_deg=span_deg,
        slow_memory=decay_per_step(step_s, tuning.slow_s),
        fast_memory=decay_per_step(step_s, tuning.fast_s),
        least_floor=tuning.least_floor,
        most_spread_deg=tuning.most_spread_deg,
        cells=aligned((np.arange(STEPS) + 0.5) * span_deg / STEPS),
        slow=zeros(STEPS),
        fast=zeros(STEPS),
        prior=zeros(STEPS),
        scratch=zeros(STEPS),
        shapes=zeros(SLOTS + 1, STEPS),
        mean_deg=zeros(SLOTS + 1),
        spread_deg=zeros(SLOTS + 1),
        weight=zeros(SLOTS + 1),
        presence=zeros(SLOTS + 1),
        lead_deg=zeros(SLOTS + 1),
    )
    mixture.shapes[FLOOR] = 1 / STEPS
    mixture.weight[FLOOR] = mixture.presence[FLOOR] = tuning.least_floor > 0
    return mixture


@inline
def is_sounding(mixture: Mixture, i: int) -> bool:
    """Whether a component is a real source, speech or not, that is heard now."""
    prominence = mixture.span_deg * mixture.weight[i] / (math.sqrt(2 * math.pi) * max(mixture.spread_deg[i], 1.0))
    return mixture.weight[i] > LEAST_SHARE and prominence > LEAST_PROMINENCE and mixture.presence[i] > LEAST_PRESENCE


@kernel
def seed(mixture: Mixture, bearing_deg: float, weight: float) -> None:
    """Start a component at a bearing, unless one is near it or a stronger one would have to make room."""
    weakest = 0
    for i in range(SLOTS):
        if mixture.weight[i] and abs(turn(mixture.mean_deg[i], bearing_deg)) < MERGE_DEG:
            return
        weakest = i if mixture.weight[i] < mixture.weight[weakest] else weakest
    if mixture.weight[weakest] < weight:
        mixture.mean_deg[weakest], mixture.spread_deg[weakest] = bearing_deg, BIRTH_DEG
        mixture.weight[weakest] = mixture.presence[weakest] = weight


@kernel
def _expect(mixture: Mixture, histogram: Real1, shares: Real1) -> None:
    """The E-step: leave in `scratch` each cell's part of the histogram over the part that the mixture gives it."""
    scale = 1 / (histogram.sum() + 1e-9)
    for start in range(0, STEPS, LANES):
        c = span(start)
        expected = splat(1e-9)
        for i in range(SLOTS + 1):
            expected += shares[i] * mixture.shapes[i, c]
        mixture.scratch[c] = histogram[c] * scale / expected


@kernel
def _maximise(mixture: Mixture) -> None:
    for i in range(SLOTS + 1):
        if not mixture.weight[i]:
            continue
        zeroth = first = second = splat(0.0)
        for start in range(0, STEPS, LANES):
            c = span(start)
            share = mixture.weight[i] * mixture.shapes[i, c] * mixture.scratch[c]
            offset = turn(mixture.cells[c], mixture.mean_deg[i])
            zeroth += share
            first += share * offset
            second += share * offset * offset
        mass = total(zeroth)
        shift = total(first) / (mass + INERTIA)
        variance = (total(second) + INERTIA * mixture.spread_deg[i] ** 2) / (mass + INERTIA) - shift**2
        mixture.mean_deg[i] = wrap(mixture.mean_deg[i] + shift)
        mixture.spread_deg[i] = min(math.sqrt(max(variance, LEAST_SPREAD_DEG**2)), mixture.most_spread_deg)
        mixture.weight[i] = max(mass, mixture.least_floor if i == FLOOR else 1e-6)


@kernel
def _prune(mixture: Mixture) -> None:
    """Merge components that have met, and drop those that explain too little."""
    mean, spread, weight = mixture.mean_deg, mixture.spread_deg, mixture.weight
    for i in range(SLOTS):
        for j in range(i + 1, SLOTS):
            if weight[i] and weight[j] and abs(turn(mean[j], mean[i])) < MERGE_DEG:
                share = weight[j] / (weight[i] + weight[j])
                mean[i] = wrap(mean[i] + share * turn(mean[j], mean[i]))
                spread[i] += share * (spread[j] - spread[i])
                weight[i] += weight[j]
                mixture.presence[i] += mixture.presence[j]
                weight[j] = 0
        if weight[i] < DEATH_SHARE:
            weight[i] = mixture.presence[i] = 0


@kernel
def _give_birth(mixture: Mixture) -> None:
    """Start a component where the histogram most exceeds the mixture."""
    scale = 1 / (mixture.slow.sum() + 1e-9)
    excess = mixture.scratch
    for start in range(0, STEPS, LANES):
        c = span(start)
        excess[c] = mixture.slow[c] * scale
        for i in range(SLOTS + 1):
            excess[c] -= mixture.weight[i] * mixture.shapes[i, c]
    reach = int(BIRTH_DEG / mixture.span_deg * STEPS)
    most, where = np.float32(0), 0
    nearby, circle = np.float32(0), np.float32(mixture.span_deg == 360)
    for entering in range(-reach, STEPS + reach):  # a running sum over 2 * reach + 1 cells
        leaving = entering - 2 * reach - 1
        nearby += excess[entering] if 0 <= entering < STEPS else circle * excess[entering - STEPS * (entering > 0)]
        nearby -= 0 if leaving < -reach else excess[leaving] * (circle if leaving < 0 else np.float32(1))
        if entering >= reach and nearby > most:
            most, where = nearby, entering - reach
    if most > BIRTH_SHARE:
        seed(mixture, float(mixture.cells[where]), float(most))


@kernel
def count_bearings(bearing_deg: Real1, weight: Real1, span_deg: float, histogram: Real1) -> None:
    """Fill `histogram` (STEPS,) with a frame's bins."""
    histogram[:] = 0
    per_deg = np.float32(STEPS / span_deg)
    for k in range(bearing_deg.size):
        histogram[min(max(int(bearing_deg[k] * per_deg), 0), STEPS - 1)] += weight[k]


@kernel
def fit(mixture: Mixture, bearing_deg: Real1, weight: Real1) -> None:
    """One step of EM on a frame's bearings (bins,), warm-started from the last frame."""
    frame = mixture.scratch
    count_bearings(bearing_deg, weight, mixture.span_deg, frame)
    for start in range(0, STEPS, LANES):
        c = span(start)
        mixture.slow[c] = mixture.slow_memory * mixture.slow[c] + frame[c]
        mixture.fast[c] = mixture.fast_memory * mixture.fast[c] + frame[c]
    for i in range(SLOTS):
        if mixture.weight[i]:
            area = splat(0.0)
            for start in range(0, STEPS, LANES):
                offset = turn(mixture.cells[span(start)], mixture.mean_deg[i]) * (1 / mixture.spread_deg[i])
                mixture.shapes[i, span(start)] = exp(maximum(-0.5 * offset * offset, -30.0))
                area += mixture.shapes[i, span(start)]
            for start in range(0, STEPS, LANES):
                mixture.shapes[i, span(start)] *= 1 / total(area)

    presence = mixture.presence
    for i in range(SLOTS + 1):
        presence[i] = 0.5 * (presence[i] + mixture.weight[i]) + 0.05 if mixture.weight[i] else 0.0
    for _ in range(2):
        _expect(mixture, mixture.fast, presence)
        for i in range(SLOTS + 1):
            if presence[i]:
                share = moment = splat(0.0)
                for start in range(0, STEPS, LANES):
                    part = mixture.shapes[i, span(start)] * mixture.scratch[span(start)]
                    share += part
                    moment += part * turn(mixture.cells[span(start)], mixture.mean_deg[i])
                presence[i] *= total(share)
                mixture.lead_deg[i] = total(moment) / (total(share) + 1e-6)
        presence[FLOOR] = max(presence[FLOOR], mixture.least_floor)
    for start in range(0, STEPS, LANES):
        c = span(start)
        density = splat(0.0)
        for i in range(SLOTS):
            density += presence[i] * mixture.shapes[i, c]
        mixture.prior[c] = density / (density + 4 / STEPS)

    _expect(mixture, mixture.slow, mixture.weight)
    _maximise(mixture)
    _prune(mixture)
    _give_birth(mixture)
