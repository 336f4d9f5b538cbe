"""Time the real callback at a device's pace, with no device: between calls the caches go cold, as they do live."""

import contextlib
import ctypes
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from rtsep.arrays.geometry import MicArray
from rtsep.arrays.heads import unit_vectors
from rtsep.config import Config
from rtsep.lab.acoustics import Stay
from rtsep.lab.recipe import Recipe, Voice
from rtsep.lab.rooms import Place, Shoebox
from rtsep.lab.scene import Scene
from rtsep.lab.simulate import simulate
from rtsep.live.callback import ROUTE, Job, compiled_callback, make_route
from rtsep.live.stats import CallTimes, bucket_edges_us, call_times
from rtsep.live.stream import raise_priority
from rtsep.processor import Audio, Processor
from rtsep.runtime.handles import Handle

# Keeps a core and the memory bus busy until its parent closes the pipe or dies.
_LOAD = """
import sys, threading
def spin(memory=bytearray(1 << 25)):
    while True:
        bytes(memory)
threading.Thread(target=spin, daemon=True).start()
sys.stdin.read()
"""


@dataclass(frozen=True)
class Pacing:
    deadline_us: float
    callback_us: CallTimes
    headroom: float  # share of the period left at the 99.9th percentile
    dropouts: int  # calls that ended after their deadline, late wake-ups included
    calls: int
    realtime_priority: bool
    histogram_us: dict[str, int]  # calls, by the upper edge of their bucket


def circle_scene(mics: int, rate_hz: int, seconds: float, seed: int = 0) -> Scene:
    """Two talkers around a circle of microphones 10 cm across."""
    array = MicArray(f"circle of {mics}", 0.05 * unit_vectors(np.arange(mics) * 360 / mics, 0))
    first, second = (Voice(None, [Stay(0, seconds, Place(azimuth_deg, 1.2))]) for azimuth_deg in (70, 160))
    room = Shoebox(np.array([6.0, 5.0, 3.0]), 0.4, np.array([2.8, 2.1, 1.2]))
    return simulate(Recipe("bench", array, room, first, [second], seed=seed, rate_hz=rate_hz, seconds=seconds))


@contextlib.contextmanager
def every_core_busy() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for _ in range(os.cpu_count() or 1):
            stack.enter_context(subprocess.Popen([sys.executable, "-c", _LOAD], stdin=subprocess.PIPE))
        yield


def _pace(processor: Processor, audio: Audio, block: int, seconds: float) -> Pacing:
    rate_hz, realtime = processor.rate_hz, raise_priority(threading.get_native_id())
    job = Job(processor.engine.function, processor.engine.state, processor.channels, processor.outputs)
    route = make_route(job, rate_hz, rate_hz, 2, 0, False, (1.0, 1.0))
    handle, out, times = Handle(route, ROUTE), np.zeros((block, 2), np.float32), (ctypes.c_double * 3)()
    callback, period_s, dropouts = compiled_callback().ctypes, block / rate_hz, 0
    calls, due = max(round(seconds / period_s), 1), time.perf_counter()
    for call in range(calls):
        time.sleep(max(due - time.perf_counter(), 0))
        callback(
            audio[call % (len(audio) // block) * block :].ctypes.data, out.ctypes.data, block, times, 0, handle.address
        )
        due += period_s
        if time.perf_counter() > due:
            dropouts, due = dropouts + 1, time.perf_counter()
    processor.plug_ins.check()
    histogram = route.input_meter.histogram
    taken = call_times(histogram, int(route.input_meter.counts.worst_ns))
    buckets = {
        f"{edge:.1f}": int(count)
        for edge, count in zip(bucket_edges_us(histogram.size), histogram, strict=True)
        if count and edge >= 5
    }
    quick = {"5.0": calls - sum(buckets.values())}
    return Pacing(1e6 * period_s, taken, 1 - taken.p99_9 / (1e6 * period_s), dropouts, calls, realtime, quick | buckets)


def pace(scene: Scene, config: Config, block: int, seconds: float, stages: Sequence[Any] = ()) -> Pacing:
    processor, audio = (
        Processor(config.replace(array=scene.array, azimuth_deg=scene.azimuth_deg), scene.rate_hz, stages=stages),
        scene.mixture,
    )
    processor.process(audio[: scene.rate_hz // 10])
    with ThreadPoolExecutor(1) as thread:  # so that only this one gets real-time priority
        return thread.submit(_pace, processor, audio, block, seconds).result()
