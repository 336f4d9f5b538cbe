import gc
import os
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import RATE, SQUARE, circle, config_for, level_db, noise, scene, separated

import rtsep
from rtsep.arrays import steering
from rtsep.arrays.heads import unit_vectors
from rtsep.lab.metrics import sdr_db, spectrogram
from rtsep.methods.table import BUILT_IN

RATES = [8000, 16_000, 22_050, 32_000, 44_100, 48_000, 96_000]
CEILING = 10 ** (-1 / 20)


def processor(rate_hz=RATE, **settings):
    return rtsep.Processor(rtsep.Config(**{"array": SQUARE, "azimuth_deg": 40} | settings), rate_hz)


@settings(max_examples=25)
@given(st.lists(st.integers(0, 6000), max_size=30), st.sampled_from(list(BUILT_IN)), st.sampled_from([2, 5, 32]))
def test_any_split_into_blocks_gives_the_same_samples(cuts, method, latency_ms):
    audio, (whole, split) = (
        scene(40, 160).mixture[6000:12_000],
        (processor(method=method, latency_ms=latency_ms) for _ in range(2)),
    )
    np.testing.assert_array_equal(
        np.concatenate([split.process(block) for block in np.split(audio, sorted(cuts))]), whole.process(audio)
    )


@pytest.mark.parametrize("rate_hz", RATES)
@pytest.mark.parametrize("latency_ms", [2, 5, 11, 20, 32])
def test_bypass_is_microphone_0_at_the_declared_delay(rate_hz, latency_ms):
    audio, running = noise(rate_hz // 8, 4), processor(rate_hz, method="bypass", latency_ms=latency_ms)
    np.testing.assert_allclose(
        running.process(audio)[running.delay_samples :], audio[: -running.delay_samples, :1], atol=1e-5
    )
    assert running.delay_samples <= rate_hz * latency_ms / 1000


@pytest.mark.parametrize("method", BUILT_IN)
def test_future_input_never_changes_past_output(method):
    audio = scene(40, 160).mixture[:RATE]
    changed = np.concatenate([audio[:9001], noise(RATE - 9001, 4)])
    first, second = (processor(method=method, latency_ms=5).process(each) for each in (audio, changed))
    np.testing.assert_array_equal(first[:9001], second[:9001])
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("method", ["soft", "smoothed", "learned"])
@pytest.mark.parametrize("rate_hz", RATES)
def test_a_lone_talker_keeps_every_octave(method, rate_hz):
    """The voice is given treble that follows its own top octave, as real speech has."""
    voice = soxr.resample(scene(40).dry[: 3 * RATE, 0], RATE, rate_hz)
    spectrum, frequency_hz = np.fft.rfft(voice), np.fft.rfftfreq(voice.size, 1 / rate_hz)
    envelope = np.abs(np.fft.irfft(spectrum * (frequency_hz > 4000)))
    spectrum += np.fft.rfft(envelope * noise(voice.size, scale=0.5)) * (frequency_hz > 8000)
    heard = np.fft.irfft(spectrum * steering.responses(circle(4), unit_vectors([40], 0), frequency_hz)[0]).T
    out = rtsep.separate(
        heard + noise(*heard.shape, scale=1e-4), rate_hz, rtsep.Config(array=circle(4), azimuth_deg=40, method=method)
    )
    (after, frequency_hz), (before, _) = spectrogram(out[:, 0], rate_hz), spectrogram(heard[:, 0], rate_hz)
    for low in 125 * 2 ** np.arange(int(np.log2(rate_hz / 250 - 1)) + 1):
        octave = (frequency_hz >= low) & (frequency_hz < 2 * low)
        assert abs(level_db(np.abs(after[:, octave])) - level_db(np.abs(before[:, octave]))) < 6, low


@pytest.mark.parametrize("method", ["soft", "smoothed", "learned"])
def test_results_do_not_depend_on_the_level(method):
    heard = scene(40, 160)
    loud, quiet = (
        separated(heard, method=method),
        rtsep.separate(heard.mixture * 0.003, RATE, config_for(heard, method=method)),
    )
    assert level_db(quiet / 0.003 - loud) < level_db(loud) - 25


@pytest.mark.parametrize("offsets", [[0.5, 0, 0, 0], [0.03, -0.05, 0.04, 0.02]])
def test_a_large_constant_offset_changes_nothing(offsets, caplog):
    heard = scene(40, 160)
    plain, offset = (rtsep.separate(heard.mixture / 100 + extra, RATE, config_for(heard)) for extra in (0, offsets))
    assert level_db((offset - plain)[RATE:]) < level_db(plain) - 20
    assert not caplog.text


@pytest.mark.parametrize("method", BUILT_IN)
def test_bad_samples_stay_under_the_ceiling_and_poison_nothing(method):
    audio = scene(40, 160).mixture
    spoilt = audio.copy()
    spoilt[4000:4100], spoilt[5000, 1], spoilt[6000:6400], spoilt[7000, 2] = np.nan, np.inf, 1, 3e38
    out, clean = (
        processor(method=method, reconstruct=method == "rvm").process(np.vstack([start, audio]))
        for start in (spoilt, audio)
    )
    assert np.abs(out).max() <= CEILING
    assert abs(level_db(out[-2 * RATE :]) - level_db(clean[-2 * RATE :])) < 1.5


def test_the_whole_pipeline_allocates_nothing():
    program = """
import ctypes, numpy as np, rtsep
from numba.core.runtime import rtsys
from rtsep.methods.table import BUILT_IN
from rtsep.live import callback
from rtsep.live import tap
from rtsep.runtime.handles import Handle
from rtsep.lab.benchmark import circle, two_talkers
import numba

heard = two_talkers(circle(4), 16_000, 2)
audio, out, times = heard.mixture, np.zeros((32_000, 2), np.float32), (ctypes.c_double * 3)()
config = rtsep.Config(array=heard.array, binaural=True, audiogram="N2", feedback="cancel", own_voice_db=6, reconstruct=True)
processor = rtsep.Processor(config, 16_000)
job = callback.Job(processor.engine.function, processor.engine.state, 4, 2)
routes = [callback.make_route(job, 16_000, 16_000, 2, 0, bridged, (1, 1), tap.make_tap(6, 99_999)) for bridged in (0, 1)]
handles, run = [Handle(route, callback.ROUTE) for route in routes], callback.compiled_callback().ctypes
routes[0].tap.is_open.value = 1
allocate, made = numba.njit(lambda: np.zeros(3).sum()), 0
allocate()
for method in BUILT_IN:
    processor.set(method=method)
    before = rtsys.get_allocation_stats().alloc
    for handle in handles[::-1]:
        run(audio.ctypes.data, out.ctypes.data, len(audio), times, 0, handle.address)
    made += rtsys.get_allocation_stats().alloc - before
    assert out.any()
before = rtsys.get_allocation_stats().alloc
allocate()
print(made, rtsys.get_allocation_stats().alloc - before)
"""
    result = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"NUMBA_NRT_STATS": "1"}, capture_output=True, text=True
    )
    assert result.stdout.split() == ["0", "1"], result.stderr


