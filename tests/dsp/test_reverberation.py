import numpy as np
from scenes import RATE, config_for, level_db, noise, scene, separated

import rtsep
from rtsep.dsp import reverberation as wpe
from rtsep.dsp.windows import plan
from rtsep.lab.metrics import sdr_db
from rtsep.methods import table
from rtsep.runtime.jit import aligned


def test_the_prediction_is_numpys_weighted_least_squares():
    mics, frames, timing = 3, 2 * wpe.SOLVE_STEPS + 1, plan(RATE, 32)
    heard = noise(frames, mics, wpe.LOW_BINS, seed=1) + 1j * noise(frames, mics, wpe.LOW_BINS, seed=2)
    state, late = wpe.make_reverberation(mics, 1, timing), []
    for frame in heard:
        wpe.predict_late(state, aligned(frame), aligned(np.ones(mics)))
        late.append(state.late[:, 0, 0] + 1j * state.late[:, 1, 0])
    lowest = heard[:, :, 0]
    lags = wpe.FIRST_LAG + wpe.LAG_SPACING * np.arange(wpe.TAPS)
    taps = np.hstack([np.pad(lowest, ((lag, 0), (0, 0)))[:frames] for lag in lags])[:, : wpe.TAPS]
    power = (np.abs(lowest - late) ** 2).mean(1) + wpe.PAST_SHARE * (np.abs(taps) ** 2).mean(1)
    learnt = np.arange(0, wpe.SOLVE_STEPS + 1, wpe.LEARN_STEPS)
    weighted = taps[learnt].T / power[learnt] * state.memory ** np.arange(learnt.size)[::-1]
    covariance = weighted @ taps[learnt].conj()
    covariance += (wpe.PRIOR + wpe.LOADING * np.trace(covariance).real / wpe.TAPS) * np.eye(wpe.TAPS)
    filters = np.linalg.solve(covariance, weighted @ lowest[learnt].conj())
    later = slice(wpe.SOLVE_STEPS + 1, None)
    expected = taps[later] @ filters.conj()
    share = np.minimum(wpe.LARGEST**0.5 * np.linalg.norm(lowest[later], axis=1) / np.linalg.norm(expected, axis=1), 1)
    np.testing.assert_allclose(late[later], share[:, None] * expected, atol=1e-4)


def test_a_talker_in_a_live_room_is_drier(monkeypatch):
    heard = scene(40, t60_s=0.8, distance_m=1.8, seconds=8)
    without = separated(heard, method="dsb")  # a plain beam, so that no network makes up for the difference
    monkeypatch.setitem(table.BUILT_IN, "dsb", table.BUILT_IN["dsb"]._replace(dereverberates=True))
    scores = [
        sdr_db(out[3 * RATE :, 0], heard.dry[3 * RATE :, 0], RATE) for out in (separated(heard, method="dsb"), without)
    ]
    assert scores[0] > scores[1] + 1


def test_no_attenuation_is_still_the_plain_microphone():
    heard = scene(40, t60_s=0.8, distance_m=1.8, seconds=8)
    assert level_db(separated(heard, max_attenuation_db=0) - separated(heard, method="dsb", max_attenuation_db=0)) < -90


def test_a_sound_that_stops_dead_leaves_no_ghost():
    heard = scene(40, t60_s=0.8, distance_m=1.8, seconds=8)
    mixture = heard.mixture * np.where(np.arange(8 * RATE) < 5 * RATE, 1, 1e-4)[:, None]
    out = rtsep.separate(mixture, RATE, config_for(heard))
    after = slice(int(5.04 * RATE), int(5.3 * RATE))
    assert level_db(out[after]) < level_db(out[: 5 * RATE]) - 35
