import numpy as np
import pytest
from aids import CALIBRATED, aid, tone
from loops import close_loop
from scenes import RATE, level_db, noise, scene, separated
from scipy import signal

import rtsep
from rtsep.processor import pieces

CEILING = 10 ** (-1 / 20)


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


@pytest.mark.parametrize("method", ["learned", "smoothed", "dsb"])
def test_a_howl_is_ended_with_a_method_and_two_audiograms(method):
    audio = scene(0, 120, array="bte-2x2").mixture / 50
    out = close_loop(aid(method=method, audiogram="N3,S2"), audio, lambda time_s: -8 if time_s > 1 else -100)
    assert sum(level_db(part) > -12 for part in pieces(out, RATE // 100)) < 50


@pytest.mark.parametrize(("on_s", "period_s"), [(0.5, 0.8), (0.1, 0.2), (0.25, 0.5), (3, 4)])
def test_beeps_leave_no_lasting_cut(on_s, period_s):
    beeps, voice = tone(2000, -10, 4), scene(0, array="bte-2x2").mixture / 10
    beeps[np.arange(len(beeps)) / RATE % period_s > on_s] = 0
    plain, after = (aid(method="bypass", audiogram="N3").process(np.r_[each, voice]) for each in (0 * beeps, beeps))
    assert level_db(after[5 * RATE :]) == pytest.approx(level_db(plain[5 * RATE :]), abs=0.1)


@pytest.mark.parametrize("talker_db", [-60, 0])
@pytest.mark.parametrize("kind", ["alarm", "shout"])
def test_an_alarm_or_a_shout_is_heard_in_its_own_direction(kind, talker_db):
    heard = scene(0, 110, array="bte-2x2", snr_db=40, sir_db=-14)
    sound = heard.rest.copy() if kind == "shout" else tone(3100, level_db(heard.target) + 8, 6) * [1, 0.4, 0.9, 0.37]
    sound[: 3 * RATE] = 0
    talker = heard.target * 10 ** (talker_db / 20)
    running = aid(max_attenuation_db=50, parts=2)
    out = running.process(np.hstack([talker + sound, sound]))[-2 * RATE :, 2:]
    drops_db = [level_db(sound[-2 * RATE :, ear]) - level_db(out[:, ear]) for ear in range(2)]
    assert max(drops_db) < 12.5
    assert np.ptp(drops_db) < 2


@pytest.mark.parametrize("pitch_hz", [2000, 3100])
def test_beeps_little_louder_than_the_talker_are_heard_while_they_speak(pitch_hz):
    talker = scene(0, array="bte-2x2").target
    is_on = (np.arange(len(talker)) % RATE < RATE // 2)[:, None]
    beeps = tone(pitch_hz, level_db(talker) + 3, 6) * [1, 0.4, 0.9, 0.37] * is_on
    beeps[: 3 * RATE] = 0
    out = aid(parts=2).process(np.hstack([talker + beeps, beeps]))[3 * RATE :, 2:]
    assert max(level_db(beeps[3 * RATE :, ear]) - level_db(out[:, ear]) for ear in range(2)) < 12.5


def test_a_talker_30_degrees_aside_is_still_heard():
    heard = scene(30, array="bte-2x2")
    assert level_db(separated(heard, azimuth_deg=0, binaural=True, latency_ms=5)) > level_db(heard.early) - 3


@pytest.mark.parametrize("array", ["bte-2x2", "in-ear"])
def test_wind_and_shadow_are_no_faults_of_the_sheltered_side(array):
    heard = scene(0, array=array)
    gusts = signal.lfilter(*signal.butter(2, 300, fs=RATE), noise(*heard.mixture.shape, scale=30), axis=0)
    windy, shadowed = heard.mixture.copy(), heard.mixture.copy()
    windy[:, ::2] += gusts[:, ::2]
    shadowed[:, 1::2] /= 30
    for audio, allowed in ((windy, {"", "in the wind"}), (shadowed, {""})):
        running = aid(array=array)
        for block in pieces(audio, RATE // 4):
            running.process(block)
            assert set(running.snapshot().faults) <= allowed
            assert not any(running.snapshot().faults[1::2])


def test_with_one_side_lost_the_other_ear_keeps_the_talker():
    heard = scene(0, array="bte-2x2")
    out = rtsep.separate(heard.mixture * np.float32([0, 1, 0, 1]), RATE, aid().config)
    assert level_db(out[RATE:, 1]) > level_db(heard.early[RATE:, 1]) - 3


@pytest.mark.parametrize(("limit", "expected"), [(None, 110), (95, 95), ("100,120", 100)])
def test_the_level_is_limited_in_db_spl(limit, expected):
    running = aid(method="bypass", audiogram="N3", volume_db=10, max_output_db_spl=limit, feedback="off", **CALIBRATED)
    out = running.process(np.r_[tone(1000, -70), tone(4000, -20), tone(1200, -10)])
    assert max(level_db(part[:, 0]) for part in pieces(out, 512)) + 130 == pytest.approx(expected, abs=1.5)


def test_each_band_can_have_its_own_limit(tmp_path):
    (tmp_path / "limits.csv").write_text("frequency,left,right\n500,105,105\n1000,105,105\n3000,90,100\n")
    running = aid(method="bypass", max_output_db_spl=tmp_path / "limits.csv", volume_db=20, **CALIBRATED)
    for hz, expected in ((500, [105, 105]), (4000, [90, 100])):
        out = running.process(tone(hz, -25, 2))[-800:]
        assert [level_db(ear) + 130 for ear in out.T] == pytest.approx(expected, abs=1)
    with pytest.raises(rtsep.InputError, match="needs input_full_scale_db_spl"):
        aid(max_output_db_spl=100)
