"""Time and thread identity on the audio thread, through C functions that need no interpreter lock."""

import ctypes
import sys
import time
from typing import Any, NamedTuple

import numpy as np

from rtsep.runtime.jit import Whole1, inline, kernel, zeros
from rtsep.runtime.native import address_of, call


class Clock(NamedTuple):
    read: int  # clock_gettime, or Windows' QueryPerformanceCounter
    clock_id: int  # of the first
    ticks_per_s: int  # of the second, or 0
    identify: int  # the C function behind threading.get_native_id
    reading: Whole1  # (2,) scratch, so each thread needs its own Clock


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def make_clock() -> Clock:
    ticks_per_s = ctypes.c_int64()
    if sys.platform == "win32":
        read, clock_id = ctypes.windll.kernel32.QueryPerformanceCounter, 0
        ctypes.windll.kernel32.QueryPerformanceFrequency(ctypes.byref(ticks_per_s))
    else:
        read, clock_id = ctypes.CDLL(None).clock_gettime, time.CLOCK_MONOTONIC
    return Clock(
        read=_address(read),
        clock_id=clock_id,
        ticks_per_s=ticks_per_s.value,
        identify=_address(ctypes.pythonapi.PyThread_get_thread_native_id),
        reading=zeros(2, dtype=np.int64),
    )


@kernel
def now_ns(clock: Clock) -> int:
    if clock.ticks_per_s:
        call(clock.read, (address_of(clock.reading),))
        seconds, ticks = divmod(clock.reading[0], clock.ticks_per_s)
        return seconds * 1_000_000_000 + ticks * 1_000_000_000 // clock.ticks_per_s
    call(clock.read, (clock.clock_id, address_of(clock.reading)))
    return clock.reading[0] * 1_000_000_000 + clock.reading[1]


@inline
def thread_id(clock: Clock) -> int:
    return call(clock.identify, (0,)) & 0xFFFFFFFF
