import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scenes import RATE, noise
from servers import wait_for

from rtsep.files import pcm

PROCESS = (sys.executable, "-m", "rtsep", "process")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_finishes_a_pipes_output(tmp_path, stop):
    with subprocess.Popen([*PROCESS, "-", "out.wav"], stdin=subprocess.PIPE, cwd=tmp_path, bufsize=0) as process:
        process.stdin.write(pcm.header(pcm.Format("s16le", RATE, 1)))
        wait_for(lambda: any(path.stat().st_size for path in tmp_path.glob("*.partial.wav")), 120, "the output")
        process.stdin.write(pcm.encode(noise(5 * RATE, 1), "s16le"))
        process.send_signal(stop)
        assert process.wait(30) == 0
    assert [path.name for path in tmp_path.iterdir()] == ["out.wav"]
    assert soundfile.info(tmp_path / "out.wav").frames == 5 * RATE


def test_a_take_from_a_pipe_outlives_an_error(tmp_path):
    sound = pcm.header(pcm.Format("s16le", RATE, 1)) + pcm.encode(noise(20 * RATE, 1), "s16le")
    limited = ["sh", "-c", 'ulimit -f 400; exec "$@"', "sh", *PROCESS, "-", "out.wav", "--method", "bypass"]
    result = subprocess.run(limited, input=sound, cwd=tmp_path, capture_output=True)
    (kept,) = tmp_path.iterdir()
    assert (result.returncode, kept.name.encode() in result.stderr) == (1, True)
    assert len(soundfile.read(kept)[0]) > 5 * RATE


def test_a_redirected_input_is_not_replaced_even_with_overwrite(tmp_path):
    soundfile.write(take := tmp_path / "s.wav", noise(RATE), RATE)
    before = take.read_bytes()
    with take.open("rb") as file:
        result = subprocess.run([*PROCESS, "-", take, "--overwrite"], stdin=file, capture_output=True)
    assert (result.returncode, b"also an input" in result.stderr, take.read_bytes()) == (1, True, before)


def test_compressed_sound_and_a_stale_header_come_whole_through_a_pipe(tmp_path):
    soundfile.write(tmp_path / "a.flac", noise(3 * RATE), RATE)
    soundfile.write(tmp_path / "a.wav", noise(3 * RATE), RATE)
    stale = bytearray((tmp_path / "a.wav").read_bytes())
    stale[40:44] = (1000).to_bytes(4, "little")
    for sound in ((tmp_path / "a.flac").read_bytes(), stale):
        subprocess.run([*PROCESS, "-", "out.wav"], input=sound, cwd=tmp_path, check=True)
        assert soundfile.info(tmp_path / "out.wav").frames == 3 * RATE


def test_overwrite_replaces_a_recording_and_an_empty_file_needs_none(cli):
    for name in ("a.wav", "b.wav"):
        soundfile.write(name, noise(RATE), RATE)
    Path("empty.wav").touch()
    cli("process", "a.wav", "empty.wav")
    cli("process", "a.wav", "b.wav", "--overwrite")
    np.testing.assert_array_equal(soundfile.read("b.wav")[0], soundfile.read("empty.wav")[0])


def test_simulate_keeps_the_array_file_that_its_recipe_names(cli):
    Path("recipe.yaml").write_text("seconds: 1\nroom: {fast: yes}\ntarget: {azimuth_deg: 30}")
    cli("simulate", "recipe.yaml", "scene")
    for name, status in (("array.csv", 0), ("array.yaml", 1)):
        Path("scene", name).write_text(
            text := "0,0,0\n0.1,0,0" if status == 0 else "positions: [[0, 0, 0], [0.1, 0, 0]]"
        )
        Path("again.yaml").write_text(Path("recipe.yaml").read_text() + f"\narray: scene/{name}")
        assert ("also an input" in cli("simulate", "again.yaml", "scene", status=status).err) == bool(status)
        assert Path("scene", name).read_text() == text


def test_stats_do_not_replace_the_config(cli):
    Path("c.yaml").write_text("method: bypass")
    assert "also an input" in cli("listen", "--config", "c.yaml", "--stats", "c.yaml", status=1).err


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_compile_cache_is_compiled_again(tmp_path, suffix):
    program = "from rtsep.runtime import ring; print(ring.waiting(ring.make_ring(9, 1, 5)))"
    command, env = [sys.executable, "-c", program], os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run(command, env=env, check=True)
    (path,) = tmp_path.rglob(f"*.{suffix}")
    whole = path.read_bytes()
    for damaged in (whole[:40], whole[:100] + bytes(len(whole) // 2) + whole[100 + len(whole) // 2 :]):
        path.write_bytes(damaged)
        assert subprocess.run(command, env=env, capture_output=True, text=True).stdout == "5\n"
        assert path.read_bytes() != damaged
