import math

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import noise

from rtsep.dsp.limiter import limit, make_limiter
from rtsep.dsp.stft import analyse, make_analysis, make_synthesis, synthesise
from rtsep.dsp.windows import plan, windows
from rtsep.runtime import lanes, ring
from rtsep.runtime.fft import make_forward, make_inverse, transform
from rtsep.runtime.jit import OPTIONS, aligned, zeros
from rtsep.runtime.lanes import LANES, span
from rtsep.runtime.matrix import NO_FLOOR, apply_layer, apply_to_vector, make_layers, multiply, multiply_vector


def half_bin_dft(frame):
    return np.fft.fft(frame * np.exp(-1j * np.pi * np.arange(frame.shape[-1]) / frame.shape[-1]))[
        ..., : frame.shape[-1] // 2
    ]


@pytest.mark.parametrize("size", [128, 256, 384, 512, 640, 768, 1280, 1536, 3072])
def test_the_transform_matches_numpy_and_inverts(size):
    frame, spectrum, again = aligned(noise(size)), zeros(size), zeros(size)
    transform(make_forward(size), frame, spectrum)
    transform(make_inverse(size), spectrum, again)
    np.testing.assert_allclose(spectrum, aligned(half_bin_dft(frame)).ravel(), atol=1e-4)
    np.testing.assert_allclose(again, frame, atol=1e-6)


def test_matrix_products():
    left, right, out, row = noise(13, 24), noise(13, 64, seed=1), zeros(24, 64), zeros(64)
    multiply(left, right, out)
    multiply_vector(left[:, 0].copy(), right, row)
    np.testing.assert_allclose(out, left.T @ right, atol=1e-6)
    np.testing.assert_allclose(row, left[:, 0] @ right, atol=1e-6)


@pytest.mark.parametrize("inputs", [33, 130, 513])
@pytest.mark.parametrize("scale", [1e-3, 50])
def test_a_layer_in_whole_numbers_matches_floats_and_cannot_overflow(inputs, scale):
    weights, values, out, row = noise(inputs, 64), noise(inputs, 32, seed=1, scale=scale), zeros(64, 32), zeros(64)
    values[:, 0] = np.abs(values).max() * np.sign(weights[:, np.abs(weights).sum(0).argmax()])  # the worst case
    apply_layer(*make_layers(weights, columns=32), values, out, 0.0)
    apply_to_vector(*make_layers(weights), values[:, 0].copy(), row, NO_FLOOR)
    expected = weights.T @ values
    np.testing.assert_allclose(out, np.maximum(expected, 0), atol=3e-4 * expected.max())
    np.testing.assert_allclose(row, expected[:, 0], atol=3e-4 * expected.max())


def test_vector_functions():
    @numba.njit(**OPTIONS)
    def apply(x, out):
        for start in range(0, x.size, LANES):
            k = span(start)
            out[0, k], out[1, k], out[2, k] = lanes.exp(x[k]), lanes.log(out[1, k]), lanes.tanh(x[k])

    x = aligned(np.linspace(-60, 60, 4096))
    out = aligned([x, np.exp(x), x])
    apply(x, out)
    np.testing.assert_allclose(out[0], np.exp(x), rtol=2e-5)
    np.testing.assert_allclose(out[1], x, atol=2e-5)
    np.testing.assert_allclose(out[2], np.tanh(x), atol=1.1e-4)


def test_a_kernel_that_allocates_does_not_compile():
    with pytest.raises(numba.core.errors.NumbaError):
        numba.njit(**OPTIONS)(lambda size: np.zeros(size).sum())(3)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 9)), max_size=60))
def test_the_ring_is_a_bounded_queue(steps):
    queue, model, made = ring.make_ring(7, 2), [], 0
    for pushing, count in steps:
        rows = np.arange(made, made + 2 * count, dtype=np.float32).reshape(count, 2)
        if pushing:
            assert ring.push(queue, rows) == (fits := len(model) + count <= 7)
            model, made = model + rows.tolist() * fits, made + 2 * count
        elif ring.pop(queue, rows):
            assert rows.tolist() == model[:count]
            model = model[count:]
        else:
            assert count > len(model)
        assert ring.waiting(queue) == len(model)


@given(st.sampled_from([8000, 11025, 16000, 22050, 44100, 48000, 96000]), st.floats(2, 32))
def test_the_stft_matches_a_one_shot_reference_and_reconstructs(rate_hz, latency_ms):
    timing = plan(rate_hz, latency_ms)
    (window, short), hop = windows(timing), timing.hop
    analysis, synthesis = (
        make_analysis(window, hop, rate_hz, [0], np.ones(1)),
        make_synthesis(timing.size, short, hop, 1),
    )
    signal = noise(math.ceil(2 * timing.size / hop), hop, 1)
    out = zeros(len(signal), 1, hop)
    for block, finished in zip(signal, out, strict=True):
        analyse(analysis, block, False)
        synthesise(synthesis, analysis.spectra, finished)
    np.testing.assert_allclose(
        analysis.spectra[0], aligned(half_bin_dft(signal.ravel()[-timing.size :] * window)), atol=1e-4
    )
    late = timing.overlap - hop
    np.testing.assert_allclose(out.ravel()[late:], signal.ravel()[:-late], atol=1e-5)
    assert timing.delay <= rate_hz * latency_ms / 1000
    assert 0.0065 < timing.step_s <= 0.008


@given(st.lists(st.floats(width=32), min_size=64, max_size=64), st.floats(0.001, 30))
def test_nothing_passes_the_limiter(values, volume):
    samples = np.array(values, np.float32).reshape(2, 32)
    limit(make_limiter(16_000, 32, volume), samples, 2, volume, np.float32([0.5, 0.5]))
    assert np.abs(samples).max() <= 0.5


def test_the_limiter_is_linked_and_leaves_quiet_sound_alone():
    limiter, quiet = make_limiter(16_000, 64, 1.0), noise(2, 64)
    same, loud = quiet.copy(), quiet * [[20], [1]]
    limit(limiter, same, 2, 1.0, np.float32([0.9, 0.9]))
    limited = loud.astype(np.float32)
    limit(limiter, limited, 2, 1.0, np.float32([0.9, 0.9]))
    np.testing.assert_array_equal(same, quiet)
    np.testing.assert_allclose(*(limited / loud), rtol=1e-5)
