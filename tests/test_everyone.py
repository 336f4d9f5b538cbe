"""With no direction given: who is kept, and who counts as a talker."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scenes import RATE, SQUARE, apart, config_for, intelligibility, level_db, noise, scene, separated
from scipy.special import expit

import rtsep
from rtsep.dsp import speech
from rtsep.methods.models import shipped_model
from rtsep.processor import pieces
from rtsep.runtime.jit import aligned, zeros

TURNS = ((0, 2.5, 40), (5, 7.5, 40)), ((2.5, 5, 200), (7.5, 10, 200))


def conversation(**details):
    heard = scene(*TURNS, seconds=10, **details)
    return heard, heard.target[:, 0] + heard.others["interferer-1"][:, 0]


def fan_beside(heard, azimuth_deg, over_db):
    """Steady noise from one direction, so much louder than the talker."""
    lead_s = heard.array.positions[:, :2] @ [np.cos(np.radians(azimuth_deg)), np.sin(np.radians(azimuth_deg))] / 343
    frequency_hz = np.fft.rfftfreq(len(heard.mixture), 1 / RATE)[:, None]
    spectrum = np.fft.rfft(noise(len(heard.mixture), 1), axis=0) / np.sqrt(1 + frequency_hz / 300)
    fan = np.fft.irfft(spectrum * np.exp(2j * np.pi * frequency_hz * lead_s), axis=0)
    return (fan * 10 ** ((level_db(heard.target) + over_db - level_db(fan)) / 20)).astype(np.float32)


def lost_share(out, voice):
    """Of the voice's loud 32 ms frames, those that are over 15 dB down."""
    wanted, kept = (np.array([level_db(frame) for frame in pieces(signal, 512)]) for signal in (voice, out))
    return np.mean((kept < wanted - 15)[wanted > wanted.max() - 25])


@pytest.mark.parametrize(("method", "most_lost"), [("learned", 0.03), ("soft", 0.1)])
def test_both_talkers_are_kept(method, most_lost):
    heard, voices = conversation()
    assert lost_share(separated(heard, azimuth_deg=None, method=method), voices) < most_lost


@pytest.mark.parametrize("array", [SQUARE, None])
def test_a_fan_is_removed_with_or_without_positions(array):
    heard = scene(40, snr_db=40)
    mixture = heard.mixture + fan_beside(heard, 170, 3)
    out = rtsep.separate(mixture, RATE, rtsep.Config(array=array))
    assert intelligibility(out, heard) > intelligibility(mixture, heard) + 0.15


@pytest.mark.parametrize(
    ("method", "follow", "over_db"), [("learned", False, 3), ("learned", True, -3), ("soft", False, -3)]
)
def test_a_fan_is_no_talker(method, follow, over_db):
    heard = scene(40, snr_db=40)
    processor = rtsep.Processor(rtsep.Config(array=SQUARE, follow=follow, method=method), RATE)
    processor.process(heard.mixture + fan_beside(heard, 170, over_db))
    (talker,) = processor.snapshot().talkers
    assert apart(talker.azimuth_deg, 40) < 12


def test_one_sentence_in_a_minute_gets_its_file_and_its_turn(cli):
    heard = scene(((0, 28, 40), (30, 60, 40)), ((28.3, 29.7, 200),), seconds=60)
    soundfile.write("my talk.wav", heard.mixture, RATE)
    cli("process", "my talk.wav", "out/", "--array", SQUARE, "--all-talkers")
    with Path("out/talkers.csv").open() as file:
        rows = list(csv.DictReader(file))
    (turn,) = [row for row in rows if row["talker"] == "2"]
    assert 28.2 < float(turn["start_s"]) < 28.6
    assert float(turn["end_s"]) < 30
    assert not any(float(row["start_s"]) < 29 < float(row["end_s"]) for row in rows if row is not turn)
    with Path("out/talkers.rttm").open() as file:
        fields = [line.split() for line in file]
    assert [(len(each), each[1], each[7]) for each in fields] == [
        (10, "my_talk", f"talker-{row['talker']}") for row in rows
    ]
    assert soundfile.info("out/talker-2.wav").frames == len(heard.mixture)


