"""How the audio thread reports that a user's method or stage has failed. The output is silent from then on."""

from rtsep.runtime.jit import Real1, kernel
from rtsep.runtime.lanes import LANES, span, splat, total
from rtsep.runtime.records import Record

NONE, RAISED, NOT_FINITE = range(3)


class Fault(Record):
    """The first failure among a processor's plug-ins."""

    cause: int = NONE
    plug_in: int = 0  # its number


@kernel
def note_fault(fault: Fault, plug_in: int, cause: int) -> None:
    if fault.cause == NONE:
        fault.plug_in = plug_in  # first, because another thread watches the cause
        fault.cause = cause


@kernel
def is_finite(values: Real1) -> bool:
    """For any length. Values whose squares overflow count as infinite."""
    squares, whole = splat(0.0), values.size - values.size % LANES
    for start in range(0, whole, LANES):
        squares += values[span(start)] * values[span(start)]
    power = total(squares)
    for n in range(whole, values.size):
        power += values[n] * values[n]
    return bool(power < 3e38)
