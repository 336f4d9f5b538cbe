import json

import numpy as np
import pytest
from aids import CALIBRATED, aid, tone
from scenes import RATE, intelligibility, level_db, noise, scene, separated
from scipy import signal

import rtsep
from rtsep.files.recorder import Recorder
from rtsep.hearing import equaliser
from rtsep.hearing.audiograms import load_audiograms
from rtsep.hearing.prescriptions import CENTRES_HZ, camfit, nal_r, speech_levels
from rtsep.lab.evaluate import measure, run
from rtsep.lab.metrics import interaural_cues
from rtsep.runtime.jit import aligned

NAL_R_HZ = [250, 500, 1000, 2000, 4000, 6000]
NAL_R_DB = {
    "N2": [0, 2.2, 12.75, 13.85, 15.95, 17.5], "N3": [0.1, 9.1, 19.65, 20.75, 22.85, 24.4],
    "N5": [17.37, 27.92, 38.47, 38.02, 37.02, 37.02], "S2": [0, 3.2, 13.75, 21.05, 32.45, 32.45],
}  # fmt: skip


@pytest.mark.parametrize("name", NAL_R_DB)
def test_nal_r_gives_the_published_gains(name):
    np.testing.assert_allclose(
        nal_r(load_audiograms(name)[0], np.zeros((1, 1)))[np.isin(CENTRES_HZ, NAL_R_HZ), 0], NAL_R_DB[name], atol=0.02
    )


def test_camfit_gives_normal_speech_the_linear_gain_and_compresses():
    soft, normal, loud = camfit(
        load_audiograms("N3")[0], np.transpose([speech_levels(level) for level in (50, 65, 80)])
    )[CENTRES_HZ == 1000][0]
    assert normal == pytest.approx(0.48 * 40)
    assert 15 * (1 - 1 / 2.93) > soft - normal == pytest.approx(normal - loud)
    assert soft - normal > 3


