import contextlib
import json
import os
import signal
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scenes import RATE
from servers import App, PipeWire, Pulse, wait_for

from rtsep.live import server_input

SURROUND = "front-left,front-right,front-center,lfe,rear-left,rear-right"


@pytest.fixture
def server():
    with tempfile.TemporaryDirectory() as folder, PipeWire(Path(folder)) as running:  # a socket's path must be short
        yield running


@contextlib.contextmanager
def tones(server, positions):
    """Channel n plays 200 + 100 n Hz."""
    pitches_hz = 200 + 100 * np.arange(positions.count(",") + 1)
    second = 0.1 * np.sin(2 * np.pi * np.outer(np.arange(RATE) / RATE, pitches_hz))
    second.astype("<f4").tofile(server.folder / "tones")
    format = f"--format=float32le --rate={RATE} --channels={pitches_hz.size} --channel-map={positions}"
    command = f"while cat tones; do :; done | pacat -d mic --latency-msec=100 {format}"
    with subprocess.Popen(command, shell=True, cwd=server.folder, env=server.env, start_new_session=True) as player:
        try:
            yield
        finally:
            os.killpg(player.pid, signal.SIGKILL)


def recorded_order(folder):
    audio, rate_hz = soundfile.read(folder / "take/input.wav", always_2d=True)
    power = np.abs(np.fft.rfft(audio[-rate_hz:].reshape(10, rate_hz // 10, -1), axis=1)).sum(0)
    return (power.argmax(0) // 10 - 2).tolist()


def recorded_s(folder):
    return soundfile.info(folder / "take/input.wav").duration


@pytest.mark.parametrize(
    ("door", "positions", "array", "channels"),
    [
        ("default", SURROUND, "respeaker-usb-v2", 6),
        ("pipewire", SURROUND, "respeaker-usb-v2", 6),
        ("pulse", f"{SURROUND},rear-center", "azure-kinect", 7),
        ("pipewire", ",".join(f"aux{n}" for n in range(8)), "minidsp-uma8", 8),
    ],
)
def test_channels_arrive_in_the_hardwares_order(server, door, positions, array, channels):
    server.add_array(positions)
    listen = ("listen", "--input", door, "--array", array, "--method", "bypass", "--record", "take")
    with tones(server, positions), App(server.folder, *listen, env=server.env) as app:
        app.says("Listening", 200)
        wait_for(lambda: recorded_s(server.folder) > 1.5, what="the recording")
        app.interrupt()
    assert recorded_order(server.folder)[:channels] == list(range(channels))
    assert "rtsep" not in server.pactl("list", "short", "sources")


@pytest.mark.parametrize("kind", [PipeWire, Pulse])
def test_rtsep_as_the_systems_microphone_still_hears_the_real_one(kind):
    listen = ("listen", "--input", "pulse", "--array", "respeaker-4mic-hat", "--method", "bypass", "--virtual-mic")
    positions = "front-left,front-right,rear-left,rear-right"
    with tempfile.TemporaryDirectory() as folder, kind(Path(folder)) as server:
        if kind is PipeWire:
            server.add_array(positions)
        else:
            server.pactl("load-module", "module-remap-source", "master=mic.monitor", "source_name=array")
            server.pactl("set-default-source", "array")
        with tones(server, positions):
            with App(server.folder, *listen, env=server.env) as killed:
                killed.says("Listening")
                server.pactl("set-default-source", "rtsep")
            with App(server.folder, *listen, "--record", "take", env=server.env) as app:
                app.says("Listening")
                for name in ("array", "rtsep"):
                    server.pactl("set-default-source", name)
                wait_for(lambda: recorded_s(server.folder) > 2.5, what="the recording")
                app.interrupt()
        assert recorded_order(server.folder)[:4] == [0, 1, 2, 3]
        assert "rtsep" not in server.pactl("list", "short", "sources")


def test_too_few_channels_are_refused_before_the_geometry_is_wrong(server):
    server.add_array("front-left,front-right")
    app = App(server.folder, "listen", "--array", "respeaker-usb-v2", env=server.env)
    app.finish(status=1)
    app.says("gives 2 channels, but respeaker-usb-v2 needs 6")


def test_the_profile_with_enough_channels_is_named(monkeypatch):
    profiles = ["off", "output:analog-surround-51", "input:analog-stereo", "input:analog-surround-51", "pro-audio"]
    profiles.append("output:analog-stereo+input:analog-surround-51")
    card = {
        "name": "usb",
        "properties": {"alsa.card": "1"},
        "profiles": dict.fromkeys(profiles),
        "active_profile": profiles[2],
    }
    monkeypatch.setattr(server_input, "pactl", lambda *_: json.dumps([card]))
    microphone = server_input.Microphone("in", "Array", ["front-left", "front-right"], card="1")
    assert server_input.better_profile(microphone, 6) == f"pactl set-card-profile usb {profiles[-1]}"
    assert server_input.better_profile(microphone, 8) == "pactl set-card-profile usb pro-audio"
