from pathlib import Path

import numpy as np
import pytest
import soxr
from scenes import RATE, circle, config_for, intelligibility, level_db, line, noise, scene, separated

import rtsep
from rtsep.arrays.array_files import load_array
from rtsep.arrays.geometry import MicArray, mounted
from rtsep.lab.metrics import sdr_db, spectrogram
from rtsep.methods.learned import beams, whitener
from rtsep.methods.learned.network import LARGEST_GAIN, infer, make_network
from rtsep.methods.models import SHIPPED
from rtsep.runtime.cholesky import factorise
from rtsep.runtime.jit import aligned, zeros
from rtsep.runtime.lanes import LANES


@pytest.mark.parametrize("lines", [128, 256])
def test_the_network_matches_what_pytorch_gave(lines):
    """training/make_fixture.py wrote the file."""
    stored = dict(np.load(Path(__file__).parents[1] / f"training/pytorch_network_{lines}.npz"))
    features, expected = np.random.default_rng(0).normal(size=(30, 256, 5)), stored.pop("outputs")
    network = make_network(stored)
    for frame in features:
        infer(network, aligned(frame.T))
    np.testing.assert_allclose(network.outputs / [[LARGEST_GAIN], [1], [1]], expected.T, atol=2e-3)
    assert expected.std() > 0.1


def complex_noise(*shape, seed):
    return noise(*shape, seed=seed, scale=1) + 1j * noise(*shape, seed=seed + 100, scale=1)


def test_the_whitener_gives_numpys_mvdr():
    mics, samples = 5, complex_noise(LANES, 5, 20, seed=0)
    covariance, direction, heard = (
        samples @ samples.conj().swapaxes(1, 2),
        complex_noise(mics, LANES, seed=1),
        complex_noise(mics, LANES, seed=2),
    )
    state, weights = whitener.make_whitener(mics, LANES, 1), zeros(mics, 2, LANES)
    state.factor[0] = aligned(covariance[:, *np.tril_indices(mics)].T)
    factorise(state.factor[0])
    whitener.set_direction(state, 0, 0, aligned(direction), 0)
    whitener.beam_weights(state, 0, 0, weights)
    whitener.project(state, aligned(heard))
    solved, whitened = (np.linalg.solve(covariance, vector.T[..., None])[..., 0].T for vector in (direction, heard))
    expected = solved / (direction.conj() * solved).sum(0)
    np.testing.assert_allclose(weights, aligned(expected), atol=1e-4)
    np.testing.assert_allclose(
        state.projections[0] * state.noise[0], aligned((expected.conj() * heard).sum(0)), atol=1e-4
    )
    np.testing.assert_allclose(state.energy, (heard.conj() * whitened).sum(0).real, rtol=1e-4)


def test_the_statistics_are_masked_outer_products():
    processor = rtsep.Processor(rtsep.Config(array=line(3), method="bypass"), RATE)
    processor.process(noise(4000, 3))
    frame, mask = processor.engine.pipeline.frame, np.linspace(0, 1, 256)
    state = beams.make_beams(np.ones((3, 3, 256)), 1, 0.008)
    beams.accumulate(state, frame, aligned(mask), 1.0)
    heard = frame.spectra[:, 0] + 1j * frame.spectra[:, 1]
    products = (
        heard[:, None] * heard.conj() * (1 + beams.COMPRESSION) / (frame.power + beams.COMPRESSION * frame.typical)
    )
    np.testing.assert_allclose(state.target[0], aligned(products[:, 0] * mask**1.5), atol=1e-4)
    np.testing.assert_allclose(
        np.concatenate(state.rest, 2), aligned(products[np.tril_indices(3)] * (1 - mask) ** 2), atol=1e-4
    )


def test_two_ears_beams_share_the_higher_of_their_scales():
    config = rtsep.Config(array="in-ear", azimuth_deg=60, binaural=True, method="bypass")
    frame = rtsep.Processor(config, RATE).engine.pipeline.frame
    frame.steering[:], frame.in_use[:] = 0, 1
    samples = complex_noise(256, 2, 6, seed=3) * [[3], [1]]
    target = samples @ samples.conj().swapaxes(1, 2)
    state = beams.make_beams(np.eye(2)[..., None].repeat(256, 2), 2, 0.008)
    state.target[:], state.progress.rest_prior, state.progress.overdue = aligned(target.T), 1.0, 256 // LANES
    beams.solve(state, frame)
    scales = (np.abs(target) ** 2).sum(1) / np.einsum("kmm->km", target).real
    np.testing.assert_allclose(frame.weights, aligned(target.T / scales.max(1)), atol=1e-4)


