"""All that may change while running. It crosses to the audio thread whole, as one row of a ring.

That includes the hooks: C functions, each compiled on its own, that the pipeline calls at fixed points. The method is
one, and so are users' stages and the hearing aid's.
"""

import math
from collections.abc import Sequence

import numpy as np

from rtsep.runtime.calls import Call
from rtsep.runtime.jit import Real1, Whole1, inline, kernel
from rtsep.runtime.native import call, shaped
from rtsep.runtime.records import Record, dtype_of, fixed
from rtsep.runtime.ring import Ring, latest, waiting

BEFORE_ANALYSIS, BEFORE_ESTIMATE, ESTIMATE, AFTER_RENDER, AFTER_SYNTHESIS, BEFORE_LIMITER, AFTER_LIMITER = range(7)
MOST_HOOKS, MOST_PARAMETERS, MOST_IGNORED = 28, 48, 8

Hook = tuple[int, Call]  # a point, and what is called there


class Controls(Record):
    version: int = 0  # counts the changes
    method: int = 0  # differs whenever the method does
    raw_input: bool = False  # no offset is removed, and no microphone stands in for a faulty one
    dereverberate: bool = False
    bearing_deg: float = math.nan  # NaN keeps everyone, or follows
    follow: bool = False
    ignored: int = 0
    ignored_deg: Real1 = fixed(MOST_IGNORED)  # bearings
    width_deg: float = 0.0
    lock_on: bool = False
    yaw_deg: float = 0.0
    floor: float = 0.0  # share of the plain microphone in the output
    least_gain: float = 0.0  # on the beam
    volume: float = 1.0
    ceilings: Real1 = fixed(2)  # left and right
    fitting: int = 0  # which of the compressor's tables
    hooks: int = 0
    hook_point: Whole1 = fixed(MOST_HOOKS, np.int64)
    hook_function: Whole1 = fixed(MOST_HOOKS, np.int64)
    hook_state: Whole1 = fixed(MOST_HOOKS, np.int64)
    parameters: int = 0  # of methods and stages
    parameter_address: Whole1 = fixed(MOST_PARAMETERS, np.int64)
    parameter_value: Real1 = fixed(MOST_PARAMETERS)


CONTROL_WORDS = dtype_of(Controls).itemsize // 4


@inline
def wants_everyone(controls: Controls) -> bool:
    return math.isnan(controls.bearing_deg) and not controls.follow


def set_hooks(controls: Controls, hooks: Sequence[Hook]) -> None:
    """Hooks at one point run in this order."""
    controls.hooks = len(hooks)
    for index, (point, bound) in enumerate(hooks):
        controls.hook_point[index] = point
        controls.hook_function[index] = bound.function
        controls.hook_state[index] = bound.state


@kernel
def receive(ring: Ring, controls: Controls) -> None:
    """Take the newest controls, if they have changed, and hand each parameter its value."""
    if waiting(ring) != controls.version:
        latest(ring, shaped(controls, (CONTROL_WORDS,)))
        for index in range(controls.parameters):
            shaped(controls.parameter_address[index], (1,))[0] = controls.parameter_value[index]


@kernel
def run_hooks(controls: Controls, point: int) -> None:
    for index in range(controls.hooks):
        if controls.hook_point[index] == point:
            call(controls.hook_function[index], (controls.hook_state[index],))
