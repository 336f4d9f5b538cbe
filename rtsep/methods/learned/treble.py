"""Remove steady sound, such as a whine, above the bins that the network hears. It gives those all the same gain."""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.controls import Controls
from rtsep.dsp.render import Renderer
from rtsep.runtime.jit import Real1, Real3, aligned, kernel, rate_per_step, zeros
from rtsep.runtime.lanes import LANES, maximum, minimum, norm, span

SMOOTH_S, RISE_DB_PER_S = 0.04, 15.0  # quicker would take a long hiss of speech for steady
LEAST_POWER = 1e-4  # against the bin's power now, from which its floor rises
OVER = 1.3  # a tone's power wavers this far above its least


class Treble(NamedTuple):
    smoothing: float  # a hop
    rise: float
    power: Real1  # (all bins,) of the first reference microphone
    steady: Real1  # the least that it has lately been
    # The pipeline's own:
    renderer: Renderer
    controls: Controls


def make_treble(renderer: Renderer, controls: Controls, hop_s: float) -> Treble:
    return Treble(
        smoothing=rate_per_step(hop_s, SMOOTH_S),
        rise=10 ** (RISE_DB_PER_S * hop_s / 10),
        power=zeros(renderer.spectra.shape[2]),
        steady=aligned(np.full(renderer.spectra.shape[2], 1e30)),
        renderer=renderer,
        controls=controls,
    )


@kernel
def remove_steady(state: Treble, heard: Real3) -> None:
    """After rendering `heard`. With what has been done already, no bin goes below the floor."""
    renderer = state.renderer
    least_gain = min(state.controls.floor / (renderer.fade.applied_top + 1e-10), 1.0)
    for start in range(renderer.before.size, state.power.size, LANES):
        k = span(start)
        state.power[k] += (minimum(norm(heard[renderer.references[0], :, k]), 1e20) - state.power[k]) * state.smoothing
        state.steady[k] = minimum(maximum(state.steady[k] * state.rise, state.power[k] * LEAST_POWER), state.power[k])
        gain = maximum(1 - OVER * state.steady[k] / (state.power[k] + 1e-30), least_gain)
        for signal in range(len(renderer.spectra)):
            renderer.spectra[signal, :, k] *= gain
