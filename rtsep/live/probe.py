"""A job that plays a given signal and records what comes back, in step with it."""

from typing import Any, NamedTuple

from rtsep.runtime.handles import machine_type, state_at
from rtsep.runtime.jit import Real1, Real2, aligned, c_function, zeros
from rtsep.runtime.native import shaped, store_release
from rtsep.runtime.records import Counter


class Probe(NamedTuple):
    played: Real1
    recorded: Real2  # (samples, inputs)
    done: Counter  # samples so far


def make_probe(signal: Real1, inputs: int) -> Probe:
    return Probe(played=aligned(signal), recorded=zeros(signal.size, inputs), done=Counter())


PROBE = machine_type(Probe)


def _run_probe(state: int, source: int, target: int, count: int) -> None:
    probe = state_at(state, PROBE)
    block, out, at = shaped(source, (count, probe.recorded.shape[1])), shaped(target, (count,)), probe.done.value
    out[:] = 0
    for n in range(min(count, probe.played.size - at)):
        out[n] = probe.played[at + n]
        for channel in range(block.shape[1]):
            probe.recorded[at + n, channel] = block[n, channel]
    store_release(probe.done, at + count)


def compiled_probe() -> Any:
    return c_function(_run_probe)
