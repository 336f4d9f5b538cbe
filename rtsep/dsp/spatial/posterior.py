"""The probability that a bin belongs to the wanted talker, given its direction (Eq. 7 and 8)."""

import math
from typing import NamedTuple

import numpy as np

from rtsep.dsp.angles import turn
from rtsep.dsp.spatial.doa import Localiser
from rtsep.dsp.spatial.mixture import FLOOR, SLOTS, Mixture
from rtsep.dsp.spatial.tuning import Tuning
from rtsep.runtime.jit import Real1, aligned, kernel, zeros
from rtsep.runtime.lanes import LANES, exp, maximum, span, splat, sqrt


class Posterior(NamedTuple):
    spread_factor: float
    decay_odds: float
    prior_power: float
    floor: Real1  # (bins,) density of the uniform component, which also counts each alias
    variance: Real1  # (bins,) added to every component
    priors: Real1  # (SLOTS + 1,) scratch
    wanted: Real1  # (SLOTS,) the caller's choice: how far each component is the target, 0 to 1
    unwanted: Real1  # (SLOTS,) and 1 for each that is to be ignored
    mask: Real1  # (bins,) the results
    ignored: Real1


def make_posterior(localiser: Localiser, tuning: Tuning) -> Posterior:
    error_deg = localiser.error_deg
    floor = tuning.floor_factor * math.sqrt(2 * math.pi) / localiser.span_deg * localiser.aliases ** (1 / 3)
    return Posterior(
        spread_factor=tuning.spread_factor,
        decay_odds=tuning.decay_odds,
        prior_power=tuning.prior_power,
        floor=aligned(floor * (1 + error_deg / tuning.blind_deg)),
        variance=aligned((tuning.error_share * error_deg) ** 2),
        priors=zeros(SLOTS + 1),
        wanted=zeros(SLOTS),
        unwanted=zeros(SLOTS),
        mask=aligned(np.ones(floor.size)),  # for as long as no direction can be told
        ignored=zeros(floor.size),
    )


@kernel
def want_sector(state: Posterior, mixture: Mixture, centre_deg: float, width_deg: float) -> None:
    """Make the target every component within `width_deg` of the centre. With none there, the mask is zero."""
    for i in range(SLOTS):
        state.wanted[i] = abs(turn(mixture.mean_deg[i], centre_deg)) <= width_deg


@kernel
def find_posterior(state: Posterior, bearing: Real1, onset: Real1, mixture: Mixture) -> None:
    for i in range(SLOTS + 1):
        state.priors[i] = mixture.presence[i] ** np.float32(state.prior_power) if mixture.weight[i] else 0
    for start in range(0, state.mask.size, LANES):
        k = span(start)
        target = ignored = splat(0.0)
        whole = state.priors[FLOOR] * state.floor[k] * exp(state.decay_odds * (0.5 - onset[k])) + 1e-30
        for i in range(SLOTS):
            if mixture.weight[i]:
                sharpness = 1 / sqrt((state.spread_factor * mixture.spread_deg[i]) ** 2 + state.variance[k])
                offset = turn(bearing[k], mixture.mean_deg[i]) * sharpness
                likelihood = state.priors[i] * sharpness * exp(maximum(-0.5 * offset * offset, -30.0))
                target += state.wanted[i] * likelihood
                ignored += state.unwanted[i] * likelihood
                whole += likelihood
        state.mask[k], state.ignored[k] = target / whole, ignored / whole
