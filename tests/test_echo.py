import functools

import numpy as np
import pytest
import soundfile
from scenes import RATE, SQUARE, apart, intelligibility, level_db, noise, scene
from scipy import signal

import rtsep
from rtsep.lab.demo import VOICES
from rtsep.processor import pieces

SECONDS = 12
LATE = slice(8 * RATE, None)


@functools.cache
def playback():
    return np.resize(soundfile.read(VOICES[1], dtype="float32")[0], SECONDS * RATE)


def echo(sound, delay_ms=20, seed=0, mics=4):
    paths = noise(mics, 1200, seed=seed, scale=0.03) * np.exp(-np.arange(1200) / 200)
    paths[:, :3] += 0.5 * np.eye(3)[np.arange(mics) % 3]
    late = np.pad(sound, (delay_ms * RATE // 1000, 0))
    return signal.oaconvolve(late[None], paths, axes=1)[:, : sound.size].T + noise(sound.size, mics, scale=1e-4)


def cancelled(microphones, reference, **settings):
    config = rtsep.Config(**{"method": "bypass", "playback_channels": microphones.shape[1]} | settings)
    return rtsep.separate(np.c_[microphones, reference], RATE, config)[:, 0]


def drifted(sound, ppm):
    return signal.resample(sound, round(sound.size * (1 + ppm * 1e-6)))[: sound.size]


@pytest.mark.parametrize(
    ("played", "delay_ms", "latency_ms", "least_db"),
    [
        (lambda sound: sound, 2, 32, 25),
        (lambda sound: sound, 250, 2, 25),
        (lambda sound: drifted(sound, 100), 40, 8, 18),
        (lambda sound: np.tanh(2 * sound) / 2, 20, 5, 22),
    ],
)
def test_a_late_drifting_or_distorted_echo_is_cancelled(played, delay_ms, latency_ms, least_db):
    heard = echo(played(playback()), delay_ms, mics=1)
    assert level_db(cancelled(heard, playback(), latency_ms=latency_ms)[LATE]) < level_db(heard[LATE]) - least_db


@pytest.mark.parametrize("change", ["moved", "louder"])
def test_the_echo_is_gone_again_two_seconds_after_a_change(change):
    heard, after = echo(playback()), echo(playback(), 23, seed=1) if change == "moved" else 3 * echo(playback())
    heard[6 * RATE :] = after[6 * RATE :]
    assert level_db(cancelled(heard, playback(), method="learned")[LATE]) < level_db(heard[LATE, 0]) - 25


def test_the_near_talker_is_kept_and_is_the_only_one_listed():
    near = scene(((4, SECONDS, 40),), seconds=SECONDS)
    mixture = near.mixture + echo(playback()) * 10 ** ((level_db(near.target) + 10 - level_db(echo(playback()))) / 20)
    out = cancelled(mixture, playback(), method="learned", array=SQUARE)
    assert intelligibility(out[:, None], near, 4) > max(intelligibility(mixture, near, 4) + 0.3, 0.8)
    (person,) = rtsep.locate(np.c_[mixture, playback()], RATE, rtsep.Config(array=SQUARE, playback_channels=4))
    assert apart(person.azimuth_deg, 40) < 10


def test_a_silent_unrelated_or_later_reference_changes_nothing():
    heard = scene(40, seconds=SECONDS).mixture
    plain = rtsep.separate(heard, RATE, rtsep.Config(method="bypass"))[:, 0]
    own_output = np.pad(heard[:, 0], (300, 0))[:-300]
    for reference in (0 * playback(), playback(), noise(len(heard)), own_output):
        assert level_db(cancelled(heard, reference) - plain) < level_db(plain) - 40


def test_no_echo_is_added_when_the_loudspeaker_is_muted():
    heard = echo(playback(), mics=1)
    heard[6 * RATE :] = noise(6 * RATE, 1, scale=1e-3)
    out = cancelled(heard, playback())
    assert max(level_db(part) for part in pieces(out[6 * RATE + 160 :], 800)) < -60 + 8
    assert level_db(out[7 * RATE :]) < -60 + 0.3


def test_any_split_into_blocks_gives_the_same_samples():
    audio, config = np.c_[echo(playback()), playback()][: 3 * RATE], rtsep.Config(playback_channels=4, latency_ms=5)
    whole, split = (rtsep.Processor(config, RATE, 5) for _ in range(2))
    np.testing.assert_array_equal(whole.process(audio), np.concatenate(list(map(split.process, pieces(audio, 37)))))
    assert whole.delay_samples == rtsep.Processor(rtsep.Config(latency_ms=5), RATE).delay_samples


def test_a_preset_uses_its_own_playback_channel():
    heard, config = echo(playback()), rtsep.Config(array="respeaker-usb-v2", method="bypass")
    audio = np.c_[0 * playback(), heard, playback()]
    used, off = (rtsep.separate(audio, RATE, config.replace(playback_channels=each)) for each in (None, "off"))
    assert level_db(used[LATE]) < level_db(off[LATE]) - 25
    np.testing.assert_array_equal(rtsep.separate(heard, RATE, config), off)


@pytest.mark.parametrize(("channel", "message"), [(2, "one of the microphones"), (6, "no playback channel 6")])
def test_a_channel_that_cannot_be_playback_is_refused(channel, message):
    with pytest.raises(rtsep.InputError, match=message):
        rtsep.separate(noise(100, 6), RATE, rtsep.Config(array="respeaker-usb-v2", playback_channels=channel))
