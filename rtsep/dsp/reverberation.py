"""Predict each microphone's late reverberation from all the microphones' past: weighted prediction error (WPE).

See Nakatani et al. (2010). Each frame counts by one over the power that is left, so the fit learns from the decays
between syllables, and spares the voice itself. Bins above 1 kHz are left to the mask, which does as well there.
"""

from typing import NamedTuple

from rtsep.dsp.windows import Timing
from rtsep.runtime.cholesky import factorise, row_start, solve_lower, solve_upper
from rtsep.runtime.jit import Real1, Real3, Real4, Real5, decay_per_step, kernel, zeros
from rtsep.runtime.lanes import LANES, conj, fill, minimum, norm, pair, span, splat, sqrt
from rtsep.runtime.native import shaped
from rtsep.runtime.records import Counter

LOW_BINS = 32
TAPS = 16  # shared out among the microphones
FIRST_LAG, LAG_SPACING = 6, 2  # in estimates. The first 48 ms of a room help a listener, and are kept
LEARN_STEPS, SOLVE_STEPS = 2, 32  # frames overlap so much that the others would add little
MEMORY_S = 4.0
PAST_SHARE = 0.05  # of the taps' power is added to a frame's, so that no frame of silence counts without bound
PRIOR, LOADING = 1.0, 2e-4  # frames without reverberation, and a share of the taps' power: both hold the filter back
LARGEST = 4.0  # the prediction's power against what is heard, so that a sound which stops dead leaves no ghost
_LEAST_POWER = 1e-30


class Reverberation(NamedTuple):
    hops_per_estimate: int
    memory: float
    hops: Counter  # since it was switched on
    past: Real4  # (hops, parts * mics, 2, LOW_BINS) a ring
    taps: Real3  # (TAPS, 2, LANES) scratch
    covariance: Real4  # (blocks, lower triangle, 2, LANES) of the taps
    correlation: Real5  # (blocks, mics, TAPS, 2, LANES) of the taps with each microphone
    factor: Real3  # scratch
    filters: Real5  # as `correlation`
    late: Real3  # (parts * mics, 2, LOW_BINS) the prediction for this hop; zero while switched off


def make_reverberation(mics: int, parts: int, timing: Timing) -> Reverberation:
    last_lag = FIRST_LAG + LAG_SPACING * ((TAPS - 1) // mics)
    blocks, triangle = LOW_BINS // LANES, TAPS * (TAPS + 1) // 2
    return Reverberation(
        hops_per_estimate=timing.hops_per_estimate,
        memory=decay_per_step(LEARN_STEPS * timing.step_s, MEMORY_S),
        hops=Counter(),
        past=zeros(last_lag * timing.hops_per_estimate + 1, parts * mics, 2, LOW_BINS),
        taps=zeros(TAPS, 2, LANES),
        covariance=zeros(blocks, triangle, 2, LANES),
        correlation=zeros(blocks, mics, TAPS, 2, LANES),
        factor=zeros(triangle, 2, LANES),
        filters=zeros(blocks, mics, TAPS, 2, LANES),
        late=zeros(parts * mics, 2, LOW_BINS),
    )


@kernel
def _gather_taps(state: Reverberation, mics: int, first_signal: int, block: int) -> None:
    row, m = state.hops.value % len(state.past) - FIRST_LAG * state.hops_per_estimate, 0
    for tap in range(TAPS):
        past = state.past[row + len(state.past) if row < 0 else row]
        state.taps[tap, :, span(0)] = past[first_signal + m, :, span(block * LANES)]
        m += 1
        if m == mics:
            row, m = row - LAG_SPACING * state.hops_per_estimate, 0


@kernel
def _learn(state: Reverberation, heard: Real3, block: int) -> None:
    """Add this frame to the statistics. `taps` and `late` are the mixture's."""
    every, k, taps, mics = span(0), span(block * LANES), state.taps, state.filters.shape[1]
    power = splat(_LEAST_POWER)
    for m in range(mics):
        power += norm(heard[m, :, k] - state.late[m, :, k]) * (1 / mics)
    for tap in range(TAPS):
        power += norm(taps[tap, :, every]) * (PAST_SHARE / TAPS)
    covariance, correlation, memory, weight = state.covariance[block], state.correlation[block], state.memory, 1 / power
    for tap in range(TAPS):
        row, weighted = covariance[row_start(tap) :], taps[tap, :, every] * weight
        for other in range(tap + 1):
            row[other, :, every] = row[other, :, every] * memory + weighted * conj(taps[other, :, every])
        for m in range(mics):
            correlation[m, tap, :, every] = correlation[m, tap, :, every] * memory + weighted * conj(heard[m, :, k])


@kernel
def _solve(state: Reverberation, block: int) -> None:
    every, factor, loading = span(0), state.factor, splat(PRIOR)
    for entry in range(len(factor)):
        factor[entry, :, every] = state.covariance[block, entry, :, every]
    for tap in range(TAPS):
        loading += factor[row_start(tap) + tap, 0, every] * (LOADING / TAPS)
    for tap in range(TAPS):
        factor[row_start(tap) + tap, 0, every] += loading
    factorise(factor)
    for m in range(state.filters.shape[1]):
        solve_lower(factor, state.correlation[block, m], 0, state.filters[block, m])
        solve_upper(factor, state.filters[block, m], 0)


@kernel
def _predict(state: Reverberation, heard: Real3, block: int) -> None:
    """Fill `late` for each known part, and last for the mixture."""
    every, k, late, mics = span(0), span(block * LANES), state.late, state.filters.shape[1]
    for first_signal in range(len(late) - mics, -1, -mics):
        _gather_taps(state, mics, first_signal, block)
        for m in range(mics):
            weights, predicted = state.filters[block, m], pair(0.0, 0.0)
            for tap in range(TAPS):
                predicted += conj(weights[tap, :, every]) * state.taps[tap, :, every]
            late[first_signal + m, :, k] = predicted
    heard_power, late_power = splat(0.0), splat(_LEAST_POWER)
    for m in range(mics):
        heard_power += norm(heard[m, :, k])
        late_power += norm(late[m, :, k])
    share = sqrt(minimum(LARGEST * heard_power, late_power) / late_power)
    for signal in range(len(late)):
        late[signal, :, k] *= share


@kernel
def predict_late(state: Reverberation, spectra: Real3, in_use: Real1) -> None:
    """Take in a hop's `spectra` (parts * mics, 2, any), and fill `late`."""
    hops, blocks = state.hops.value, len(state.filters)
    heard = state.past[hops % len(state.past)]
    for signal in range(len(heard)):
        for start in range(0, LOW_BINS, LANES):
            heard[signal, :, span(start)] = spectra[signal, :, span(start)] * in_use[signal % in_use.size]
    learning, solving = LEARN_STEPS * state.hops_per_estimate, SOLVE_STEPS * state.hops_per_estimate
    for block in range(blocks):  # each in its turn, so that no hop carries much
        _predict(state, heard, block)
        if hops % learning == block * learning // blocks:
            _learn(state, heard, block)
        if hops % solving == block * solving // blocks:
            _solve(state, block)
    state.hops.value += 1


@kernel
def switch_off(state: Reverberation) -> None:
    """The room is remembered, and its sound is not."""
    if state.hops.value:
        state.hops.value = 0
        fill(shaped(state.past, (state.past.size,)), 0.0)
        fill(shaped(state.late, (state.late.size,)), 0.0)
