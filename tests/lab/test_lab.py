import json
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scenes import RATE, SQUARE, level_db, noise, scene

import rtsep
from rtsep.arrays.array_files import load_array
from rtsep.lab import metrics
from rtsep.lab.evaluate import run
from rtsep.lab.latency import find_lag
from rtsep.lab.rooms import DiffuseField, ExactRoom, FastRoom, Place, Shoebox

RECIPE = f"""
array: {SQUARE}
seconds: 4
room: {{t60_s: 0.3, fast: true}}
target: {{azimuth_deg: 30, stays: [{{end_s: 1.5}}, {{start_s: 2.5, to_azimuth_deg: 40}}]}}
interferers: [{{azimuth_deg: 150}}, {{azimuth_deg: 270, distance_m: 1.5}}]
sir_db: 3
noise: babble
snr_db: 12
gain_error_db: 1
"""


def test_sinr_measures_on_known_answers():
    white = noise(8 * RATE)
    above = np.fft.irfft(
        np.fft.rfft(white) * np.where(np.fft.rfftfreq(white.size, 1 / RATE) > 1000 * 2 ** (5 / 6), 0.1, 1)
    )
    assert metrics.sinr_db(white, white / 10) == pytest.approx(20)
    assert metrics.weighted_sinr_db(white, white / 10, RATE) == pytest.approx(20)
    assert metrics.weighted_sinr_db(white, above, RATE) == pytest.approx(
        20 * 0.4457, abs=0.01
    )  # the bands from 2 kHz up
    assert metrics.spectral_distortion_db(white / 2, white, RATE) == pytest.approx(6.02, abs=0.02)


def test_sdr_forgives_a_short_filter_but_not_noise():
    voice = scene(40).dry[:, 0]
    filtered = np.convolve(voice, noise(200))[: voice.size]
    assert metrics.sdr_db(
        filtered + noise(voice.size, seed=3, scale=filtered.std() / 10**0.5), voice, RATE
    ) == pytest.approx(10, abs=0.15)
    assert metrics.estoi(voice / 3, voice, RATE) == pytest.approx(1)
    assert metrics.estoi(noise(voice.size), voice, RATE) == pytest.approx(0, abs=0.05)


def test_interaural_cues_on_a_known_answer():
    left = noise(RATE)
    assert metrics.interaural_cues(np.stack([left, np.roll(left, 4) / 2], 1), RATE) == pytest.approx((6.02, 250), abs=1)


def test_the_lag_of_a_probe_in_noise():
    burst = noise(4000)
    recorded = noise(9000, 3, seed=1)
    assert find_lag(burst, recorded) is None
    recorded[1234:5234, 2] -= burst / 3
    assert find_lag(burst, recorded) == (1234, 2)


def test_the_fast_room_has_its_reverberation_time_and_the_exact_rooms_direct_sound():
    box, array, place = (
        Shoebox(np.array([6, 5, 3.0]), 0.5, np.array([2.7, 2.1, 1.2])),
        load_array(SQUARE),
        Place(30, 1.5),
    )
    fast = FastRoom(box, array, DiffuseField(array, RATE), RATE, np.random.default_rng(0)).response(place)
    exact = ExactRoom(box, array, RATE).response(place)
    decay_db = metrics.decibels(np.cumsum(fast[0, ::-1] ** 2.0)[::-1] / (fast[0] ** 2).sum())
    assert 3 * (np.argmax(decay_db < -30) - np.argmax(decay_db < -10)) / RATE == pytest.approx(0.5, rel=0.1)
    onsets = [np.abs(response[:, :300]).argmax(1) for response in (fast, exact)]
    np.testing.assert_array_equal(*(onset - onset[0] for onset in onsets))
    ratios_db = [
        level_db(response[0, : at[0] + 40]) - level_db(response[0, at[0] + 40 : at[0] + 4000])
        for response, at in zip((fast, exact), onsets, strict=True)
    ]
    assert abs(ratios_db[0] - ratios_db[1] + metrics.decibels((onsets[0][0] + 40) / (onsets[1][0] + 40))) < 3


def test_diffuse_noise_has_the_sinc_coherence():
    array = load_array(SQUARE)
    (first, frequency_hz), (third, _) = (
        metrics.spectrogram(signal, RATE) for signal in DiffuseField(array, RATE).spread(noise(4, 20 * RATE))[::2]
    )
    coherence = (first * third.conj()).mean(0).real / (np.abs(first) ** 2).mean(0)
    np.testing.assert_allclose(coherence[1:-1], np.sinc(2 * frequency_hz * 0.081 / 343)[1:-1], atol=0.1)