def test_python_finds_and_separates_what_the_command_does(cli):
    (heard, _), config = conversation(), rtsep.Config(array=SQUARE)
    soundfile.write("in.wav", heard.mixture, RATE, "FLOAT")
    listed = json.loads(cli("locate", "in.wav", "--array", SQUARE, "--json").out)["talkers"]
    people = rtsep.locate(heard.mixture, RATE, config)
    assert [person.azimuth_deg for person in people] == pytest.approx([each["azimuth_deg"] for each in listed], abs=0.1)
    (first, voice), (second, _) = rtsep.separate_all(heard.mixture, RATE, config)
    assert max(apart([first.azimuth_deg, second.azimuth_deg], [40, 200])) < 8
    assert level_db(voice[: 2 * RATE]) > level_db(voice[3 * RATE : 9 * RATE // 2]) + 15


@pytest.mark.parametrize("method", ["learned", "soft"])
def test_an_ignored_direction_is_15_db_down(method):
    heard, _ = conversation()
    kept, ignored = (separated(heard, azimuth_deg=None, method=method, ignore_deg=each) for each in (None, [205, 300]))
    theirs, others = slice(int(7.7 * RATE), 10 * RATE), slice(int(5.2 * RATE), int(7.5 * RATE))
    assert level_db(ignored[theirs]) < level_db(kept[theirs]) - 15
    assert level_db(ignored[others]) > level_db(kept[others]) - 1.5


def test_the_louder_of_two_who_keep_talking_gets_the_floor():
    heard = scene(40, ((3, 8, 200),), seconds=8, sir_db=-8)
    processor, sectors = rtsep.Processor(rtsep.Config(array=SQUARE, follow=True), RATE), []
    for block in pieces(heard.mixture, RATE // 10):
        processor.process(block)
        sectors.append(processor.snapshot().sector_deg)
    assert max(apart(sectors[10:30], 40)) < 15
    assert np.mean(apart(sectors[41:], 200) < 15) > 0.85


def test_changing_between_everyone_follow_and_a_sector_loses_nothing():
    heard = scene(40, seconds=8)
    processor, out = rtsep.Processor(config_for(heard, azimuth_deg=None, latency_ms=8), RATE), []
    modes = [{"follow": True}, {"azimuth_deg": 40}, {"azimuth_deg": None, "follow": False}]
    for index, block in enumerate(pieces(heard.mixture, RATE * 3 // 4)):
        out.append(processor.process(block))
        processor.set(**modes[index % 3])
    kept = np.concatenate(out)[processor.delay_samples :, 0]
    assert lost_share(kept, heard.early[: kept.size, 0]) < 0.02
    assert np.abs(np.diff(kept)).max() < 1.3 * np.abs(np.diff(heard.mixture[:, 0])).max()


def test_identical_and_empty_channels_count_for_nothing():
    voice = scene(40, snr_db=5).mixture[:, :1]
    alone = rtsep.separate(voice, RATE)
    for channels in ([1, 1], [1, 0], [0, 1]):
        assert level_db(rtsep.separate(voice * np.float32(channels), RATE) - alone) < level_db(alone) - 25


def test_the_two_ends_of_a_call_are_both_kept():
    heard, voices = conversation()
    tracks = np.stack([heard.target[:, 0], heard.others["interferer-1"][:, 0]], 1) + noise(len(voices), 2, scale=1e-5)
    assert lost_share(rtsep.separate(tracks, RATE), voices) < 0.05


@pytest.mark.parametrize("side", [0, 1])
def test_one_microphone_beside_an_unused_input_is_kept(side):
    voice = scene(40).mixture[:, 0]
    stereo = np.outer(voice, np.eye(2)[side]) + noise(voice.size, 2, scale=1e-4)
    assert lost_share(rtsep.separate(stereo, RATE), voice) < 0.03


def test_only_directions_need_positions(cli):
    soundfile.write("in.wav", scene(40, seconds=2).mixture, RATE)
    assert "unknown position" in cli("process", "in.wav", "out.wav").err
    for flags in (["--azimuth", 40], ["--follow"], ["--ignore", 40], ["--method", "soft"], ["--all-talkers"]):
        assert "--array" in cli("process", "in.wav", "other.wav", *flags, status=1).err
    assert "--azimuth" in cli("process", "in.wav", "x.wav", "--azimuth", 4, "--azimuth", 90, status=2).err


def test_the_detector_matches_numpy():
    arrays, rng = shipped_model("detector"), np.random.default_rng(0)
    detector, found = speech.make_speech_detector(arrays), zeros(256)
    hidden = cell = np.zeros(speech.CELLS)
    for _ in range(5):
        power, typical = rng.lognormal(size=(2, 256))
        speech.detect_speech(detector, aligned(power), aligned(typical), found)
        level, usual = (np.log(each.reshape(-1, 4).sum(1)) for each in (power, typical))
        inputs = np.r_[0.2 * level + 0.4, 0.4 * (level - usual) + 0.4, 0.25 * np.log(power[:64]) + 0.2, 1]
        gates = np.r_[np.maximum(inputs @ arrays["describe"], 0), hidden, 1] @ arrays["gates"]
        admit, keep, fresh, show = np.split(gates, 4)
        cell = expit(keep) * cell + expit(admit) * np.tanh(fresh)
        hidden = expit(show) * np.tanh(cell)
        np.testing.assert_allclose(found, np.repeat(expit(np.r_[hidden, 1] @ arrays["head"]), 4), atol=5e-3)
