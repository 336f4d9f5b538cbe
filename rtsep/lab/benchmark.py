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
from rtsep.assembly.build import array_for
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

SCENE_S = 4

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


def circle(mics: int) -> MicArray:
    """10 cm across."""
    return MicArray(f"circle of {mics}", 0.05 * unit_vectors(np.arange(mics) * 360 / mics, 0))


def two_talkers(array: MicArray, rate_hz: int, seconds: float, azimuth_deg: float = 70, seed: int = 0) -> Scene:
    first, second = (Voice(None, [Stay(0, seconds, Place(azimuth_deg + aside_deg, 1.2))]) for aside_deg in (0, 90))
    room = Shoebox(np.array([6.0, 5.0, 3.0]), 0.4, np.array([2.8, 2.1, 1.2]))
    return simulate(Recipe("bench", array, room, first, [second], seed=seed, rate_hz=rate_hz, seconds=seconds))


def sound_for(config: Config, rate_hz: int) -> Audio:
    """Every channel that these settings read. With playback, the second talker is its echo."""
    array = array_for(config)
    bare = MicArray(array.name, array.positions, head=array.head) if array.located else circle(array.mics)
    scene = two_talkers(bare, rate_hz, SCENE_S, config.azimuth_deg or 0)
    audio = np.zeros((len(scene.target), array.width), np.float32)
    audio[:, array.channels] = scene.mixture
    audio[:, array.playback_channels] = np.roll(scene.others["interferer-1"][:, :1], -rate_hz // 100, axis=0)
    return audio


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


def pace(audio: Audio, rate_hz: int, config: Config, block: int, seconds: float, stages: Sequence[Any] = ()) -> Pacing:
    processor = Processor(config, rate_hz, audio.shape[1], stages=stages)
    processor.process(audio)  # so that it has found the talkers and any echo
    with ThreadPoolExecutor(1) as thread:  # so that only this one gets real-time priority
        return thread.submit(_pace, processor, audio, block, seconds).result()
