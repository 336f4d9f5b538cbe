import contextlib
import functools
import signal
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scenes import RATE, SQUARE, level_db, scene
from servers import App, Pulse, wait_for

from rtsep.lab.metrics import spectrogram

LISTEN = ("listen", "--input", "vmic", "--array", SQUARE, "--azimuth", 40, "--rate", RATE)


@pytest.fixture
def pulse():
    with tempfile.TemporaryDirectory() as folder, Pulse(Path(folder)) as server:  # a socket's path must be short
        soundfile.write(server.folder / "in.wav", np.tile(scene(40, 160).mixture, (10, 1)), RATE, "FLOAT")
        server.pactl("set-default-sink", "spk")
        yield server


@contextlib.contextmanager
def running(pulse, *command):
    with subprocess.Popen(command, env=pulse.env, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def playing(pulse, *flags):
    return running(pulse, "paplay", "-d", "mic", "--no-remap", *flags, "--latency-msec=100", pulse.folder / "in.wav")


def likeness(recorded, voice):
    """How well a second of `recorded` matches `voice` at its best place: a dropout may shift each one."""
    heard, wanted = (np.abs(spectrogram(signal, RATE)[0]) ** 0.5 for signal in (recorded, np.tile(voice, 2)))
    pieces = [heard[start : start + 60] for start in range(0, len(heard) - 60, 60)]
    return np.median(
        [
            max(np.corrcoef(piece.ravel(), wanted[at : at + 60].ravel())[0, 1] for at in range(len(wanted) // 2))
            for piece in pieces
        ]
    )


def test_another_program_records_the_talker_from_the_virtual_microphone(pulse):
    with playing(pulse), App(pulse.folder, *LISTEN, "--virtual-mic", env=pulse.env) as app:
        app.says("Listening")
        record = ("parec", "-d", "rtsep", "--format=float32le", f"--rate={RATE}", "--channels=1", "--latency-msec=100")
        with running(pulse, *record) as recorder:
            recorded = np.frombuffer(recorder.stdout.read(4 * 6 * RATE), np.float32)[RATE:]
        app.interrupt()
    heard = scene(40, 160)
    assert likeness(recorded, heard.target[:, 0]) > likeness(recorded, heard.rest[:, 0]) + 0.15
    assert "rtsep" not in pulse.pactl("list", "short", "sources")


@pytest.mark.parametrize(("flags", "least_db", "most_db"), [((), -70, -15), (("--no-system-playback",), -6, 3)])
def test_the_virtual_microphone_cancels_what_the_computer_plays(pulse, flags, least_db, most_db):
    pulse.pactl(
        "load-module", "module-loopback", "source=spk.monitor source_dont_move=1 sink=mic latency_msec=80 adjust_time=0"
    )
    soundfile.write(pulse.folder / "far.wav", np.tile(scene(40).mixture[:, 0], 20), RATE, "FLOAT")
    listen = ("listen", "--input", "vmic", "--channel", 0, "--rate", RATE, "--method", "bypass", "--virtual-mic")
    record = ("parec", "-d", "rtsep", "--format=float32le", f"--rate={RATE}", "--channels=1", "--latency-msec=100")
    far_end = functools.partial(running, pulse, "paplay", "-d", "spk", "--latency-msec=100", pulse.folder / "far.wav")
    with playing(pulse, "--volume=3000"), App(pulse.folder, *listen, *flags, env=pulse.env) as app:
        app.says("Listening")
        with running(pulse, *record) as recorder, far_end():
            seconds = np.frombuffer(recorder.stdout.read(4 * 9 * RATE), np.float32).reshape(9, -1)[2:]
        app.interrupt()
    change_db = np.median([level_db(each) for each in seconds]) - level_db(scene(40).mixture[:, 0])
    assert least_db < change_db < most_db


def test_it_reconnects_when_the_server_returns(pulse):
    with App(pulse.folder, *LISTEN, "--output", "vspk", env=pulse.env) as app:
        with playing(pulse):
            app.says("Listening")
            pulse.stop(signal.SIGKILL)
        app.says("has stopped")
        pulse.start()
        with playing(pulse):
            app.says("Reconnected")
            wait_for(lambda: pulse.pactl("list", "short", "source-outputs"), what="the new stream")
            app.interrupt()
