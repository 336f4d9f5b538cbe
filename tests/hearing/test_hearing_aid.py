import numpy as np
import pytest
from loops import close_loop
from scenes import RATE, intelligibility, level_db, noise, scene, separated
from scipy import signal

import rtsep
from rtsep.hearing.audiograms import load_audiograms
from rtsep.hearing.prescriptions import CENTRES_HZ, camfit, nal_r, speech_levels
from rtsep.lab.metrics import interaural_cues

CEILING = 10 ** (-1 / 20)
NAL_R_HZ = [250, 500, 1000, 2000, 4000, 6000]
NAL_R_DB = {
    "N2": [0, 2.2, 12.75, 13.85, 15.95, 17.5], "N3": [0.1, 9.1, 19.65, 20.75, 22.85, 24.4],
    "N5": [17.37, 27.92, 38.47, 38.02, 37.02, 37.02], "S2": [0, 3.2, 13.75, 21.05, 32.45, 32.45],
}  # fmt: skip


def aid(rate_hz=RATE, stages=(), **settings):
    return rtsep.Processor(
        rtsep.Config(**{"array": "bte-2x2", "azimuth_deg": 0, "binaural": True, "latency_ms": 5} | settings),
        rate_hz,
        stages=stages,
    )


def tone(hz, level_db_fs, seconds=1.0, rate_hz=RATE):
    return np.outer(
        np.sin(2 * np.pi * hz * np.arange(int(seconds * rate_hz)) / rate_hz),
        [np.sqrt(2) * 10 ** (level_db_fs / 20)] * 4,
    )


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


def test_the_canceller_adds_10_db_of_stable_gain():
    audio = scene(0, 120, array="bte-2x2", seconds=12).mixture / 50

    def excess_db(feedback, over_db):
        """Of the last seconds' level over the open loop's, with the loop gain brought to `over_db` above one."""
        running = aid(method="bypass", volume_db=20, feedback=feedback)
        out = close_loop(running, audio, lambda time_s: np.interp(time_s, [0, 6], [-25, over_db - 20]))
        return level_db(out[-3 * RATE :]) - level_db(10 * audio[-3 * RATE :, :2]), running.plug_ins.aid

    assert excess_db("off", 2)[0] > 20
    with_canceller_db, state = excess_db("cancel", 12)
    assert abs(with_canceller_db) < 2
    assert not state.guard.now.howls


@pytest.mark.parametrize("over_db", [3, 10, 20])
def test_a_howl_is_ended_within_half_a_second(over_db):
    audio = scene(0, 120, array="bte-2x2").mixture / 50
    out = close_loop(
        aid(method="bypass", volume_db=20, feedback="guard"), audio, lambda time_s: over_db - 20 if time_s > 1 else -100
    )
    loud = np.flatnonzero(np.abs(out).max(1) > 0.3)
    assert np.abs(out).max() <= CEILING
    assert 0 < loud[-1] - loud[0] < RATE // 2


def test_loud_speech_and_an_outside_tone_are_no_howl():
    running = aid(method="bypass", volume_db=25, feedback="guard")
    running.process(scene(0, 120, array="bte-2x2", seconds=12).mixture)
    assert level_db(running.process(tone(2000, -30, 2))[-4000:]) == pytest.approx(-5, abs=0.5)
    assert not running.plug_ins.aid.guard.now.howls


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
