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
    mask: Real1  # (bins,) the result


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
        mask=zeros(floor.size),
    )


@kernel
def find_posterior(
    state: Posterior, bearing: Real1, onset: Real1, mixture: Mixture, centre_deg: float, width_deg: float
) -> None:
    """Every component within `width_deg` of the centre counts as the target. With none there, the mask is zero."""
    for i in range(SLOTS + 1):
        state.priors[i] = mixture.presence[i] ** np.float32(state.prior_power) if mixture.weight[i] else 0
    for start in range(0, state.mask.size, LANES):
        k = span(start)
        target = splat(0.0)
        rest = state.priors[FLOOR] * state.floor[k] * exp(state.decay_odds * (0.5 - onset[k])) + 1e-30
        for i in range(SLOTS):
            if mixture.weight[i]:
                sharpness = 1 / sqrt((state.spread_factor * mixture.spread_deg[i]) ** 2 + state.variance[k])
                offset = turn(bearing[k], mixture.mean_deg[i]) * sharpness
                likelihood = state.priors[i] * sharpness * exp(maximum(-0.5 * offset * offset, -30.0))
                if abs(turn(mixture.mean_deg[i], centre_deg)) <= width_deg:
                    target += likelihood
                else:
                    rest += likelihood
        state.mask[k] = target / (target + rest)