@pytest.mark.parametrize("rate_hz", [16_000, 44_100, 48_000])
def test_measured_gains_match_the_prescription_in_each_ear(rate_hz):
    audio = noise(4 * rate_hz, 4, scale=1e-3)
    out = aid(rate_hz, method="bypass", audiogram="N3,S2").process(audio)
    (frequency_hz, after), (_, before) = (
        signal.welch(each[rate_hz:], rate_hz, nperseg=rate_hz // 50, axis=0) for each in (out, audio[:, :2])
    )
    measured = 10 * np.log10(after / before)[np.isin(frequency_hz.round(), NAL_R_HZ[1:])]
    np.testing.assert_allclose(measured.T, [NAL_R_DB["N3"][1:], NAL_R_DB["S2"][1:]], atol=2)


@pytest.mark.parametrize("level_db_spl", [40, 60, 80])
@pytest.mark.parametrize("hz", [500, 2000, 4000])
def test_the_compressor_follows_camfit_in_calibrated_units(hz, level_db_spl):
    running = aid(
        method="bypass",
        audiogram="N3",
        prescription="camfit",
        max_gain_db=60,
        input_full_scale_db_spl=110,
        output_full_scale_db_spl=120,
    )
    out = running.process(tone(hz, level_db_spl - 110))
    wanted = camfit(load_audiograms("N3")[0], np.full((1, 1), level_db_spl))[CENTRES_HZ == hz].item()
    assert level_db(out[-4000:]) + 120 - level_db_spl == pytest.approx(wanted, abs=2)


def test_linked_ears_keep_a_level_difference():
    audio = tone(2000, -45) * [1, 0.25, 1, 0.25]
    linked, apart = (
        aid(method="bypass", audiogram="N3", prescription="camfit", link_ears=link).process(audio)[-4000:]
        for link in (True, False)
    )
    assert level_db(linked[:, 0]) - level_db(linked[:, 1]) == pytest.approx(12, abs=0.2)
    assert level_db(apart[:, 0]) - level_db(apart[:, 1]) < 9


def test_it_fades_in_and_a_large_gain_needs_a_deliberate_step():
    out = aid(method="bypass", audiogram="N3").process(tone(1000, -50))
    assert level_db(out[:800]) < level_db(out[-800:]) - 25
    with pytest.raises(rtsep.InputError, match="--max-gain-db 5"):
        aid(audiogram="N7")
    assert aid(audiogram="N7", max_gain_db=60).outputs == 2
    with pytest.raises(rtsep.InputError, match="--binaural"):
        aid(audiogram="N3,S2", binaural=False)


@pytest.mark.parametrize("rate_hz", [16_000, 44_100, 48_000])
def test_no_output_depends_on_input_over_5_ms_ahead(rate_hz):
    audio, config = noise(rate_hz // 2, 4), aid(audiogram="N3", prescription="camfit", feedback="cancel").config
    expected = rtsep.separate(audio, rate_hz, config)
    for index, at in enumerate(np.linspace(0.4, 0.408, 8) * rate_hz):
        changed = audio.copy()
        changed[int(at) :, index % 4] = 1
        assert np.flatnonzero((rtsep.separate(changed, rate_hz, config) != expected).any(1))[0] >= int(at) - int(
            0.005 * rate_hz
        )


@pytest.mark.parametrize("method", ["dsb", "binary", "soft", "smoothed", "learned"])
@pytest.mark.parametrize("array", ["in-ear", "bte-2x3"])
def test_the_talker_stays_in_place(method, array):
    heard = scene(30, 300, array=array, t60_s=0.2, sir_db=5)
    out = separated(heard, method=method, binaural=True, latency_ms=5)
    level_error, delay_error = np.abs(np.subtract(interaural_cues(out, RATE), interaural_cues(heard.early, RATE)))
    assert level_error < (1.5 if method == "learned" else 2.5)
    assert delay_error < 40


@pytest.mark.parametrize(("talker", "other", "t60_s"), [(35, -40, 0.3), (60, -60, 0.6), (-75, 15, 0.6)])
@pytest.mark.parametrize("array", ["in-ear", "bte-2x2"])
def test_a_talker_to_the_side_keeps_their_level_cue(array, talker, other, t60_s):
    heard = scene(talker, other, array=array, t60_s=t60_s, distance_m=1.6, snr_db=20)
    out = separated(heard, binaural=True, latency_ms=5)
    assert interaural_cues(out, RATE)[0] == pytest.approx(interaural_cues(heard.early, RATE)[0], abs=1)


def test_behind_the_ear_microphones_tell_front_from_back():
    heard = scene(0, 180, array="bte-2x2")
    assert (
        intelligibility(separated(heard, binaural=True, latency_ms=5), heard)
        > intelligibility(heard.mixture, heard) + 0.15
    )


def test_the_wearers_voice_is_turned_down_and_the_talkers_is_not():
    heard = scene(((0, 4, 0), (7, 10, 0)), ((4.5, 6.5, 0),), array="bte-2x2", seconds=10, sir_db=-10, snr_db=30)
    plain, ducked = (separated(heard, binaural=True, own_voice_db=cut_db) for cut_db in (0, 15))
    for (start_s, end_s), least_db, most_db in [((1, 4), 0, 1.5), ((4.6, 6.5), 9, 15), ((7.3, 10), 0, 1.5)]:
        part = slice(int(start_s * RATE), int(end_s * RATE))
        assert least_db <= level_db(plain[part]) - level_db(ducked[part]) <= most_db


def test_prescribed_gain_stops_at_the_cap():
    """Camfit asks far more than 30 dB for a faint tone."""
    capped, free = (
        level_db(
            aid(method="bypass", audiogram="N3", prescription="camfit", max_gain_db=cap_db).process(tone(4000, -95))[
                -4000:
            ]
        )
        for cap_db in (30, 80)
    )
    assert capped == pytest.approx(-95 + 30, abs=0.3)
    assert free > capped + 5


def test_the_equaliser_is_the_minimum_phase_filter_of_its_gains():
    gain_db, sound = np.float32([[0, 0, 9, 15, 20, 21, 20, 22, 30, 24, 10]]), noise(1, 4000)
    state, out = equaliser.make_equaliser(CENTRES_HZ, 1, 1, RATE, 40, 1), []
    equaliser.set_gains(state, aligned(gain_db))
    for block in np.hsplit(sound, 100):
        equaliser.equalise(state, samples := aligned(block))
        out.append(samples[0])
    frequency_hz = np.fft.rfftfreq(8192, 1 / RATE)
    wanted = 10 ** (np.interp(np.log(frequency_hz + 1), np.log(CENTRES_HZ), gain_db[0]) / 20)
    taps = signal.minimum_phase(np.roll(np.fft.irfft(wanted), 1000)[:2001], half=False)
    expected = signal.lfilter(taps, 1, sound[0])[40:]
    assert level_db(np.concatenate(out)[40:] - expected) < level_db(expected) - 40


def test_nal_r_reads_the_half_octaves_and_gives_no_gain_without_loss():
    notch = {"frequency": [500, 750, 1000, 1500, 2000, 3000, 4000], "left": [20, 40, 20, 40, 20, 60, 20]}
    gain_db = nal_r(load_audiograms(notch)[0], np.zeros((1, 1)))[np.isin(CENTRES_HZ, [750, 1500, 3000]), 0]
    np.testing.assert_allclose(gain_db, 3 + 0.31 * np.array([40, 40, 60]) + [-3, 1, -2])
    for prescription in ("nal-r", "camfit"):
        ears = {"frequency": [250, 4000], "left": [5, 10], "right": [40, 60]}
        out = aid(method="bypass", audiogram=ears, prescription=prescription).process(tone(1000, -70))
        assert level_db(out[-4000:, 0]) == pytest.approx(-70, abs=0.1)


@pytest.mark.parametrize("binaural", [True, False])
def test_one_ear_alone_can_be_fitted(binaural):
    out = aid(method="bypass", audiogram="none,N3", binaural=binaural).process(tone(1000, -60))[-4000:]
    assert [level_db(ear) + 60 for ear in out.T] == pytest.approx([0, 19.65][-out.shape[1] :], abs=0.5)


@pytest.mark.parametrize(
    "above",
    [
        "frequency,right,left\n# measured on a Tuesday, by air\n",
        "frequency,right,left\nHz,dB HL,dB HL\n",
        "frequency,right,left\nAir conduction,,\n",
        "Name,Date,Clinic\nfrequency,right,left\nfirst visit,masked,unmasked\n",
        "# frequency,right,left\n# in dB HL\n",
    ],
)
def test_nothing_under_the_header_swaps_the_ears(tmp_path, above):
    (tmp_path / "ears.csv").write_text(above + "250,10,60\n4000,15,70\n")
    left, right = load_audiograms(tmp_path / "ears.csv")
    assert (left.loss_db.tolist(), right.loss_db.tolist()) == ([60, 70], [10, 15])


def test_the_test_box_finds_a_clinics_table(cli, tmp_path):
    rows = [f"{hz},{level},{30 - level / 5},{20 - level / 10}" for hz in (250, 4000) for level in (50, 65, 80)]
    (tmp_path / "gains.csv").write_text("\n".join(["frequency,level_db_spl,left,right", *rows]))
    flags = "--input-full-scale-db-spl", 120, "--output-full-scale-db-spl", 130, "--max-output-db-spl", "100,105"
    printed = cli("testbox", "--gains", "gains.csv", "--array", "in-ear", "--binaural", *flags, "--json").out
    left, right = json.loads(printed)["ears"].values()
    for level in (50, 65, 80):
        assert left["gain_db"][str(level)][2:] == pytest.approx([30 - level / 5] * 8, abs=1)
        assert right["gain_db"][str(level)][2:] == pytest.approx([20 - level / 10] * 8, abs=1)
    assert max(left["ospl90_db_spl"]) == pytest.approx(100, abs=0.5)
    assert left["delay_ms"] == pytest.approx(8, abs=0.2)
    assert max(left["distortion_percent"].values()) < 1


def test_the_fitting_changes_while_running_with_no_click():
    running, sound = aid(method="bypass"), tone(1000, -50, 0.5)
    parts = [running.process(sound)]
    for changes in ({"audiogram": "N3"}, {"prescription": "camfit"}, {"audiogram": None}):
        running.set(**changes)
        parts.append(running.process(sound))
    assert [level_db(part[-800:]) + 50 for part in parts] == pytest.approx([0, 19.7, 20.5, 0], abs=1.5)
    out = np.concatenate(parts)[800:, 0]
    assert np.abs(signal.sosfilt(signal.butter(6, 3000, "high", fs=RATE, output="sos"), out)[200:]).max() < 3e-4
    with pytest.raises(rtsep.InputError, match="names a new file"):
        running.set_by_name(gains="other.csv")


def test_a_recording_keeps_only_the_listener_in_use(tmp_path):
    entry = {"audiogram_cfs": [250, 4000], "audiogram_levels_l": [20, 41], "audiogram_levels_r": [20, 43]}
    (tmp_path / "all.json").write_text(json.dumps({"L1": entry, "L2": entry | {"audiogram_levels_l": [20, 77]}}))
    Recorder(tmp_path / "take", aid(audiogram=tmp_path / "all.json", listener="L1")).close()
    assert not any(b"77" in path.read_bytes() or b"L2" in path.read_bytes() for path in tmp_path.glob("take/[ac][uo]*"))
    stored = rtsep.Config.load(tmp_path / "take/config.yaml")
    assert [ear.loss_db[1] for ear in load_audiograms(stored.audiogram, stored.listener)] == [41, 43]


@pytest.mark.parametrize(("feedback", "most_percent"), [("off", 1), ("cancel", 3)])
@pytest.mark.parametrize("hz", [250, 640, 800, 1609.4, 3100])
def test_tones_stay_pure(hz, feedback, most_percent):
    out = aid(method="bypass", audiogram="N3,S2", feedback=feedback, **CALIBRATED).process(tone(hz, -50, 3))[-RATE:]
    frequency_hz, power = signal.periodogram(out, RATE, "blackmanharris", axis=0)
    assert 100 * np.sqrt(power[np.abs(frequency_hz - hz) > 28].sum(0) / power.sum(0)).max() < most_percent


def test_evaluate_does_not_count_the_fitting_as_separation_and_models_an_open_dome():
    heard = scene(0, 100, array="bte-2x2", snr_db=10)
    config = rtsep.Config(binaural=True, latency_ms=5, audiogram="N2")
    plain = measure(heard, run(heard, config.replace(method="bypass")))
    assert [plain[name] for name in ("sinr_gain_db", "sdr_gain_db", "estoi_gain")] == pytest.approx([0] * 3, abs=1e-3)
    closed, opened = (measure(heard, run(heard, config, dome=dome))["estoi_gain"] for dome in ("closed", "open"))
    assert 0 < opened < 0.8 * closed
