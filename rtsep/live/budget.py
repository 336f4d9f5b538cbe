"""Fit the window and the device's buffers into a budget for the whole delay."""

import dataclasses
import math

from rtsep.config import SETTINGS
from rtsep.errors import DeviceError
from rtsep.live.portaudio import RefusedError
from rtsep.live.stream import Connection, listen_for

SMALLER_BUFFERS_S = (0.004, 0.002, 0.001)  # than what PortAudio calls low latency
TRIAL_S = 0.4
COMFORTABLE_MS = 8.0  # a longer window gains too little to be worth a riskier buffer


def breakdown(delays_ms: dict[str, float]) -> str:
    return (
        " + ".join(f"{name} {delay_ms:.1f}" for name, delay_ms in delays_ms.items())
        + f" = {sum(delays_ms.values()):.1f} ms"
    )


def window_within(budget_ms: float, others_ms: dict[str, float], longest_ms: float) -> float:
    """The longest `latency_ms` that fits beside the other delays."""
    shortest_ms = SETTINGS["latency_ms"].low
    left_ms = math.floor(10 * (budget_ms - sum(others_ms.values()))) / 10
    if left_ms < shortest_ms:
        raise DeviceError(
            f"A budget of {budget_ms:g} ms cannot be met: "
            f"the least is {breakdown(others_ms | {'algorithm': shortest_ms})}. "
            "Raise it, use one device for input and output, or shorten the device's period."
        )
    return min(left_ms, longest_ms)


def fit_buffers(connection: Connection, budget_ms: float) -> tuple[Connection, dict[str, float]]:
    """Try smaller buffers, in silence, until the budget leaves room or they drop audio. Also gives their delays.

    A round trip that was measured holds only for the buffers that it was measured with.
    """
    best = connection, listen_for(connection, TRIAL_S)[1].delays_ms()
    for buffer in SMALLER_BUFFERS_S:
        if connection.round_trip_ms or budget_ms - sum(best[1].values()) >= COMFORTABLE_MS:
            break
        try:
            trial = listen_for(dataclasses.replace(connection, buffer=buffer), TRIAL_S)[1]
        except RefusedError:
            break
        if any(trial.dropouts().values()) or sum(trial.delays_ms().values()) > sum(best[1].values()) - 0.1:
            break
        best = trial.connection, trial.delays_ms()
    return best