@pytest.mark.parametrize(
    ("array", "least"), [(line(2, 0.1), 0.1), (circle(4, 0.032), 0.2), (line(8), 0.2), (circle(16, 0.08), 0.2)]
)
@pytest.mark.parametrize("latency_ms", [5, 32])
def test_it_adds_more_intelligibility_than_the_papers_mask(array, least, latency_ms):
    heard = scene(70, 130, array=array, t60_s=0.4, snr_db=15, gain_error_db=1)
    raw, soft, learned = (
        intelligibility(separated(heard, method=method, latency_ms=latency_ms), heard)
        for method in ("bypass", "soft", "learned")
    )
    assert learned > max(raw + least, soft + 0.04)


@pytest.mark.parametrize("array", [None, line(2, 0.1), circle(4, 0.032), circle(8, 0.1)])
def test_a_lone_talker_is_not_harmed(array):
    heard = scene(70, array=array, snr_db=45)
    out = separated(heard)
    assert intelligibility(out, heard) >= intelligibility(heard.mixture, heard) - (0.01 if array is None else 0)
    assert abs(level_db(out) - level_db(heard.early)) < 2
    (after, frequency_hz), (before, _) = spectrogram(out[:, 0], RATE), spectrogram(heard.early[:, 0], RATE)
    for low in (125, 250, 500, 1000, 2000, 4000):
        octave = (frequency_hz >= low) & (frequency_hz < 2 * low)
        assert abs(level_db(np.abs(after[:, octave])) - level_db(np.abs(before[:, octave]))) < 3


def test_it_recovers_from_silence_clipping_and_identical_channels():
    heard = scene(40, 160, seconds=10)
    audio = heard.mixture
    abuse = [
        np.zeros((60 * RATE, 4)),
        np.clip(1000 * audio, -1, 1),
        np.repeat(audio[:, :1], 4, 1),
        np.full((RATE, 4), np.nan),
        audio,
    ]
    out = rtsep.separate(np.concatenate([audio, *abuse, audio]), RATE, config_for(heard))
    assert intelligibility(out[-len(audio) :], heard) > intelligibility(out[: len(audio)], heard) - 0.02


@pytest.mark.parametrize("rate_hz", [44_100, 48_000])
def test_other_rates_score_alike(rate_hz):
    heard = scene(40, 160)
    out = soxr.resample(
        rtsep.separate(soxr.resample(heard.mixture, RATE, rate_hz), rate_hz, config_for(heard)), rate_hz, RATE
    )
    assert intelligibility(out[: len(heard.early)], heard) == pytest.approx(
        intelligibility(separated(heard), heard), abs=0.03
    )


def test_one_microphone_removes_noise():
    heard = scene(0, array=None, snr_db=0, distance_m=0.5)
    out = separated(heard)
    assert sdr_db(out[:, 0], heard.dry[:, 0], RATE) > sdr_db(heard.mixture[:, 0], heard.dry[:, 0], RATE) + 6
    assert intelligibility(out, heard) > intelligibility(heard.mixture, heard) + 0.08


def test_a_whine_above_8_khz_goes_and_a_hiss_of_speech_stays():
    voice = soxr.resample(scene(0, array=None, distance_m=0.5).target[:, 0], RATE, 48_000)
    time_s = np.arange(voice.size) / 48_000
    high = np.abs(voice) * np.sin(2 * np.pi * 13_000 * time_s)  # comes and goes with the voice
    whine = np.exp(2j * np.pi * 10_000 * time_s)
    plain, out = (rtsep.separate(voice + high + 0.02 * each, 48_000)[96_000:, 0] for each in (0, whine.real))
    assert abs(whine[96_000:] @ out) / out.size < 0.01 / 10
    assert high[96_000:] @ plain > 0.5 * high[96_000:] @ high[96_000:]


def test_hearing_aids_get_their_own_network_unless_the_user_names_one():
    heard, aids = noise(RATE, 4), load_array("bte-2x2")
    default, worn, general = (
        rtsep.separate(heard, RATE, rtsep.Config(array=aids, azimuth_deg=0, model=model))
        for model in (None, SHIPPED / "learned-worn.npz", SHIPPED / "learned.npz")
    )
    np.testing.assert_array_equal(default, worn)
    assert not np.array_equal(default, general)


def test_only_microphones_at_both_ears_count_as_hearing_aids():
    aids = load_array("bte-2x2")
    one_ear, glasses = aids.positions[::2], [[0, 0.085, 0], [0, -0.085, 0], [0.08, 0.03, 0], [0.08, -0.03, 0]]
    assert aids.at_both_ears
    assert mounted(aids, rotate_deg=20).at_both_ears
    assert not MicArray("bare", aids.positions).at_both_ears
    assert not any(MicArray("worn", np.array(each), head=aids.head).at_both_ears for each in (one_ear, glasses))
