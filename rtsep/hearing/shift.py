"""Raise the output's frequencies slightly, alike in both ears, so that it no longer correlates with the talker.

Low frequencies, where a shift is audible and a hearing aid does not howl, are left alone.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtsep.runtime.jit import Real1, Real2, Real3, aligned, kernel, zeros
from rtsep.runtime.records import Record

SHIFT_HZ, CROSSOVER_HZ = 12.0, 630.0
LOWEST_HZ, HIGHEST_SHARE = 400.0, 0.47  # between which two all-pass filters are 90 degrees apart; a share of the rate
LOW, HIGH, IN_PHASE, QUADRATURE = range(4)  # the filters, each of two second-order sections


class Phase(Record):
    radians: float = 0.0


class Shifter(NamedTuple):
    turn: float  # radians a sample
    sections: Real3  # (filters, 2, 6) as in scipy.signal
    memory: Real3  # (signals, filters, 4)
    phase: Phase


def _sections(rate_hz: int) -> NDArray[np.floating]:
    """A Linkwitz-Riley crossover, then the elliptic phase-difference network (Darlington 1950)."""
    from scipy import signal, special  # slow to import

    crossover = [np.tile(signal.butter(2, CROSSOVER_HZ, side, fs=rate_hz, output="sos"), (2, 1)) for side in "lh"]
    lowest, highest = np.tan(np.pi * np.array([LOWEST_HZ / rate_hz, HIGHEST_SHARE]))
    parameter = 1 - (lowest / highest) ** 2
    sine, cosine, _, _ = special.ellipj((np.arange(8) + 0.5) / 8 * special.ellipk(parameter), parameter)
    poles = (1 - lowest * sine / cosine) / (1 + lowest * sine / cosine)
    denominators = np.array([[np.poly(two) for two in poles[first::2].reshape(2, 2)] for first in (1, 0)])
    return np.concatenate([crossover, np.concatenate([denominators[..., ::-1], denominators], axis=2)])


def make_shifter(signals: int, rate_hz: int, wanted: bool) -> Shifter:
    return Shifter(
        turn=2 * math.pi * SHIFT_HZ / rate_hz,
        sections=aligned(_sections(rate_hz)) if wanted else zeros(4, 2, 6),
        memory=zeros(signals, 4, 4),
        phase=Phase(),
    )


@kernel
def _step(sections: Real2, memory: Real1, value: float) -> float:
    for index in range(2):
        b0, b1, b2, _, a1, a2 = sections[index]
        out = b0 * value + memory[2 * index]
        memory[2 * index] = b1 * value - a1 * out + memory[2 * index + 1]
        memory[2 * index + 1] = b2 * value - a2 * out
        value = out
    return value


@kernel
def shift(shifter: Shifter, samples: Real2) -> None:
    """`samples` (signals, hop), in place."""
    sections, hop = shifter.sections, samples.shape[1]
    step = complex(math.cos(shifter.turn), math.sin(shifter.turn))
    carrier = complex(math.cos(shifter.phase.radians), math.sin(shifter.phase.radians))
    for n in range(hop):
        for signal in range(len(samples)):
            memory, value = shifter.memory[signal], samples[signal, n] if abs(samples[signal, n]) < 1e30 else 0.0
            high = _step(sections[HIGH], memory[HIGH], value)
            samples[signal, n] = (
                _step(sections[LOW], memory[LOW], value)
                + carrier.real * _step(sections[IN_PHASE], memory[IN_PHASE], high)
                - carrier.imag * _step(sections[QUADRATURE], memory[QUADRATURE], high)
            )
        carrier *= step
    shifter.phase.radians = (shifter.phase.radians + hop * shifter.turn) % (2 * math.pi)
