"""A direction for every bin, by narrowband SRP-PHAT (Eq. 4), and a weight that says how usable it is (K')."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtsep.dsp.angles import STEPS, nearest_row, turn
from rtsep.dsp.levels import Levels, as_bits
from rtsep.dsp.method_frame import MethodFrame
from rtsep.dsp.spatial.tuning import Tuning
from rtsep.runtime.jit import Real1, Real2, Real3, Short6, Whole1, Whole2, aligned, decay_per_step, kernel, zeros
from rtsep.runtime.lanes import (
    LANES,
    TINY,
    absolute,
    clip,
    conj,
    exp,
    log,
    maximum,
    norm,
    pair,
    span,
    splat,
    sqrt,
    total,
    where,
)
from rtsep.runtime.records import Counter, Record

UNIT = 32767.0  # the table is 16-bit, which keeps it in the cache
STRIDES = (1, 2, 3, 4, 6)
SAMPLING_LOSS = 0.2  # the most response that may be lost half-way between two searched rows
ALIAS_RESPONSE = 0.85  # a second peak this high cannot be told from the true one in a real room
UNALIASED = 1.1  # mean number of directions that sound alike, up to which a bin is in the paper's set K'
ERROR_RAD = 0.12  # phase error of a typical bin
USABLE_DEG = 60.0  # a bin with this much bearing error counts half
END_WEIGHT = 0.2  # noise piles up at the two ends of a line array's range
HEIGHT_S, HEIGHT_REACH_DEG = 1.0, 12.0
MISLED_WEIGHT = 0.03  # of a bin in which a talker above the array seems to be somewhere else
HEIGHT_BIAS = 0.01  # per ring: reverberation alone makes a talker seem higher
ONSET_POWER, LOUDNESS_POWER = 11.0, 0.25  # as in the ear's precedence effect, first arrivals decide a direction
GUARD_DEG = 10.0  # between the sector and what counts as elsewhere


class Localiser(NamedTuple):
    span_deg: float
    by_phase: bool  # PHAT, in a free field; a head's level differences are kept instead
    weigh_bins: bool
    searched_bins: int
    frames: Counter
    height_memory: float
    table: Short6  # (rings of elevation, blocks of bins, rows, mics, 2, LANES) unit steering vectors
    slots: Whole2  # (blocks, rows) where each row lies in `table`: the searched ones first, so they are read in order
    strides: Whole1  # (blocks,) rows between searched directions: low bins need few
    rings: Whole1  # (rows,) the elevation at which each direction is searched
    ring_scores: Real2  # (rows, rings)
    error_deg: Real1  # (bins,) typical error of a bearing
    aliases: Real1  # (bins,) mean number of directions that sound alike
    usable: Real1  # (bins,)
    pull: Real1  # (bins,)
    unit: Real3  # (mics, 2, bins) the frame with its magnitudes taken out
    responses: Real3  # (blocks, rows + 2, LANES) at the searched rows, from the second place on
    around: Real2  # (3, LANES) scratch: the responses below, at and above the peak
    away_deg: Real1  # (rows,) scratch
    bearing: Real1  # (bins,) the result
    weight: Real1  # (bins,) its evidence
    inside: Real1  # (bins,) largest response in the sector
    outside: Real1  # (bins,) and elsewhere


class Source(Record):
    """What a steering vector was last made for."""

    row: int = -1
    ring: int = 0
    in_use: int = 0  # a bit for each microphone


class Steering(NamedTuple):
    source: Source
    vector: Real3  # (mics, 2, bins)


def make_steering(mics: int, bins: int) -> Steering:
    return Steering(source=Source(), vector=zeros(mics, 2, bins))


def _resolution(level: NDArray[np.complex64], span_deg: float) -> tuple[NDArray[np.floating], ...]:
    """From unit vectors (rows, mics, bins): each bin's mean and largest curvature per squared radian, and aliases."""
    step = np.radians(span_deg / STEPS)
    alike = np.abs(np.einsum("dmk,dmk->dk", level[1:], level[:-1].conj()).astype(complex)) ** 2
    norms = (np.abs(level.astype(complex)) ** 2).sum(1)
    curvature = np.maximum(-np.log(np.maximum(alike / (norms[1:] * norms[:-1]), 1e-3)), 1e-7) / step**2
    by_bin = level.transpose(2, 0, 1)
    high = np.abs(by_bin[:, STEPS // 16 :: STEPS // 8].conj() @ by_bin.transpose(0, 2, 1)) ** 2 > ALIAS_RESPONSE
    lobes = (high[..., 1:] & ~high[..., :-1]).sum(2) + (high[..., 0] if span_deg < 360 else 0)
    return curvature.mean(0), curvature.max(0), np.maximum(lobes, 1).mean(1)


def _robustness(vectors: NDArray[np.complex64], span_deg: float) -> NDArray[np.floating]:
    """For each bin, the share of talkers, at their worst elevation, whom a level search puts in the right place."""
    rows = np.arange(0, STEPS, 6)
    heard = vectors[:, rows].transpose(3, 0, 1, 2).conj()
    found = np.abs(heard.reshape(len(heard), -1, heard.shape[3]) @ vectors[0].transpose(2, 1, 0)).argmax(2)
    error_deg = np.abs(turn((found.reshape(heard.shape[:3]) - rows) * span_deg / STEPS, 0))
    return (error_deg <= HEIGHT_REACH_DEG).mean(2).min(1)


def make_localiser(
    vectors: NDArray[np.complex64], span_deg: float, by_phase: bool, step_s: float, tuning: Tuning
) -> Localiser:
    """`vectors` (rings, rows, mics, bins) are of unit length; ring 0 is level with the array."""
    vectors = vectors if tuning.search_heights else vectors[:1]
    rings, rows, mics, bins = vectors.shape
    mean_curvature, top_curvature, aliases = _resolution(vectors[0], span_deg)
    widest = np.degrees(2 * np.sqrt(SAMPLING_LOSS / top_curvature.reshape(-1, LANES).max(1))) / (span_deg / STEPS)
    strides = [max(stride for stride in STRIDES if stride <= max(limit, 1)) for limit in widest]
    orders = np.argsort(np.arange(rows) % np.array(strides)[:, None], kind="stable")
    blocks = vectors.reshape(rings, rows, mics, -1, LANES).transpose(0, 3, 1, 2, 4)
    blocks = blocks[:, np.arange(len(orders))[:, None], orders]
    error_deg = np.minimum(np.degrees(ERROR_RAD / np.sqrt(mean_curvature)), 90)
    usable = 1 / (1 + (error_deg / USABLE_DEG) ** 2) / aliases
    if rings > 1:
        usable *= np.maximum(_robustness(vectors, span_deg) ** 6, MISLED_WEIGHT)
    return Localiser(
        span_deg=span_deg,
        by_phase=by_phase,
        weigh_bins=tuning.weigh_bins,
        searched_bins=tuning.searched_bins,
        frames=Counter(),
        height_memory=decay_per_step(step_s, HEIGHT_S),
        table=aligned(np.rint(blocks * np.float32(UNIT)), np.int16),
        slots=aligned(np.argsort(orders), np.int64),
        strides=aligned(strides, np.int64),
        rings=zeros(rows, dtype=np.int64),
        ring_scores=zeros(rows, rings),
        error_deg=aligned(error_deg),
        aliases=aligned(aliases),
        usable=aligned(usable if tuning.weigh_bins else aliases <= np.maximum(UNALIASED, aliases.min())),
        pull=aligned(tuning.alias_pull * np.minimum(aliases - 1, 1)),
        unit=zeros(mics, 2, bins),
        responses=zeros(len(strides), rows + 2, LANES),
        around=zeros(3, LANES),
        away_deg=zeros(rows),
        bearing=zeros(bins),
        weight=zeros(bins),
        inside=zeros(bins),
        outside=zeros(bins),
    )


@kernel
def _strip_magnitudes(localiser: Localiser, levels: Levels | MethodFrame) -> None:
    mics, _, bins = levels.spectra.shape
    count = levels.in_use.sum()
    for start in range(0, bins, LANES):
        k = span(start)
        for m in range(mics):
            value = levels.spectra[m, :, k]
            power = norm(value) + TINY if localiser.by_phase else levels.power[k]
            localiser.unit[m, :, k] = conj(value) * (1 / sqrt(power * (UNIT**2 * count**2 / mics)))


@kernel
def _respond(localiser: Localiser, block: int) -> None:
    """Fill one block of `responses`.

    In a free field, the opposite direction's vector is the conjugate, so the same four sums give both responses.
    """
    stride, rings, response = localiser.strides[block], localiser.rings, localiser.responses[block]
    every, k = span(0), span(block * LANES)
    count, circle = STEPS // stride, localiser.span_deg == 360
    for n in range(count if circle else count + 1):
        opposite = (n + count // 2 if 2 * n < count else n - count // 2) if circle else count - n
        paired = localiser.by_phase and rings[n * stride] == rings[opposite * stride]
        if paired and opposite < n:
            continue
        vector = localiser.table[rings[n * stride], block, n]
        by_real = by_imag = pair(0.0, 0.0)
        for m in range(len(vector)):
            by_real += vector[m, 0, every] * localiser.unit[m, :, k]
            by_imag += vector[m, 1, every] * localiser.unit[m, :, k]
        if paired:
            response[opposite + 1, every] = norm(pair(by_real.real + by_imag.imag, by_real.imag - by_imag.real))
        response[n + 1, every] = norm(pair(by_real.real - by_imag.imag, by_real.imag + by_imag.real))
    if circle:
        response[count + 1, every] = response[1, every]
    response[0, every] = response[count if circle else 2, every]
    response[count + 2, every] = response[2 if circle else count, every]


@kernel
def localise(
    localiser: Localiser, levels: Levels | MethodFrame, prior: Real1, centre_deg: float, width_deg: float
) -> None:
    """Fill bearing, weight, inside and outside. `prior` (STEPS,), from 0 to 1, settles aliased bins."""
    _strip_magnitudes(localiser, levels)
    localiser.frames.value += 1
    around, away_deg, every = localiser.around, localiser.away_deg, span(0)
    step_deg, circle = localiser.span_deg / STEPS, localiser.span_deg == 360
    for row in range(away_deg.size):
        away_deg[row] = abs(turn(row * step_deg, centre_deg))
    for block in range(localiser.strides.size):
        k, stride, response = span(block * LANES), localiser.strides[block], localiser.responses[block]
        if block * LANES >= localiser.searched_bins and (block * LANES // 16 + localiser.frames.value) % 2:
            continue
        _respond(localiser, block)
        best, pull = splat(-1.0), localiser.pull[k]
        index = inside = outside = here_index = splat(0.0)
        near_deg, far_deg = np.float32(max(width_deg, stride * step_deg) / 2), np.float32(width_deg + GUARD_DEG)
        for n in range(STEPS // stride + 1):
            here = response[n + 1, every]
            score = here + pull * prior[min(n * stride, STEPS - 1)]
            best, index = maximum(score, best), where(score > best, here_index, index)
            here_index += 1
            if away_deg[n * stride] > far_deg:
                outside = maximum(outside, here)
            elif away_deg[n * stride] <= near_deg:
                inside = maximum(inside, here)
        around[1, every] = index
        for lane in range(LANES):
            rows = response[int(around[1, lane]) :]
            around[0, lane], around[1, lane], around[2, lane] = rows[0, lane], rows[1, lane], rows[2, lane]
        below, peak, above = around[0, every], around[1, every], around[2, every]
        offset = clip(0.5 * (above - below) / maximum(2 * peak - above - below, 1e-6), -1.0, 1.0)
        bearing = (index + offset) * (stride * step_deg)
        salience = exp(ONSET_POWER * log(levels.onset[k] + 0.01) + LOUDNESS_POWER * log(levels.power[k]))
        weight = localiser.usable[k] * salience * peak * peak
        if circle:
            bearing = turn(bearing, 180.0) + 180
        else:
            weight *= where(absolute(bearing - 90) > 89.9, END_WEIGHT, 1.0)
        localiser.bearing[k] = bearing
        localiser.weight[k] = weight if localiser.weigh_bins else localiser.usable[k]
        localiser.inside[k], localiser.outside[k] = inside, outside


@kernel
def follow_height(localiser: Localiser, bearing_deg: float) -> None:
    """Search around a talker's bearing at the elevation that has suited their bins best."""
    rings, blocks, rows, mics = localiser.table.shape[:4]
    row, every = nearest_row(bearing_deg, localiser.span_deg), span(0)
    reach = int(HEIGHT_REACH_DEG / localiser.span_deg * STEPS)
    scores = localiser.ring_scores
    best = 0
    for ring in range(rings):
        fit = splat(0.0)
        for block in range(blocks):
            k = span(block * LANES)
            beam = pair(0.0, 0.0)
            for m in range(mics):
                beam += localiser.table[ring, block, localiser.slots[block, row], m, :, every] * localiser.unit[m, :, k]
            near = absolute(turn(localiser.bearing[k], bearing_deg)) < HEIGHT_REACH_DEG
            fit += where(near, localiser.weight[k], 0.0) * norm(beam) * norm(beam)
        scores[row, ring] = localiser.height_memory * scores[row, ring] + total(fit) * (1 - HEIGHT_BIAS * ring)
        best = ring if scores[row, ring] > scores[row, best] else best
    for other in range(rows):
        apart = abs(other - row)
        if apart <= reach or (localiser.span_deg == 360 and STEPS - apart <= reach):
            localiser.rings[other] = best
            for ring in range(rings):
                scores[other, ring] = scores[row, ring]


@kernel
def steer(localiser: Localiser, bearing_deg: float, in_use: Real1, steering: Steering) -> None:
    """Make `steering` what the microphones in use would hear from a bearing, if it is not that already."""
    row, source, used = nearest_row(bearing_deg, localiser.span_deg), steering.source, as_bits(in_use)
    if (source.row, source.ring, source.in_use) == (row, localiser.rings[row], used):
        return
    source.row, source.ring, source.in_use = row, localiser.rings[row], used
    for block in range(localiser.strides.size):
        for m in range(in_use.size):
            heard = localiser.table[source.ring, block, localiser.slots[block, row], m, :, span(0)]
            steering.vector[m, :, span(block * LANES)] = heard * (in_use[m] / UNIT)
