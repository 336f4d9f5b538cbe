"""A compiled Wiener filter: rtsep process IN OUT --array NAME --azimuth DEG --method wiener:make_wiener

It steers a delay-and-sum beam, and follows how much of each bin's power is the talker's and how much is not. With
@rtsep.kernel it runs on the audio thread, so it works in loops and allocates nothing.
"""

import math
from typing import NamedTuple

import numpy as np

import rtsep

MEMORY_S = 0.025


class Wiener(NamedTuple):
    rate: float
    talker: np.ndarray  # (bins,) power
    rest: np.ndarray
    floor_db: rtsep.Parameter

    @rtsep.kernel
    def estimate(self, frame: rtsep.MethodFrame) -> None:
        mics, bins = frame.spectra.shape
        floor = 10 ** (self.floor_db.value / 20)
        for k in range(bins):
            beam = 0j
            for m in range(mics):
                beam += frame.steering[m, k].conjugate() * frame.spectra[m, k]
                for output, reference in enumerate(frame.references):
                    frame.weights[output, m, k] = frame.steering[m, k] * frame.steering[reference, k].conjugate()
            power = beam.real**2 + beam.imag**2
            self.talker[k] += self.rate * (frame.posterior[k] * power - self.talker[k])
            self.rest[k] += self.rate * ((1 - frame.posterior[k]) * power - self.rest[k])
            frame.gain[k] = max(self.talker[k] / (self.talker[k] + self.rest[k] + 1e-12), floor)


def make_wiener(setup: rtsep.Setup) -> Wiener:
    if not setup.located:
        raise rtsep.InputError("This filter needs the microphones' positions. Name their array with --array.")
    return Wiener(
        rate=1 - math.exp(-setup.step_s / MEMORY_S),
        talker=np.zeros(setup.bins),
        rest=np.zeros(setup.bins),
        floor_db=rtsep.Parameter(-20, low=-60, high=0, help="The most that a bin is turned down."),
    )
