"""Time each feature through every interface, one axis at a time from 4 microphones, 16 kHz, 32 ms and `learned`.

    python bench/speed.py [SECTION ...]      # interfaces, axes, lengths, commands; by default all

Costs are CPU seconds per second of audio, on Linux or macOS. `lengths` writes a temporary file of 1 GB.
"""

import contextlib
import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import common
import numpy as np
import soundfile
from websockets.sync.client import connect

from rtsep import Config, Processor, separate, separate_all
from rtsep.arrays.array_files import write_array
from rtsep.control.dashboard import serving_dashboard
from rtsep.control.playback import Playback
from rtsep.lab.benchmark import circle, pace, sound_for, two_talkers
from rtsep.lab.scene import Scene
from rtsep.processor import pieces

SECONDS, SEED, REPEATS = 30, 7, 12
EXAMPLES = Path(__file__).resolve().parents[1] / "docs/examples"
FEATURES = {
    "One talker": {},
    "Everyone": {"azimuth_deg": None},
    "Everyone, with echo": {"azimuth_deg": None, "playback_channels": [4]},
    "`smoothed`": {"method": "smoothed"},
    "A compiled plug-in": {"method": f"{EXAMPLES}/wiener.py:make_wiener"},
    "A NumPy plug-in": {"method": f"{EXAMPLES}/mvdr.py:make_mvdr"},
}
# A child reports its parent's peak memory as its own, so a small process stands between.
_MEASURE = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)
print(status, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=sys.stderr)
"""


def command(*arguments: object, stdin: Path | None = None) -> tuple[float, float, float]:
    """CPU seconds, wall seconds and peak MB of one rtsep command."""
    began, line = (
        time.monotonic(),
        [sys.executable, "-c", _MEASURE, sys.executable, "-m", "rtsep", *map(str, arguments)],
    )
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(subprocess.Popen(["cat", stdin], stdout=subprocess.PIPE)).stdout if stdin else None
        errors = subprocess.run(line, stdin=source, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True).stderr
    status, cpu_s, peak = errors.split()[-3:]
    assert status == "0", errors
    return float(cpu_s), time.monotonic() - began, int(peak) / (2**20 if sys.platform == "darwin" else 2**10)


def saved(scene: Scene, seconds: int) -> Path:
    audio = scene.mixture
    with soundfile.SoundFile(path := Path(f"{seconds}.wav"), "w", scene.rate_hz, scene.array.mics, "PCM_16") as file:
        for start in range(0, seconds * scene.rate_hz, len(audio)):
            file.write(audio[: seconds * scene.rate_hz - start])
    write_array(Path("array.yaml"), scene.array)
    return path


def config_for(scene: Scene, **settings: object) -> Config:
    return Config(array=scene.array, azimuth_deg=scene.azimuth_deg, **settings)


def cost_of(work: Callable[[], object], audio: np.ndarray, repeats: int) -> float:
    return common.least_cpu_s(work, repeats) * 16_000 / len(audio)


def kernel(scene: Scene, **settings: object) -> float:
    engine, audio = Processor(config_for(scene, **settings), scene.rate_hz).engine, scene.mixture
    out = np.zeros((len(audio), 1), np.float32)
    return common.least_cpu_s(lambda: engine.run(audio, out)) * scene.rate_hz / len(audio)


def in_blocks(audio: np.ndarray, config: Config, size: int) -> float:
    process, blocks = Processor(config, 16_000, audio.shape[1]).process, pieces(audio, size)

    def stream() -> None:
        for block in blocks:
            process(block)

    return cost_of(stream, audio, 3)


def by_command(audio: np.ndarray, config: Config, *flags: str, piped: bool = False) -> float:
    """A long run less a short one, which leaves the start-up out."""
    Path("config.yaml").write_text(config.to_yaml())
    flags, costs = ("--config", "config.yaml", "--method", config.method, *flags), []
    for repeats in (1, 1 + REPEATS):
        soundfile.write(path := Path("in.wav"), np.tile(audio, (repeats, 1)), 16_000)
        ends = ("-", "-") if piped else (path, "out.wav")
        costs.append(min(command("process", *ends, *flags, stdin=path if piped else None)[0] for _ in range(2)))
    return (costs[1] - costs[0]) * 16_000 / (REPEATS * len(audio))


def interfaces() -> None:
    told, rows = Config(array=circle(4), azimuth_deg=70), []
    for label, settings in FEATURES.items():
        config = told.replace(**settings)
        audio = np.tile(sound_for(config, 16_000), (5, 1))
        longer = np.tile(audio, (3, 1))
        bare, live = in_blocks(audio, config, len(audio)), pace(audio, 16_000, config, 512, 2)
        costs = [
            *(in_blocks(audio, config, size) for size in (16, 64, 512)),
            cost_of(functools.partial(separate, longer, 16_000, config), longer, 2),
            *(by_command(audio, config, piped=piped) for piped in (False, True)),
            live.callback_us.median / live.deadline_us,
        ]
        rows.append([label, f"{bare:.4f}", *(f"{cost / bare:.2f}" for cost in costs)])
    common.table(["Feature", "Kernel", "Blocks of 16", "64", "512", "`separate`", "File", "Pipe", "Live, 512"], rows)
    audio, everyone = np.tile(sound_for(told, 16_000), (5, 1)), told.replace(azimuth_deg=None)
    in_python = cost_of(lambda: separate_all(audio, 16_000, everyone), audio, 2)
    costs = in_python, by_command(audio, everyone, "--all-talkers")
    common.table(["All talkers, two of them", "`separate_all`", "File"], [["Cost", *(f"{cost:.4f}" for cost in costs)]])


def axes() -> None:
    cases = [(mics, 16_000, 32) for mics in (1, 2, 4, 8, 16, 32)] + [(4, 16_000, 8), (4, 16_000, 5), (4, 16_000, 2)]
    cases += [(4, 48_000, 32), (4, 48_000, 5), (16, 48_000, 5), (32, 48_000, 5)]
    rows = []
    for mics, rate_hz, latency_ms in cases:
        scene = two_talkers(circle(mics), rate_hz, 10, seed=SEED)
        costs = (
            f"{kernel(scene, method=method, latency_ms=latency_ms):.4f}" if mics > 1 or method == "learned" else "-"
            for method in ("smoothed", "learned")
        )
        rows.append([mics, rate_hz // 1000, latency_ms, *costs])
    common.table(["Microphones", "kHz", "ms", "smoothed", "learned"], rows)


def lengths() -> None:
    scene = two_talkers(circle(8), 16_000, SECONDS, seed=SEED)
    runs = {
        seconds: command("process", saved(scene, seconds), "out.wav", "--array", "array.yaml", "--azimuth", 70)
        for seconds in (1, 360, 3600)
    }
    common.table(
        ["Seconds of 8 channels", "CPU s", "Wall s", "Peak MB"],
        [[seconds, *(f"{value:.1f}" for value in run)] for seconds, run in runs.items()],
    )


def dashboard(path: Path, scene: Scene) -> None:
    rows = []
    with Playback([path], config_for(scene)) as playback, serving_dashboard(playback, port=0) as address:
        for label, seconds in (("no page", 5), ("one page", 5)):
            began, deadline = time.process_time(), time.monotonic() + seconds
            with (
                connect(address.replace("http", "ws") + "socket", proxy=None, close_timeout=0.1)
                if label == "one page"
                else contextlib.nullcontext() as page
            ):
                while time.monotonic() < deadline:
                    page.recv() if page else time.sleep(0.1)
            rows.append([f"Playing a file, {label}", f"{(time.process_time() - began) / seconds:.3f}"])
    common.table(["Dashboard", "CPU s per s"], rows)


def commands() -> None:
    scene = two_talkers(circle(4), 16_000, SECONDS, seed=SEED)
    second, minute, array = saved(scene, 1), saved(scene, 60), ("--array", "array.yaml")
    Path("scene.yaml").write_text(
        "array: array.yaml\nseconds: 60\ntarget: {azimuth_deg: 30}\ninterferers: [{azimuth_deg: 150}]\nnoise: babble"
    )
    lines = {
        "--help": ["--help"],
        "process, 1 s": ["process", second, "out.wav", *array],
        "demo": ["demo"],
        "locate, 60 s": ["locate", minute, *array],
        "check, 60 s": ["check", minute, *array],
        "simulate --fast, 60 s": ["simulate", "scene.yaml", "scene", "--fast"],
        "simulate, 60 s": ["simulate", "scene.yaml", "scene"],
        "evaluate one method, 60 s": ["evaluate", "scene", "--method", "learned"],
    }
    common.table(
        ["Command", "CPU s", "Wall s", "Peak MB"],
        [[name, *(f"{value:.2f}" for value in min(command(*line) for _ in range(2)))] for name, line in lines.items()],
    )
    dashboard(minute, scene)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for section in (interfaces, axes, lengths, commands):
            if section.__name__ in sys.argv or len(sys.argv) == 1:
                section()