def test_simulate_writes_parts_at_their_levels_and_repeats_from_its_seed(cli):
    Path("scene.yaml").write_text(RECIPE)
    for folder, seed in (("a", 1), ("b", 1), ("c", 2)):
        cli("simulate", "scene.yaml", folder, "--seed", seed)
    part = {path.stem: soundfile.read(path)[0] for path in Path("a").glob("*.wav")}
    talkers = part["interferer-1"] + part["interferer-2"]
    np.testing.assert_allclose(part["mix"], part["target"] + talkers + part["noise"], atol=1e-6)
    assert [metrics.sinr_db(part["target"][:, 0], rest[:, 0]) for rest in (talkers, part["noise"])] == pytest.approx(
        [3, 12], abs=0.01
    )
    assert level_db(part["target"][2 * RATE : int(2.4 * RATE)]) < level_db(part["target"]) - 50
    assert [np.array_equal(part["mix"], soundfile.read(f"{folder}/mix.wav")[0]) for folder in "bc"] == [True, False]


def test_measured_responses_are_used_as_they_are(cli):
    Path("rirs").mkdir()
    soundfile.write("rirs/a.wav", np.eye(400)[:, [100, 103]], RATE, "FLOAT")
    Path("rirs/index.json").write_text(
        json.dumps({"mic_positions_m": [[0, 0, 0], [0.1, 0, 0]], "files": [{"file": "a.wav", "azimuth_deg": 130}]})
    )
    Path("scene.yaml").write_text("seconds: 1\nroom: {responses: rirs}\ntarget: {azimuth_deg: 131}")
    cli("simulate", "scene.yaml", "out")
    target = soundfile.read("out/target.wav")[0]
    np.testing.assert_allclose(target[3:, 1], target[:-3, 0], atol=1e-5)
    Path("scene.yaml").write_text("room: {responses: rirs}\ntarget: {azimuth_deg: 20}")
    assert "only at 130" in cli("simulate", "scene.yaml", "out", status=1).err


def test_the_parts_pass_through_the_mixtures_weights():
    trial = run(scene(40, 160), rtsep.Config())
    np.testing.assert_allclose(trial.target + trial.rest, trial.mixture, atol=1e-4)


def test_evaluate_compares_settings_and_writes_a_report(cli):
    Path("<b>.yaml").write_text(RECIPE)
    means = json.loads(
        cli(
            "evaluate",
            "<b>.yaml",
            "--method",
            "bypass,learned",
            "--vary",
            "latency_ms=5,32",
            "--json",
            "--report",
            "r.html",
        ).out
    )["mean"]
    assert [
        means["bypass latency_ms=5"][name] for name in ("sinr_gain_db", "distortion_db", "sdr_gain_db", "estoi_gain")
    ] == pytest.approx([0] * 4, abs=0.002)
    assert min(means[label]["estoi_gain"] for label in ("learned latency_ms=32", "oracle Wiener")) > 0.15
    assert means["learned latency_ms=32"]["bearing_error_deg"] < 6
    page = Path("r.html").read_text()
    assert (page.count("<audio"), "<b>" in page, 'src="http' in page) == (8, False, False)
    cli("simulate", "<b>.yaml", "s")
    own = cli(
        "evaluate",
        "--target",
        "s/target.wav",
        "--rest",
        "s/rest.wav",
        "--array",
        SQUARE,
        "--azimuth",
        30,
        "--method",
        "soft",
    ).out
    assert own.splitlines()[2].split()[:4] == cli("evaluate", "s", "--method", "soft").out.splitlines()[2].split()[:4]


def test_a_missing_extra_names_the_command(cli, monkeypatch):
    Path("scene.yaml").write_text(RECIPE)
    monkeypatch.setitem(sys.modules, "pyroomacoustics", None)
    assert 'pip install ".[lab]"' in cli("simulate", "scene.yaml", "out", "--exact", status=1).err


def test_bench_times_the_users_own_settings_and_says_what_they_were(cli):
    Path("aid.yaml").write_text("array: bte-2x2\nbinaural: yes\naudiogram: N3\nmethod: soft\nlatency_ms: 5")
    report = json.loads(cli("bench", "--config", "aid.yaml", "--seconds", 0.1, "--json").out)
    assert [(row["method"], row["mics"], row["latency_ms"]) for row in report["results"]] == [("soft", 4, 5)] * 2
    assert report["results"][0]["settings"].items() >= {"audiogram": "N3", "feedback": "cancel"}.items()
    assert (report["version"], bool(report["processor"])) == (cli("--version").out.split()[-1], True)


def test_bench_times_every_callback(cli):
    rows = json.loads(cli("bench", "--method", "soft", "--mics", 2, "--latency-ms", 8, "--seconds", 0.1, "--json").out)[
        "results"
    ]
    assert [(row["loaded"], sum(row["histogram_us"].values())) for row in rows] == [(False, 50), (True, 50)]
    assert all(
        0 < row["callback_us"]["median"] <= row["callback_us"]["p99_9"] <= row["callback_us"]["worst"] for row in rows
    )
