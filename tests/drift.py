"""Two simulated devices on different clocks, with a 1 kHz tone crossing the real bridge between them."""

from typing import NamedTuple

import numba
import numpy as np

from rtsep.live import bridge
from rtsep.runtime.ring import make_ring, push

TONE_HZ, JITTER_S = 1000.0, 50e-6
IN_BLOCK_S, OUT_BLOCK_S = 0.004, 0.005


class Crossing(NamedTuple):
    delays_ms: list  # of each second, as the bridge's own position and the true clock give it
    errors_db: list  # of each second: the worst 100 ms against a pure tone, which a lost sample would spoil
    largest_step: float
    underruns: int
    backlogs: int


@numba.njit
def _one_second(state, ring, clocks, true_hz, block, out, stalled_side, stall_start, stall_end):
    """`clocks` holds the samples captured and the blocks played so far."""
    delay_s = 0.0
    for index in range(len(out)):
        now = clocks[1] * OUT_BLOCK_S
        clocks[1] += 1
        stalled = stall_start <= now < stall_end
        while (clocks[0] + len(block)) / true_hz <= now:
            block[:, 0] = 0.5 * np.sin(2 * np.pi * TONE_HZ * (clocks[0] + np.arange(len(block))) / true_hz)
            clocks[0] += len(block)
            if not (stalled and stalled_side == 0):
                push(ring, block)
                bridge.stamp(state, ring, len(block), int(1e9 * (clocks[0] / true_hz + JITTER_S * np.random.random())))
        if stalled and stalled_side == 1:
            out[index] = np.nan
        else:
            bridge.cross(state, ring, out[index], int(1e9 * (now + JITTER_S * np.random.random())))
            delay_s = now + OUT_BLOCK_S - (state.reader.position + clocks[0] - ring.written.value) / true_hz
    return delay_s


def cross_two_clocks(ppm, seconds, input_hz=16_000, output_hz=48_000, stall=("none", 0.0, 0.0)):
    numba.njit(lambda: np.random.seed(0))()
    state, ring, clocks = bridge.make_bridge(input_hz, output_hz), make_ring(2 * input_hz, 1), np.zeros(2, np.int64)
    scale = OUT_BLOCK_S * output_hz / int(OUT_BLOCK_S * output_hz)  # a whole number of samples a block
    state = state._replace(output_hz=output_hz / scale)
    block = np.zeros((int(IN_BLOCK_S * input_hz), 1), np.float32)
    out = np.zeros((round(1 / OUT_BLOCK_S), 1, int(OUT_BLOCK_S * output_hz)), np.float32)
    phase = 2 * np.pi * TONE_HZ * np.arange(out.size // 10) / state.output_hz
    tone = np.linalg.qr(np.stack([np.sin(phase), np.cos(phase)], 1))[0]
    side, delays_ms, errors_db, largest = ["input", "output", "none"].index(stall[0]), [], [], 0.0
    for _ in range(seconds):
        delays_ms.append(
            1000
            * _one_second(state, ring, clocks, input_hz * (1 + ppm / 1e6), block, out, side, stall[1], sum(stall[1:]))
        )
        pieces = np.nan_to_num(out.reshape(10, -1))
        errors_db.append(10 * np.log10(((pieces - pieces @ tone @ tone.T) ** 2).mean(1).max() / 0.125))
        largest = max(largest, np.abs(np.diff(out[np.isfinite(out)])).max())
    return Crossing(delays_ms, errors_db, largest, state.reader.underruns, state.reader.backlogs)
