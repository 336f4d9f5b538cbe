import json
import signal
import time

import numpy as np
import pytest
import soundfile
from scenes import RATE, SQUARE, level_db, noise, scene
from servers import App, Jack, Rig, wait_for

import rtsep
from rtsep.lab.latency import find_lag

RIG = ("--input", "rig", "--output", "rig")
LISTEN = ("listen", *RIG, "--array", SQUARE, "--azimuth", 40)


def test_a_real_stream_gives_the_processors_samples_and_replays(tmp_path, cli):
    audio = scene(40, 160).mixture
    with Jack(), Rig(audio) as rig:
        App(tmp_path, *LISTEN, "--seconds", 2, "--record", "take", "--stats", "stats.json", "--no-worker").finish()
    captured = soundfile.read(tmp_path / "take/input.wav", dtype="float32")[0]
    processor = rtsep.Processor(rtsep.Config(array=SQUARE, azimuth_deg=40, latency_ms=8), RATE)
    expected = processor.process(captured)[:, 0]
    start = int(np.flatnonzero(rig.heard[:, 0])[0] - np.flatnonzero(expected)[0])
    played = rig.heard[start : start + RATE]
    np.testing.assert_array_equal(played, np.stack([expected[:RATE]] * 2, 1))
    np.testing.assert_array_equal(captured[100:RATE], audio[(start - 32 + np.arange(100, RATE)) % len(audio)])

    saved = soundfile.read(tmp_path / "take/output.wav", dtype="float32")[0]
    cli("process", "take", "again.wav")
    np.testing.assert_array_equal(soundfile.read("again.wav", dtype="float32")[0][: len(saved)], saved)
    assert "talker" in (tmp_path / "take/tracks.csv").read_text()
    stats = json.loads((tmp_path / "stats.json").read_text())
    assert stats["period_ms"] == 2
    assert stats["delay_ms"] == pytest.approx(2 + 1000 * processor.delay_samples / RATE)


@pytest.mark.parametrize(("extra", "added"), [("--no-worker", 0), ("--worker", 320)])
def test_input_to_output_is_the_latency_plus_one_period(tmp_path, extra, added):
    audio = noise(96_000, 4)
    with Jack(48_000, 64), Rig(audio) as rig:
        App(tmp_path, *LISTEN, "--method", "bypass", "--latency-ms", 4, "--seconds", 1.5, extra).finish()
    start = np.flatnonzero(rig.heard[:, 0])[0] + 4800
    lag, _ = find_lag(audio[(start + np.arange(48_000)) % len(audio), 0], rig.heard[start : start + 52_000, :1])
    assert lag == 191 + 64 + added


def test_latency_finds_a_hidden_delay_and_gives_no_number_without_a_loop(tmp_path):
    with Jack(48_000, 64):
        with Rig(noise(1, 2), loop_delay=1104):
            trip = json.loads(App(tmp_path, "latency", *RIG, "--json", "--repeats", 3).finish())
        with Rig(noise(48_000, 2, seed=5)):
            app = App(tmp_path, "latency", *RIG, "--json", "--repeats", 1)
            assert not app.finish(status=1)
            app.says("did not come back")
    assert (trip["round_trip_samples"], trip["jitter_samples"]) == (1104 + 64, 0)


def test_a_budget_picks_the_longest_window_or_gives_the_breakdown(tmp_path):
    with Jack(16_000, 64), Rig(scene(40, 160).mixture):
        App(tmp_path, *LISTEN, "--budget-ms", 10, "--seconds", 0.3, "--stats", "stats.json").finish()
        refused = App(tmp_path, *LISTEN, "--budget-ms", 5)
        refused.finish(status=1)
    assert 9.8 < json.loads((tmp_path / "stats.json").read_text())["delay_ms"] <= 10
    refused.says("device 4.0 + buffer 0.0 + resampler 0.0 + algorithm 2.0")


def test_it_outlives_a_killed_server_and_a_vanished_device(tmp_path):
    """The rig is a process of its own here, because a client cannot be closed once its server has died."""
    soundfile.write(tmp_path / "in.wav", scene(40, 160).mixture, RATE)
    with (
        Jack(period=128) as server,
        Rig.apart(tmp_path / "in.wav") as rig,
        App(tmp_path, *LISTEN, "--record", "take") as app,
    ):
        app.says("Listening")
        server.stop(signal.SIGKILL)
        app.says("has stopped")
        rig.kill()
        server.start()
        with Rig(scene(40, 160).mixture) as again:
            app.says("Reconnected")
            wait_for(lambda: level_db(again.heard[: again.done + 1]) > -50, what="sound")
        app.says("muted or gone")
        app.interrupt()
    assert soundfile.info(tmp_path / "take/output.wav").frames > RATE


def test_a_recording_survives_a_kill(tmp_path):
    with Jack(period=128), Rig(scene(40, 160).mixture), App(tmp_path, *LISTEN, "--record", "take") as app:
        app.says("Listening")
        wait_for(lambda: (tmp_path / "take/output.wav").stat().st_size > 4 * RATE)
        app.process.kill()
        time.sleep(0.2)
    assert soundfile.info(tmp_path / "take/output.wav").frames > 0.9 * RATE
    assert soundfile.read(tmp_path / "take/input.wav")[0].shape[1] == 4
