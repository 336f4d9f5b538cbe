"""Run a user's method: give it ordinary complex arrays, and check what it gives back."""

from typing import NamedTuple

import numpy as np

from rtsep.dsp.faults import NOT_FINITE, RAISED, Fault, is_finite, note_fault
from rtsep.dsp.method_frame import MethodFrame
from rtsep.runtime.jit import kernel, zeros
from rtsep.runtime.native import call, shaped
from rtsep.runtime.planes import interleave, split


class MethodDriver(NamedTuple):
    function: int  # the method's own call
    state: int
    plug_in: int  # its number
    fault: Fault
    converts: bool
    given: MethodFrame  # what it gets


def with_complex_fields(frame: MethodFrame) -> MethodFrame:
    """The same frame, but with complex64 copies of the fields that are split."""
    names = "spectra", "steering", "interferer_steering", "echo", "weights"
    shapes = {name: getattr(frame, name)[..., 0, :].shape for name in names}
    return frame._replace(**{name: zeros(*shape, dtype=np.complex64) for name, shape in shapes.items()})


@kernel
def drive_method(driver: MethodDriver, frame: MethodFrame) -> None:
    given, bins = driver.given, frame.gain.size
    if not driver.fault.cause:
        if driver.converts:
            interleave(frame.spectra, given.spectra, bins)
            interleave(frame.steering, given.steering, bins)
            interleave(frame.interferer_steering, given.interferer_steering, bins)
            interleave(frame.echo, given.echo, bins)
            interleave(frame.weights, given.weights, bins)
        if call(driver.function, (driver.state,)):
            note_fault(driver.fault, driver.plug_in, RAISED)
        if driver.converts:
            split(given.weights, frame.weights, bins)
        if not (
            is_finite(shaped(frame.weights, (frame.weights.size,))) and is_finite(frame.gain) and is_finite(frame.dry)
        ):
            note_fault(driver.fault, driver.plug_in, NOT_FINITE)
        frame.now.knows_speech &= is_finite(frame.speech)
    if driver.fault.cause:
        frame.weights[:] = 0
        frame.gain[:] = 0
        frame.dry[:] = 0
