import numpy as np
import pytest
from scenes import RATE, config_for, noise, scene, separated
from scipy import special, stats

import rtsep
from rtsep.lab.metrics import sdr_db
from rtsep.methods.models import shipped_model
from rtsep.methods.weiss_ellis import features, pitch, reconstruct, rvm
from rtsep.methods.weiss_ellis.bands import BANDS, triangles
from rtsep.runtime.jit import aligned, zeros
from rtsep.training.frames import TIMING, clean_frames, hops


def test_the_features_stack_six_frames_of_band_levels():
    context, levels = features.make_context(TIMING.frequency_hz, 0.008), []
    for state in hops(noise(4096)):
        features.describe(context, state.frame.power)
        levels.append(
            np.log(triangles(TIMING.frequency_hz) @ state.frame.power / triangles(TIMING.frequency_hz).sum(1) + 1e-6)
            - context.background
        )
    np.testing.assert_allclose(context.stacked, np.concatenate(levels[:-7:-1]), atol=1e-4)


def test_the_classifier_matches_numpy():
    model, point, soft, hard = (
        shipped_model("rvm"),
        aligned(noise(features.FEATURES, scale=1.5)),
        zeros(BANDS),
        zeros(BANDS),
    )
    rvm.classify(rvm.make_classifier(model), point, False, soft)
    rvm.classify(rvm.make_classifier(model), point, True, hard)
    scores = (
        np.exp(-0.5 * ((point @ model["projection"] - model["vectors"]) ** 2).sum(1)) @ model["weights"] + model["bias"]
    )
    np.testing.assert_allclose(soft, 1 / (1 + np.exp(-scores)), atol=1e-3)
    np.testing.assert_array_equal(hard, scores > 0)


@pytest.mark.parametrize("pitch_hz", [100, 160, 250])
def test_the_pitch_mask_keeps_the_channels_that_share_the_period(pitch_hz):
    time_s = np.arange(4096) / RATE
    voiced = sum(np.cos(2 * np.pi * harmonic * time_s) for harmonic in np.arange(pitch_hz, 2000, pitch_hz)) / 100
    hiss = np.fft.irfft(np.fft.rfft(noise(4096)) * (np.fft.rfftfreq(4096, 1 / RATE) > 3000))
    state, mask = pitch.make_correlogram(TIMING), zeros(BANDS)
    *_, last = hops((voiced + hiss).astype(np.float32))
    pitch.pitch_mask(state, last.frame.spectra[0], mask)
    assert state.pitch.hz == pytest.approx(pitch_hz, rel=0.03)
    assert mask[4:18].mean() > 0.9
    assert mask[-7:].mean() < 0.5


def test_reconstruction_matches_the_bounded_mmse_formula():
    model = shipped_model("gmm")
    observed = clean_frames(scene(0, array=None, snr_db=5).mixture[:RATE, 0])[-1]
    mask = np.random.default_rng(0).random(256) ** 2
    gain, apart = aligned(mask), (observed - model["means"]) / model["deviations"]
    reconstruct.reconstruct(reconstruct.make_reconstructor(model, TIMING.frequency_hz), aligned(observed), gain)
    likely = (
        mask * stats.norm.pdf(apart) / model["deviations"]
        + (1 - mask) * stats.norm.cdf(apart) / reconstruct.HIDDEN_RANGE
    )
    scores = np.log(model["weights"]) + np.log(likely + 1e-4).sum(1)
    posterior = np.exp(scores - scores.max()) / np.exp(scores - scores.max()).sum()
    hidden = posterior @ (
        model["means"] - model["deviations"] * np.exp(stats.norm.logpdf(apart) - stats.norm.logcdf(apart))
    )
    np.testing.assert_allclose(gain, np.exp((1 - mask) * (hidden - observed) / 2), atol=0.04)
    assert gain.max() <= 1


@pytest.mark.parametrize(
    ("method", "fill"), [("rvm", False), ("rvm-hard", False), ("rvm", True), ("pitch", False), ("pitch", True)]
)
def test_each_method_removes_noise_at_any_level(method, fill):
    heard = scene(0, array=None, snr_db=0, distance_m=0.5)
    out = separated(heard, method=method, reconstruct=fill)
    assert sdr_db(out[:, 0], heard.dry[:, 0], RATE) > sdr_db(heard.mixture[:, 0], heard.dry[:, 0], RATE) + 3
    quiet = rtsep.separate(heard.mixture / 256, RATE, config_for(heard, method=method, reconstruct=fill))
    assert np.linalg.norm(256 * quiet - out) < 0.02 * np.linalg.norm(out)


def test_reconstruction_fills_an_arrays_binary_mask():
    heard = scene(40, 160)
    plain, filled = (
        separated(heard, method="binary", reconstruct=fill, max_attenuation_db=100)[:, 0] for fill in (False, True)
    )
    assert sdr_db(filled, heard.dry[:, 0], RATE) > sdr_db(plain, heard.dry[:, 0], RATE)


def test_reconstruction_as_published_marginalises_over_all_values():
    model, mask = shipped_model("gmm"), np.random.default_rng(0).random(256) ** 2
    observed = clean_frames(scene(0, array=None, snr_db=5).mixture[:RATE, 0])[-1]
    gain, likely = aligned(mask), mask * stats.norm.pdf(observed, model["means"], model["deviations"]) + 1 - mask
    reconstruct.reconstruct(reconstruct.make_reconstructor(model, TIMING.frequency_hz, True), aligned(observed), gain)
    posterior = special.softmax(np.log(model["weights"]) + np.log(likely).sum(1))
    estimate = mask * observed + (1 - mask) * (posterior @ model["means"])
    np.testing.assert_allclose(observed + 2 * np.log(gain), estimate, atol=0.05)
