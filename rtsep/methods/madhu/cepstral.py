"""Smooth a mask over time in the cepstrum, sparing its envelope and pitch (Madhu, Breithaupt and Martin 2008)."""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.windows import PITCH_HZ
from rtsep.runtime.fft import Fourier, make_forward, make_inverse, transform
from rtsep.runtime.jit import Real1, aligned, decay_per_step, kernel, zeros
from rtsep.runtime.lanes import LANES, TINY, exp, log, maximum, minimum, span

ENVELOPE_S = 0.001  # quefrencies below this follow the mask at once
FINE_TIME_S, PITCH_TIME_S = 0.072, 0.017  # time constants at full strength
# A mean of logarithms lies low, so the smoothed mask is raised to this power. At 1, as published, it removes more of
# the rest than the soft mask does, and more of the talker.
EXPONENT = 0.55
MASK_FLOOR = 0.02  # without it, the logarithm of empty cells would swamp the rest


class Smoother(NamedTuple):
    forward: Fourier
    inverse: Fourier
    shortest: int  # pitch period, in quefrency bins
    longest: int
    pitch_memory: float
    exponent: float
    memory: Real1  # (2 * bins,) per quefrency and step, at full strength
    held: Real1  # (2 * bins,) the smoothed cepstrum
    spectrum: Real1  # (2 * bins,) scratch, with an imaginary half that stays zero
    cepstrum: Real1  # scratch
    change: Real1  # scratch


def make_smoother(bins: int, bin_hz: float, step_s: float, as_published: bool = False) -> Smoother:
    size = 2 * bins
    per_s = size * bin_hz
    quefrency = np.minimum(np.arange(size), size - np.arange(size))
    memory = np.where(quefrency <= ENVELOPE_S * per_s, 0, decay_per_step(step_s, FINE_TIME_S))
    return Smoother(
        forward=make_forward(size),
        inverse=make_inverse(size),
        shortest=int(per_s / PITCH_HZ[1]),
        longest=min(int(per_s / PITCH_HZ[0]), bins - 2),
        pitch_memory=decay_per_step(step_s, PITCH_TIME_S),
        exponent=1.0 if as_published else EXPONENT,
        memory=aligned(memory),
        held=zeros(size),
        spectrum=zeros(size),
        cepstrum=zeros(size),
        change=zeros(size),
    )


@kernel
def smooth(smoother: Smoother, mask: Real1, power: Real1, strength: float) -> None:
    """Smooth `mask` in place. The pitch is read from the masked `power`; `strength` runs from 0 to 1."""
    size = smoother.held.size
    spectrum, cepstrum, change = smoother.spectrum, smoother.cepstrum, smoother.change
    for start in range(0, mask.size, LANES):
        k = span(start)
        mask[k] = maximum(mask[k], MASK_FLOOR)
        spectrum[k] = log(mask[k] * mask[k] * power[k] + TINY)
    transform(smoother.inverse, spectrum, cepstrum)
    period = smoother.shortest
    for quefrency in range(smoother.shortest, smoother.longest):
        if cepstrum[quefrency] > cepstrum[period]:
            period = quefrency
    for start in range(0, mask.size, LANES):
        spectrum[span(start)] = log(mask[span(start)])
    transform(smoother.inverse, spectrum, cepstrum)
    for start in range(0, size, LANES):
        k = span(start)
        change[k] = smoother.held[k] - cepstrum[k]
        smoother.held[k] = cepstrum[k] + strength * smoother.memory[k] * change[k]
    for near in range(period - 1, period + 2):
        for quefrency in (near, size - near):
            smoother.held[quefrency] = cepstrum[quefrency] + strength * smoother.pitch_memory * change[quefrency]
    transform(smoother.forward, smoother.held, change)
    for start in range(0, mask.size, LANES):
        k = span(start)
        mask[k] = minimum(exp(smoother.exponent * change[k]), 1.0)
