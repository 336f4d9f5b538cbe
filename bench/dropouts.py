"""Dropouts on a JACK server with real-time priority, while a Python thread hogs the interpreter and collects garbage.

    python bench/dropouts.py [SECONDS]

It runs 600 s by default, and needs the [dev] extra, Linux, jackd2 and leave to use real-time priority.

The default method and a compiled pass-through run at once, on 8 microphones with 2 ms periods, and the last third of
that has the dashboard open. An ordinary Python pass-through then runs alone for a tenth as long, because it would
stall the others. A rig in another process, whose own callback is compiled, plays a scene and records each of them.
A dropout is a break in what it recorded, against the known input or the Processor's output.
"""

import contextlib
import ctypes
import ctypes.util
import gc
import itertools
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import common
import numba
import numpy as np
import sounddevice
import soundfile

from rtsep import Config, Live, Processor
from rtsep.control.dashboard import serving_dashboard
from rtsep.lab.benchmark import circle, two_talkers
from rtsep.live import portaudio
from rtsep.live.callback import Job
from rtsep.live.stats import call_times
from rtsep.live.stream import Stream, negotiate
from rtsep.runtime.jit import OPTIONS
from rtsep.runtime.native import call, shaped

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from servers import Jack

RATE_HZ, PERIOD, MICS, LOOP_S = 16_000, 32, 8, 20
WATCHER = """
import sys, websockets.sync.client
with websockets.sync.client.connect(sys.argv[1], proxy=None) as page:
    for message in page:
        pass
"""


def rig(name: str, folder: Path, seconds: int) -> None:
    """A JACK client that loops the scene and records one ear, until its input closes."""
    import jack

    audio, heard = np.load(folder / "scene.npy"), np.ones((seconds + 120) * RATE_HZ, np.float32)
    client, done = jack.Client(f"rig-{name}", no_start_server=True), np.zeros(1, np.int64)
    ports = [*(client.outports.register(f"mic_{m}") for m in range(MICS)), client.inports.register("ear")]
    handles = tuple(int(jack._ffi.cast("uintptr_t", port._ptr)) for port in ports)
    buffer_of = ctypes.cast(ctypes.CDLL(ctypes.util.find_library("jack")).jack_port_get_buffer, ctypes.c_void_p).value
    audio_at, heard_at, shape, size = audio.ctypes.data, heard.ctypes.data, audio.shape, heard.size

    @numba.cfunc("intc(uint32, CPointer(int64))", **OPTIONS)
    def process(frames, position):
        scene, tape, count, at = shaped(audio_at, shape), shaped(heard_at, (size,)), np.int64(frames), position[0]
        for m in range(MICS + 1):
            port = shaped(call(buffer_of, (handles[m], count)), (count,))
            for n in range(count):
                if m < MICS:
                    port[n] = scene[(at + n) % shape[0], m]
                else:
                    tape[(at + n) % size] = port[n]
        position[0] += count
        return 0

    jack._lib.jack_set_process_callback(
        client._ptr, jack._ffi.cast("JackProcessCallback", process.address), jack._ffi.cast("void*", done.ctypes.data)
    )
    with client:
        print("ready", flush=True)
        sys.stdin.read()
    np.save(folder / f"{name}.npy", heard[: done[0]])


@numba.cfunc("void(intp, intp, intp, intp)", **OPTIONS)
def pass_through(state, source, target, count):
    for n in range(count):
        shaped(target, (count,))[n] = shaped(source, (count, MICS))[n, 0]


