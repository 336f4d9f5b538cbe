import copy

import numpy as np
import pytest
from scenes import RATE, apart, circle, config_for, level_db, line, noise, scene, separated

import rtsep
from rtsep.arrays import steering
from rtsep.arrays.heads import unit_vectors
from rtsep.dsp.spatial import mixture, tracker
from rtsep.dsp.spatial.doa import localise
from rtsep.dsp.spatial.tuning import TUNED
from rtsep.dsp.spatial.voices import make_voices
from rtsep.lab.evaluate import paper_measures, run
from rtsep.methods.madhu import cepstral
from rtsep.processor import pieces
from rtsep.runtime.jit import aligned


def watched(heard, **settings):
    processor = rtsep.Processor(config_for(heard, **settings), heard.rate_hz)
    for block in pieces(heard.mixture, heard.rate_hz // 50):
        yield processor.process(block), processor.snapshot()


def fitted(means, weights, frames=150, span_deg=360.0, model=None):
    rng, model = np.random.default_rng(0), model or mixture.make_mixture(span_deg, 0.008, TUNED)
    for _ in range(frames):
        source = rng.choice(len(weights) + 1, 256, p=[*weights, 1 - sum(weights)])
        bearings = np.where(
            source < len(means), np.r_[means, 0][source] + rng.normal(0, 8, 256), rng.uniform(0, span_deg, 256)
        )
        mixture.fit(model, aligned(bearings % 360), aligned(np.ones(256)))
    return model, np.flatnonzero(model.weight[: mixture.SLOTS] > 0.05)


def test_em_recovers_a_known_mixture_across_the_wrap():
    model, slots = fitted([358, 120], [0.5, 0.3])
    slots = slots[np.argsort(-model.weight[slots])]
    assert apart(model.mean_deg[slots], [358, 120]).max() < 1
    np.testing.assert_allclose(model.weight[[*slots, mixture.FLOOR]], [0.5, 0.3, 0.2], atol=0.04)
    np.testing.assert_allclose(model.spread_deg[slots], 8, atol=1)


def test_components_are_born_merge_and_die():
    model, slots = fitted([60], [0.8])
    assert len(slots) == 1
    assert len(fitted([60, 200, 300], [0.3, 0.3, 0.3], model=model)[1]) == 3
    mixture.seed(model, 215.0, 0.1)
    model, slots = fitted([200], [0.8], frames=400, model=model)
    assert apart(model.mean_deg[slots], 200).max() < 2
    assert np.count_nonzero(model.weight[: mixture.SLOTS]) == 1


def test_a_track_bridges_a_pause_and_then_ends():
    tracks, speaking, silent = tracker.make_tracker(360.0, 0.008), make_voices(256, 0.008), make_voices(256, 0.008)
    speaking.response[:] = 3 * np.exp(-((np.linspace(0, 360, speaking.response.size) - 90) ** 2) / 800)
    for voices, seconds, numbers in [(speaking, 1, [1]), (silent, 5, [1]), (speaking, 0.2, [1]), (silent, 13, [])]:
        for _ in range(int(seconds / 0.008)):
            tracker.track(tracks, voices)
        assert tracks.number[tracks.number > 0].tolist() == numbers


@pytest.fixture(scope="module")
def pipeline():
    heard = scene(40, 160)
    processor = rtsep.Processor(config_for(heard, method="soft"), RATE)
    processor.process(heard.mixture[: 3 * RATE])
    return processor.engine.pipeline, processor.layout


def as_complex(planes):
    return planes[..., 0, :] + 1j * planes[..., 1, :]


def test_each_bin_gets_the_direction_of_a_full_srp_phat_search(pipeline):
    (state, layout), azimuths = pipeline, np.arange(0, 360, 0.5)
    heard, low = as_complex(state.frame.spectra), slice(16, 90)  # below aliasing
    vectors = steering.responses(layout.array, unit_vectors(azimuths, 0), layout.timing.frequency_hz)
    expected = azimuths[np.abs(np.einsum("dmk,mk->dk", vectors.conj(), heard / np.abs(heard))).argmax(0)]
    localiser = copy.deepcopy(state.spatial.localiser)  # other tests share the pipeline
    localise(localiser, state.levels, state.spatial.mixture.prior, 0.0, 15.0)  # the other high bins
    assert np.percentile(apart(localiser.bearing[low], expected[low]), 90) < 2


def test_the_mask_is_the_posterior_and_the_beam_is_distortionless(pipeline):
    state, _ = pipeline
    model, masks, alive = (
        state.spatial.mixture,
        state.spatial.posterior,
        np.flatnonzero(state.spatial.mixture.weight[:-1]),
    )
    spread = np.sqrt((TUNED.spread_factor * model.spread_deg[alive, None]) ** 2 + masks.variance)
    priors = model.presence**TUNED.prior_power
    likely = (
        priors[alive, None]
        / spread
        * np.exp(-0.5 * (apart(state.spatial.localiser.bearing, model.mean_deg[alive, None]) / spread) ** 2)
    )
    floor = priors[-1] * masks.floor * np.exp(TUNED.decay_odds * (0.5 - state.frame.onset))
    np.testing.assert_allclose(
        masks.mask, likely[apart(model.mean_deg[alive], 40) <= 15].sum(0) / (likely.sum(0) + floor), atol=1e-4
    )
    target = as_complex(state.frame.steering)
    np.testing.assert_allclose((as_complex(state.frame.weights[0]).conj() * target).sum(0), target[0], atol=1e-4)


@pytest.mark.parametrize(("as_published", "exponent"), [(False, 0.55), (True, 1)])
def test_cepstral_smoothing_matches_numpy(as_published, exponent):
    smoother, held, rng = (
        cepstral.make_smoother(256, 31.25, 0.008, as_published),
        np.zeros(512),
        np.random.default_rng(0),
    )
    cosines = np.cos(2 * np.pi * np.outer(np.arange(512), np.arange(256) + 0.5) / 512)
    power = aligned(np.exp(6 * cosines[80]))  # a pitch of 200 Hz
    for _ in range(5):
        raw = rng.random(256)
        gain = aligned(raw)
        cepstral.smooth(smoother, gain, power, 0.8)
        memory = smoother.memory.copy()
        memory[[79, 80, 81, 431, 432, 433]] = smoother.pitch_memory
        cepstrum = cosines @ np.log(np.maximum(raw, cepstral.MASK_FLOOR)) / 256
        held = cepstrum + 0.8 * memory * (held - cepstrum)
        np.testing.assert_allclose(gain, np.minimum(np.exp(exponent * held @ cosines), 1), atol=1e-3)
    assert not smoother.memory[:17].any()


@pytest.mark.parametrize(
    ("array", "azimuths", "elevation_deg"),
    [
        (line(2, 0.15), (80, 130), 0),
        (line(5), (60, 120), 0),
        (circle(3), (355, 100), 0),
        (circle(32, 0.1), (200, 250), 0),
        (circle(4, 0.032), (90, 225), 50),
        (circle(8, 0.1), (30, 300), 45),
        (circle(6), (10, 170), 20),
        ("zylia-zm1", (70, 300), 30),
    ],
)
def test_talkers_are_found_and_the_chosen_one_is_kept(array, azimuths, elevation_deg):
    heard = scene(*azimuths, array=array, elevation_deg=elevation_deg, seconds=4)
    trial = run(heard, rtsep.Config(method="soft"))
    found = [talker.azimuth_deg for talker in trial.snapshots[-2].talkers]
    assert max(apart(found, azimuth).min() for azimuth in azimuths) < 8
    assert paper_measures(heard, trial)["sinr_gain_db"] > 6
    assert level_db(trial.target) > level_db(heard.target[:, 0]) - 7


def test_the_papers_orderings_hold():
    heard = scene(90, 150, array=line(5, 0.06), t60_s=0.6, snr_db=10, noise="white", distance_m=1)
    methods = ("binary", "soft", "smoothed", "dsb")
    figures = [
        paper_measures(heard, run(heard, rtsep.Config(method=method, max_attenuation_db=100))) for method in methods
    ]
    assert (np.diff([row["sinr_gain_db"] for row in figures]) < 0).all()
    assert (np.diff([row["distortion_db"] for row in figures[:3]]) < 0).all()


@pytest.mark.parametrize("method", ["soft", "learned"])
def test_a_silent_talker_is_not_swapped_for_another_and_comes_back_whole(method):
    heard = scene(((0, 2, 40), (12.3, 14, 40)), 130, seconds=14)
    trial, pause, word = (
        run(heard, rtsep.Config(method=method)),
        slice(3 * RATE, 12 * RATE),
        slice(int(12.3 * RATE), int(12.7 * RATE)),
    )
    assert level_db(trial.mixture[pause]) < level_db(heard.mixture[pause, 0]) - 15
    assert level_db(trial.target[word]) > level_db(heard.early[word]) - (3 if method == "learned" else 6)


@pytest.mark.parametrize("method", ["soft", "learned"])
def test_steering_settles_within_300_ms_with_no_click(method):
    heard = scene(30, 150, seconds=8)
    processor = rtsep.Processor(config_for(heard, method=method, latency_ms=8), RATE, parts=3)
    parts = np.hstack([heard.mixture, heard.target, heard.rest])
    before = processor.process(parts[: 4 * RATE])
    processor.set(azimuth_deg=150)
    after, settled = processor.process(parts[4 * RATE :]), slice(int(0.3 * RATE), int(1.5 * RATE))
    raw_db = level_db(heard.rest[4 * RATE :][settled, 0]) - level_db(heard.target[4 * RATE :][settled, 0])
    assert level_db(after[settled, 2]) - level_db(after[settled, 1]) > raw_db + 7
    steps = np.abs(np.diff(np.r_[before[-160:, 0], after[:800, 0]]))
    assert steps.max() < 1.2 * np.abs(np.diff(heard.mixture[4 * RATE - 300 : 4 * RATE + 800, 0])).max()


def test_follow_mode_is_on_the_talker_whose_turn_it_is():
    heard = scene(((0, 3, 40), (6, 9, 40)), ((3, 6, 200), (9, 12, 200)), seconds=12)
    speech = heard.target[:, 0] + heard.others["interferer-1"][:, 0]
    right, sectors = [], []
    for (_, now), block in zip(watched(heard, azimuth_deg=None, follow=True), pieces(speech, RATE // 50), strict=True):
        if level_db(block) > level_db(speech) - 15:
            right.append(apart(now.sector_deg, (40, 200)[int(now.time_s - 0.01) // 3 % 2]) < 15)
            sectors.append(now.sector_deg)
    assert np.mean(right) > 0.9
    assert (apart(sectors[11:], sectors[10:-1]) > 30).sum() == 3


def test_follow_mode_holds_one_of_two_who_talk_at_once():
    sectors = [
        now.sector_deg
        for _, now in watched(scene(40, 200, seconds=10), azimuth_deg=None, follow=True)
        if now.time_s > 1
    ]
    assert (apart(sectors[1:], sectors[:-1]) > 30).sum() <= 3


def test_a_walker_is_followed_only_when_locked_on():
    heard = scene(((0, 10, 30, 180),), 290, seconds=10, sir_db=6)
    errors = [
        apart(now.beam_deg, 30 + 15 * now.time_s) for _, now in watched(heard, lock_on=True) if 1 < now.time_s < 9
    ]
    assert np.percentile(errors, 80) < 10
    assert max(apart(now.beam_deg, 30) for _, now in watched(heard)) <= 17


def test_yaw_keeps_the_beam_on_a_talker_as_the_head_turns():
    heard = scene(((0, 3, 80), (3, 4, 80, 20), (4, 8, 20)), ((0, 3, 200), (3, 4, 200, 140), (4, 8, 140)), seconds=8)
    processor, out = rtsep.Processor(config_for(heard), RATE, parts=3), []
    for index, block in enumerate(pieces(np.hstack([heard.mixture, heard.target, heard.rest]), RATE // 50)):
        processor.set(yaw_deg=np.interp(index / 50, [3, 4], [0, 60]))
        out.append(processor.process(block))
    late = np.concatenate(out)[4 * RATE :]
    assert apart(processor.snapshot().beam_deg, 20) < 5
    assert level_db(late[:, 1]) > level_db(heard.early[4 * RATE :]) - 3
    assert level_db(late[:, 2]) < level_db(heard.rest[4 * RATE :, 0]) - 10


@pytest.mark.parametrize("method", ["soft", "learned"])
@pytest.mark.parametrize("cap_db", [0, 6, 12, 20])
def test_attenuation_is_capped(method, cap_db):
    heard = scene(200, seconds=3)
    drop_db = level_db(heard.mixture[RATE:, 0]) - level_db(
        separated(heard, method=method, azimuth_deg=40, max_attenuation_db=cap_db)[RATE:]
    )
    assert 0.8 * cap_db - 0.1 < drop_db < cap_db + 0.3


def test_a_line_hears_the_far_side_as_a_mirror():
    audio = noise(2000, 3)
    np.testing.assert_array_equal(
        *(rtsep.separate(audio, RATE, rtsep.Config(array=line(3), azimuth_deg=azimuth)) for azimuth in (60, 300))
    )


def test_as_published_the_mask_is_equation_8_and_the_beam_equation_10():
    heard = scene(90, 150, array=line(5, 0.06))
    processor = rtsep.Processor(config_for(heard, method="soft", as_published=True), RATE)
    model, frame = processor.plug_ins.in_use(processor.config)[0].state.model, processor.engine.pipeline.frame
    checked = 0
    for block in pieces(heard.mixture[: 2 * RATE], 1280):
        processor.process(block)
        alive = np.flatnonzero(model.mixture.weight)
        means, sigmas, priors = (
            each[alive, None] for each in (model.mixture.mean_deg, model.mixture.spread_deg, model.mixture.presence)
        )
        terms = priors / sigmas * np.exp(-((model.localiser.bearing - means.astype(float)) ** 2) / (2 * sigmas**2))
        near, explained = (apart(means, 90) <= 15) * priors, terms.max(0) > 1e-9
        assert mixture.FLOOR not in alive
        if near.any():
            np.testing.assert_allclose(
                frame.gain[explained], (terms[near.argmax()] / terms.sum(0))[explained], atol=2e-3
            )
            vector = steering.responses(
                heard.array, unit_vectors(means[near.argmax()], 0), processor.layout.timing.frequency_hz
            )[0]
            np.testing.assert_allclose(
                as_complex(frame.weights[0])[:, :64], (vector * vector[0].conj() / 5)[:, :64], atol=0.04
            )
            checked += 1
    assert checked > 10


def test_smoothing_sets_how_steady_the_mask_is():
    def flicker(smoothing):
        processor, gains = rtsep.Processor(config_for(scene(40, 160), method="smoothed"), RATE), []
        processor.set(smoothing=smoothing)
        for block in pieces(scene(40, 160).mixture[:RATE], 128):
            processor.process(block)
            gains.append(processor.engine.pipeline.frame.gain.copy())
        return np.abs(np.diff(gains, axis=0)).mean()

    assert flicker(1) < 0.9 * flicker(0.5) < 0.81 * flicker(0)


def test_the_recognition_profile_keeps_a_share_of_the_beam():
    heard = scene(200, seconds=3)
    beam, gentle, deep = (
        level_db(separated(heard, azimuth_deg=40, **settings)[RATE:])
        for settings in ({"method": "dsb"}, {"method": "binary", "profile": "recognition"}, {"method": "binary"})
    )
    assert gentle - beam == pytest.approx(20 * np.log10(0.15), abs=1)
    assert deep < gentle - 10


@pytest.mark.parametrize(("yaw_deg", "sector_deg"), [(30, 70), (-30, 130)])
def test_turning_left_moves_a_fixed_talker_to_the_right(yaw_deg, sector_deg):
    *_, (_, now) = watched(scene(40, 160, seconds=2), azimuth_deg=100, yaw_deg=yaw_deg)
    assert now.sector_deg == pytest.approx(sector_deg)