def test_processors_share_no_state_across_threads_and_configs_pickle():
    heard = scene(40, 160)
    config = pickle.loads(pickle.dumps(config_for(heard)))
    with ThreadPoolExecutor(3) as pool:
        for out in pool.map(pickle.loads(pickle.dumps(rtsep.separate)), [heard.mixture] * 3, [RATE] * 3, [config] * 3):
            np.testing.assert_array_equal(out, separated(heard))


def test_audio_may_come_in_any_usual_form():
    whole = (scene(40, 160).mixture[:4000] * 32768).astype(np.int16)
    config, audio = rtsep.Config(array="respeaker-usb-v2"), whole / 32768
    expected, frozen = rtsep.separate(audio, RATE, config), audio.astype(np.float32)
    frozen.flags.writeable = False
    for form in (
        whole,
        np.asfortranarray(audio),
        audio.tolist(),
        frozen,
        np.pad(audio, ((0, 0), (1, 1)), constant_values=0.5),
    ):
        np.testing.assert_array_equal(rtsep.separate(form, RATE, config), expected)
    np.testing.assert_array_equal(rtsep.Processor(config, RATE).process(audio)[511:], expected[:-511])
    assert rtsep.separate(audio[:7, 0], RATE).shape == (7, 1)
    assert rtsep.separate(audio[:0], RATE, config).shape == (0, 1)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: processor().process(noise(4, 1000)), "transposed"),
        (lambda: processor().process(noise(4, 100)), "transposed"),
        (lambda: rtsep.separate(noise(4, 100), RATE, rtsep.Config(array=SQUARE)), "transposed"),
        (lambda: processor().process(noise(100, 3)), "3 channels, but respeaker-4mic-hat needs 4"),
        (lambda: processor(array=noise(3, 8)), "transposed"),
        (lambda: processor(4000), "4000, but must be from 8000"),
        (lambda: processor().set(latency_ms=5), "latency_ms cannot change while running"),
        (lambda: processor().set(width_deg=float("nan")), "width_deg is 'nan'"),
        (lambda: processor(array=None, method="soft"), "two microphones"),
        (lambda: rtsep.separate(noise(100, 2), RATE, rtsep.Config(azimuth_deg=30)), "needs the microphones' positions"),
        (lambda: rtsep.Processor(rtsep.Config(), RATE).process(noise(100, 2)), "pass channels=2"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(rtsep.InputError, match=message):
        attempt()


def test_an_engine_keeps_the_states_of_its_hooks_alive():
    processor = rtsep.Processor(rtsep.Config(method="pitch"), 16_000)
    engine, hooks = processor.engine, weakref.ref(processor.plug_ins)
    del processor
    gc.collect()
    assert hooks() is not None
    del engine
    gc.collect()
    assert hooks() is None


@pytest.mark.parametrize("ceiling_db", [-1, -12, -40])
def test_the_ceiling_is_where_it_is_set(ceiling_db):
    peak = np.abs(processor(method="bypass", ceiling_db=ceiling_db).process(noise(4000, 4, scale=1))).max()
    assert ceiling_db - 0.1 < 20 * np.log10(peak) <= ceiling_db


@pytest.mark.parametrize("method", BUILT_IN)
def test_every_method_scores_as_well_at_any_rate(method):
    """The sound stops at 5 kHz, so that each rate holds all of it."""
    heard = (
        scene(40, 160)
        if BUILT_IN[method].needs_positions
        else scene(0, array=None, snr_db=0, distance_m=0.5, noise="white")
    )
    mixture, scores = soxr.resample(heard.mixture, RATE, 10_400), []
    for rate_hz in (16_000, 11_025, 12_000, 22_050, 44_100):
        out = rtsep.separate(soxr.resample(mixture, 10_400, rate_hz), rate_hz, config_for(heard, method=method))
        scores.append(sdr_db(soxr.resample(out[:, 0], rate_hz, RATE)[: 5 * RATE], heard.dry[: 5 * RATE, 0], RATE))
    assert min(scores) > scores[0] - 0.5