def breaks(heard: np.ndarray, expected: np.ndarray) -> tuple[int, float]:
    """Of the periods in `heard`: how often a run that follows `expected` breaks, and the share that is out of step."""
    found, wanted = (
        audio[: audio.size // PERIOD * PERIOD].view(np.uint32).reshape(-1, PERIOD).sum(1, dtype=np.uint64)
        for audio in (heard, expected)
    )
    found = np.trim_zeros(found)[RATE_HZ // PERIOD : -RATE_HZ // PERIOD]
    steps = set(itertools.pairwise([*wanted.tolist(), int(wanted[0])]))
    smooth = np.array([step in steps for step in itertools.pairwise(found.tolist())])
    return int((smooth[:-1] & ~smooth[1:]).sum()), 1 - smooth.mean()


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20


@contextlib.contextmanager
def rigs(folder: Path, seconds: int, *names: str) -> Iterator[None]:
    with Jack(RATE_HZ, PERIOD, synchronous=False), contextlib.ExitStack() as stack:
        for name in names:
            line = [sys.executable, __file__, "--rig", name, folder, str(seconds)]
            stack.enter_context(subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE)).stdout.readline()
        portaudio.rescan()
        stack.callback(sounddevice._terminate)
        yield


@contextlib.contextmanager
def hogging() -> Iterator[None]:
    garbage, stop = [[index] for index in range(1_000_000)], threading.Event()

    def hog() -> None:
        while not stop.is_set():
            sum(len(item) for item in garbage)
            gc.collect()

    threading.Thread(target=hog).start()
    try:
        yield
    finally:
        stop.set()


def run_compiled(folder: Path, seconds: int, config: Config) -> Config:
    with rigs(folder, seconds, "rtsep", "compiled"), contextlib.ExitStack() as stack:
        device = portaudio.find("rig-compiled", "input")
        through = Stream(negotiate(device, device, [MICS], [RATE_HZ]), Job(pass_through.address, 0, MICS, 1), None)
        stack.callback(through.close)
        live = stack.enter_context(Live(config, "rig-rtsep", "rig-rtsep", record=folder / "take"))
        stack.enter_context(hogging())
        time.sleep(seconds / 6)
        first_mb = resident_mb()
        time.sleep(seconds / 2)
        last_mb, closed = resident_mb(), live._stream.route.input_meter.histogram.copy()
        with serving_dashboard(live, port=0) as address:
            page = subprocess.Popen([sys.executable, "-c", WATCHER, address.replace("http", "ws") + "socket"])
            time.sleep(seconds / 3)
            page.kill()
        stats, opened = live.stats, live._stream.route.input_meter.histogram - closed
    times = {"dashboard closed": call_times(closed, 10**9), "dashboard open": call_times(opened, 10**9)}
    rows = [[label, f"{each.median:.0f}", f"{each.p99_9:.0f}"] for label, each in times.items()]
    common.table(["Callback time, µs", "Median", "99.9%"], rows)
    print(f"Worst {stats.callback_us.worst:.0f} µs. Real time: {stats.realtime_priority}.")
    print(f"Memory {first_mb:.1f} MB, then {last_mb:.1f} MB.\n")
    return live.processor.config


def run_python(folder: Path, seconds: int) -> None:
    def callback(heard: np.ndarray, out: np.ndarray, *_: object) -> None:
        out[:] = heard[:, :1]

    with (
        rigs(folder, seconds, "python"),
        sounddevice.Stream(RATE_HZ, device="rig-python", channels=(MICS, 1), latency="low", callback=callback),
        hogging(),
    ):
        time.sleep(seconds)


def measure(folder: Path, seconds: int) -> None:
    scene = two_talkers(circle(MICS), RATE_HZ, LOOP_S)
    np.save(folder / "scene.npy", scene.mixture)
    config = run_compiled(folder, seconds, Config(array=scene.array, azimuth_deg=scene.azimuth_deg))
    run_python(folder, max(seconds // 10, 5))
    captured, raw = soundfile.read(folder / "take/input.wav", dtype="float32")[0], scene.mixture[:, 0].copy()
    made = Processor(config, RATE_HZ).process(captured)[:, 0]
    found = {
        "rtsep": max(breaks(np.load(folder / "rtsep.npy"), made), breaks(captured[:, 0].copy(), raw)),
        **{name: breaks(np.load(folder / f"{name}.npy"), raw) for name in ("compiled", "python")},
    }
    common.table(
        ["Callback", "Dropouts", "Periods lost"], [[name, n, f"{lost:.3%}"] for name, (n, lost) in found.items()]
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--rig"]:
        rig(sys.argv[2], Path(sys.argv[3]), int(sys.argv[4]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 600)
