"""No separation: each output is its reference microphone."""

from typing import NamedTuple

from rtsep.dsp.method_frame import MethodFrame, split_complex
from rtsep.methods.setup import Setup
from rtsep.runtime.jit import kernel


class Bypass(NamedTuple):
    @split_complex
    @kernel
    def estimate(self, frame: MethodFrame) -> None:
        """The filter that a method starts with already passes the references."""


def make_bypass(setup: Setup) -> Bypass:
    return Bypass()
