"""Run rtsep with another platform's Python, and compare it with this one's. .ci/platforms calls this.

python .ci/try_platform.py [--live] COMMAND THAT STARTS PYTHON
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from servers import PipeWire

from rtsep.files.audio import read_audio

SAME_DB = 0.1


def rtsep(python: Sequence[str], folder: Path, *arguments: str, env: dict[str, str] | None = None) -> str:
    command = [*python, "-m", "rtsep", *arguments]
    result = subprocess.run(command, cwd=folder, env=env, input="", capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(f"rtsep {' '.join(arguments)} failed:\n{result.stderr}")
    return result.stdout


def expect(holds: bool, what: str) -> None:
    print("holds" if holds else "FAILS", what, flush=True)
    if not holds:
        raise SystemExit(1)


def try_files(python: Sequence[str], folder: Path) -> None:
    here, there = (
        [talker["sdr_after_db"] for talker in json.loads(rtsep(each, folder, "demo", "--json"))["talkers"]]
        for each in ([sys.executable], python)
    )
    apart_db = max(abs(one - other) for one, other in zip(here, there, strict=True))
    expect(apart_db < SAME_DB, f"the demo's SDR is within {apart_db:.3f} dB of this machine's")
    rtsep(python, folder, "process", "rtsep-demo/before.wav", "out ü.opus")
    lengths = {len(read_audio(folder / name)[0]) for name in ("rtsep-demo/before.wav", "out ü.opus")}
    expect(len(lengths) == 1, "one microphone comes out whole as Opus")
    command = [*python, "-m", "rtsep", "process", "rtsep-demo/before.wav", "-"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, **pipes) as process:
        process.stdout.read(100)
        process.stdout.close()
        errors = process.stderr.read()
    expect((process.returncode, errors) == (0, b""), f"a closed pipe ends it quietly {errors.decode()}")


def try_live(python: Sequence[str], folder: Path) -> None:
    with PipeWire(folder) as server:
        server.add_array("front-left,front-right")
        rtsep(python, folder, "listen", "--channel", "0", "--seconds", "3", "--stats", "stats.json", env=server.env)
    stats = json.loads((folder / "stats.json").read_text())
    found = f"{stats['callbacks']} callbacks through {stats['host_api']}, with {stats['delay_ms']:.0f} ms of delay"
    expect("WASAPI" in stats["host_api"] and stats["callbacks"] > 50, f"listen made {found}")


if __name__ == "__main__":
    is_live = sys.argv[1] == "--live"
    with tempfile.TemporaryDirectory() as name:
        try_files(sys.argv[1 + is_live :], Path(name))
        if is_live:
            try_live(sys.argv[2:], Path(name))
