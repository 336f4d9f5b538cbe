import json

import numpy as np
import pytest
import soundfile
from scenes import RATE, SQUARE, circle, intelligibility, line, noise, scene, separated

import rtsep
from rtsep.arrays.array_files import load_array
from rtsep.arrays.geometry import mounted
from rtsep.lab.calibrate import calibrate
from rtsep.lab.check import diagnose
from rtsep.lab.take import take_of

SPOILERS = {
    "dead": lambda audio: audio[:, 2] / 100,
    "clipped": lambda audio: np.clip(audio[:, 2], -0.12, 0.12),
    "noisy": lambda audio: audio[:, 2] + noise(len(audio), scale=0.03),
    "duplicated": lambda audio: audio[:, 1],
    "inverted": lambda audio: -audio[:, 2],
    "gain": lambda audio: audio[:, 2] / 2,
    "not raw": lambda audio: np.roll(separated(scene(40, 160))[:, 0], 800),
}


def kinds(audio, array):
    return [
        (finding.kind, finding.channel)
        for finding in diagnose(take_of(audio, RATE), array).findings
        if finding.kind != "channel map"
    ]


@pytest.mark.parametrize("array", [SQUARE, line(2, 0.15), line(8), circle(16, 0.1), "bte-2x2"])
def test_a_sound_array_raises_no_alarm(array):
    heard = scene(40, 140, array=array, t60_s=0.5, gain_error_db=1, position_error_mm=0.5)
    assert kinds(heard.mixture, heard.array) == []


@pytest.mark.parametrize("upright", [False, True])
@pytest.mark.parametrize("elevation_deg", [-35, 0, 70])
def test_a_sound_array_passes_however_it_stands(upright, elevation_deg):
    heard = scene(70, array=mounted(circle(5, 0.1), upright=upright), elevation_deg=elevation_deg, seconds=3)
    assert kinds(heard.mixture, heard.array) == []


@pytest.mark.parametrize("kind", SPOILERS)
def test_each_fault_is_named_with_its_channel(kind):
    audio = scene(40, 160).mixture
    audio[:, 2] = SPOILERS[kind](audio)
    assert kinds(audio, load_array(SQUARE)) == [(kind, 2)]


def test_swapped_neighbours_get_the_order_that_fits():
    heard = scene(40, 160, array="respeaker-6mic", gain_error_db=2)
    assert diagnose(take_of(heard.mixture[:, [0, 1, 3, 2, 4, 5]], RATE), heard.array).best_channels == [
        0,
        1,
        3,
        2,
        4,
        5,
    ]


def test_a_line_does_not_fit_a_circular_preset(cli):
    soundfile.write("in.wav", scene(40, array="respeaker-4mic-linear").mixture, RATE)
    assert [
        each["kind"]
        for each in json.loads(cli("check", "in.wav", "--array", SQUARE, "--json", status=1).out)["findings"]
    ] == ["geometry"]
    assert "cannot tell front from back" in cli("check", "in.wav", "--array", "respeaker-4mic-linear").out


def test_silent_raw_channels_get_the_firmware_hint(cli):
    soundfile.write("in.wav", np.pad(noise(2 * RATE, 2), ((0, 0), (0, 4))), RATE)
    printed = cli("check", "in.wav", "--array", "respeaker-xvf3800", status=1).out
    assert printed.count("is dead") == 4
    assert "firmware" in printed


@pytest.mark.parametrize(
    ("name", "mirror", "rotate_deg", "order"),
    [
        (SQUARE, False, 0, [2, 3, 0, 1]),
        (SQUARE, True, 35, [0, 2, 1, 3]),
        ("minidsp-uma16", True, 0, range(16)),
        ("respeaker-4mic-linear", False, 70, [3, 1, 0, 2]),
        ("bte-2x2", False, 0, [1, 0, 3, 2]),
        (None, False, 20, [4, 0, 1, 3, 2]),
    ],
)
def test_calibration_undoes_rotation_mirroring_order_and_gain(cli, name, mirror, rotate_deg, order):
    real, order = mounted(load_array(name) if name else circle(5), mirror, False, rotate_deg), list(order)
    gains = np.r_[1, -0.6, np.ones(len(order) - 2)].astype(np.float32)
    for side, azimuth in (("front", 0), ("left", 90)):
        soundfile.write(f"{side}.wav", (gains * scene(azimuth, array=real, seconds=3).mixture)[:, order], RATE)
    cli("calibrate", "--front", "front.wav", "--left", "left.wav", *(["--array", name] if name else []))
    heard, found = scene(20, 310, array=real), load_array("array.yaml")
    out = rtsep.separate((gains * heard.mixture)[:, order], RATE, rtsep.Config(array=found, azimuth_deg=20))
    reference = order[found.channels[0]]  # a symmetric array may come out with another microphone first
    correct = separated(
        heard,
        array=type(real)(
            "", np.roll(real.positions, -reference, 0), tuple(np.roll(range(real.mics), -reference)), head=real.head
        ),
    )
    assert intelligibility(out, heard) > intelligibility(correct, heard) - 0.02


def test_calibration_refuses_what_cannot_settle_it():
    front = scene(0, seconds=3).mixture
    for takes, message in [
        ({0: front, 180: front}, "nor opposite"),
        ({0: front, 90: front}, "do not fit"),
        ({0: front, 90: noise(RATE, 4)}, "No clear talker"),
    ]:
        with pytest.raises(rtsep.InputError, match=message):
            calibrate(takes, RATE, load_array(SQUARE))
