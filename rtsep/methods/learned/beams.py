"""An MVDR beamformer that adapts to the network's mask, and a fixed superdirective one beside it.

The target is described by its covariance with the reference microphone, and the rest by a full covariance. The
weights point the same way as Souden's, at half the cost. Both statistics fall back on the geometry: the steering
vector and the diffuse field. They are counted in frames of a bin's typical power.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtsep.dsp.levels import as_bits
from rtsep.dsp.method_frame import MethodFrame
from rtsep.methods.learned.whitener import Whitener, beam_weights, make_whitener, set_direction
from rtsep.runtime.cholesky import factorise, row_start
from rtsep.runtime.jit import Real1, Real2, Real3, Real4, Whole1, aligned, decay_per_step, kernel, zeros
from rtsep.runtime.lanes import LANES, TINY, conj, maximum, norm, pair, span, splat, sqrt
from rtsep.runtime.records import Record

MEMORY_S = 2.7  # longer nulls a steady interferer more deeply, and a new one later
TURN_MEMORY_S = 0.3  # of the target, when that is everyone: longer would keep the beam on the last one to speak
SOLVE_STEPS, TURN_SOLVE_STEPS = 8, 4  # each block of bins is solved once in this many frames
COMPRESSION = 8.0  # no frame counts for more than 1 + this many typical ones, so a bang is soon forgotten
# Frames that the geometry counts for: more gives a safer beam, and less a sharper one.
TARGET_PRIOR, REST_PRIOR, FIRST_REST_PRIOR = 0.3, 0.15, 5.0
LOADING, DIFFUSE_LOADING = 4e-5, 0.01  # less gives more directivity, and more of the microphones' own noise

HURRIED_WORK = 1024  # blocks times microphones squared that one frame may solve after a change of target

STEERED = 0  # the direction of both whiteners that follows the geometry
INTERFERER = 1  # the diffuse whitener's second direction
LEARNT = 1  # the adaptive whitener's direction for the first output; the second output's follows


class Progress(Record):
    solved: int = 0  # blocks so far
    overdue: int = 0  # blocks not yet solved since the statistics were dropped
    rest_prior: float = 0.0  # how much the diffuse field still counts for


class Beams(NamedTuple):
    located: bool  # the microphones' positions are known
    memory: float
    turn_memory: float
    diffuse_field: Real4  # (blocks, lower triangle, 2, LANES)
    rest: Real4  # (blocks, lower triangle, 2, LANES)
    target: Real4  # (outputs, mics, 2, bins)
    progress: Progress
    adaptive: Whitener
    diffuse: Whitener
    diffuse_mics: Whole1  # (blocks,) a bit for each microphone that was in use when `diffuse` was factorised
    balance: Real1  # (bins,) evidence for the target over that for the rest
    agreement: Real1  # (bins,) squared cosine between the learnt direction and the geometry's
    learnt: Real3  # (mics, 2, LANES) scratch
    ratios: Real2  # (outputs, LANES) scratch


def make_beams(coherence: NDArray[np.complex128], outputs: int, step_s: float, located: bool = True) -> Beams:
    """`coherence` (mics, mics, bins) is that of a diffuse field."""
    mics, _, bins = coherence.shape
    loaded = coherence + DIFFUSE_LOADING * np.eye(mics)[..., None]
    field = aligned(loaded[np.tril_indices(mics)].astype(complex).reshape(-1, bins // LANES, LANES).swapaxes(0, 1))
    return Beams(
        located=located,
        turn_memory=decay_per_step(step_s, TURN_MEMORY_S),
        memory=decay_per_step(step_s, MEMORY_S),
        diffuse_field=field,
        rest=zeros(*field.shape),
        target=zeros(outputs, mics, 2, bins),
        progress=Progress(),
        adaptive=make_whitener(mics, bins, 1 + outputs),
        diffuse=make_whitener(mics, bins, 2),
        diffuse_mics=zeros(bins // LANES, dtype=np.int64),
        balance=zeros(bins),
        agreement=zeros(bins),
        learnt=zeros(mics, 2, LANES),
        ratios=zeros(outputs, LANES),
    )


@kernel
def accumulate(beams: Beams, frame: MethodFrame, mask: Real1, kept: float) -> None:
    """Keep a share of the statistics and add this frame, shared out by `mask`. With none kept, start afresh."""
    memory, fresh = kept * beams.memory, 1 + COMPRESSION if kept else 0.0
    beams.progress.rest_prior = (
        max(beams.progress.rest_prior * beams.memory**4, REST_PRIOR) if kept else FIRST_REST_PRIOR
    )
    beams.progress.overdue = beams.progress.overdue if kept else len(beams.rest)
    target_memory = kept * beams.turn_memory if frame.now.everyone else memory
    spectra, every = frame.spectra, span(0)
    for block in range(len(beams.rest)):
        k = span(block * LANES)
        weight = fresh / (frame.power[k] + COMPRESSION * frame.typical[k] + TINY)
        for_target = weight * mask[k] * sqrt(mask[k])  # doubtful cells count for neither side
        for_rest = weight * (1 - mask[k]) * (1 - mask[k])
        for m in range(len(spectra)):
            row, weighted = beams.rest[block, row_start(m) :], spectra[m, :, k] * for_rest
            for n in range(m + 1):
                row[n, :, every] = row[n, :, every] * memory + weighted * conj(spectra[n, :, k])
        for output in range(frame.references.size):
            target, reference = beams.target[output], conj(spectra[frame.references[output], :, k]) * for_target
            for m in range(len(spectra)):
                target[m, :, k] = target[m, :, k] * target_memory + spectra[m, :, k] * reference


@kernel
def _solve_diffuse(beams: Beams, frame: MethodFrame, block: int) -> None:
    in_use, every, field, factor = frame.in_use, span(0), beams.diffuse_field[block], beams.diffuse.factor[block]
    if beams.diffuse_mics[block] != as_bits(in_use):
        beams.diffuse_mics[block] = as_bits(in_use)
        for m in range(in_use.size):
            for n in range(m + 1):
                at = row_start(m) + n
                factor[at, :, every] = field[at, :, every] * (1.0 if n == m else in_use[m] * in_use[n])
        factorise(factor)
    set_direction(beams.diffuse, block, STEERED, frame.steering, block * LANES)
    set_direction(beams.diffuse, block, INTERFERER, frame.interferer_steering, block * LANES)


@kernel
def _learn_directions(beams: Beams, frame: MethodFrame, block: int) -> None:
    """Aim a beam for each output, at the target as that output's reference microphone hears them.

    Each output's beam implies a ratio of target to rest, and the ears share the higher one. The far ear hears mostly
    reflections, so by its own ratio it would take in too much from the near ear, and the level cue would shrink.
    """
    in_use, every, k, noise = frame.in_use, span(0), span(block * LANES), beams.adaptive.noise
    highest = splat(TINY)
    for output in range(frame.references.size):
        target, reference = beams.target[output], frame.references[output]
        prior = conj(frame.steering[reference, :, k]) * (TARGET_PRIOR * in_use.size)
        power = target[reference, 0, k] + (frame.steering[reference, :, k] * prior).real + TINY
        scale = 1 / power
        for m in range(in_use.size):
            beams.learnt[m, :, every] = (target[m, :, k] + frame.steering[m, :, k] * prior) * (scale * in_use[m])
        set_direction(beams.adaptive, block, LEARNT + output, beams.learnt, 0)
        beams.ratios[output, every] = power / (noise[LEARNT + output, k] * noise[LEARNT + output, k])
        highest = maximum(highest, beams.ratios[output, every])
    for output in range(frame.references.size):
        noise[LEARNT + output, k] *= beams.ratios[output, every] / highest
        beam_weights(beams.adaptive, block, LEARNT + output, frame.weights[output])


@kernel
def _solve_block(beams: Beams, frame: MethodFrame, block: int) -> None:
    in_use, every, k = frame.in_use, span(0), span(block * LANES)
    rest, field = beams.rest[block], beams.diffuse_field[block]
    adaptive = beams.adaptive.factor[block]
    rest_power = splat(0.0)
    for m in range(in_use.size):
        rest_power += rest[row_start(m) + m, 0, every] * (1 / in_use.size)
    for m in range(in_use.size):
        for n in range(m + 1):
            at, coupled = row_start(m) + n, 1.0 if n == m else in_use[m] * in_use[n]
            adaptive[at, :, every] = (rest[at, :, every] + field[at, :, every] * beams.progress.rest_prior) * coupled
        adaptive[row_start(m) + m, 0, every] += LOADING * rest_power
    factorise(adaptive)
    set_direction(beams.adaptive, block, STEERED, frame.steering, block * LANES)
    _learn_directions(beams, frame, block)
    overlap, directions = pair(0.0, 0.0), beams.adaptive.directions[block]
    for m in range(in_use.size):
        overlap += conj(directions[STEERED, m, :, every]) * directions[LEARNT, m, :, every]
    beams.agreement[k] = norm(overlap)
    beams.balance[k] = (beams.target[0, frame.references[0], 0, k] + 1) / (rest_power + 1)


@kernel
def solve(beams: Beams, frame: MethodFrame) -> None:
    """Renew the weights of a few blocks, in turn, so that no frame carries much."""
    blocks = len(beams.rest)
    steps = TURN_SOLVE_STEPS if frame.now.everyone else SOLVE_STEPS
    count = max(blocks // steps, min(beams.progress.overdue, HURRIED_WORK * 16 // LANES // frame.in_use.size**2))
    for _ in range(count):
        _solve_block(beams, frame, beams.progress.solved % blocks)
        if beams.located:
            _solve_diffuse(beams, frame, beams.progress.solved % blocks)
        beams.progress.solved += 1
    beams.progress.overdue = max(beams.progress.overdue - count, 0)
