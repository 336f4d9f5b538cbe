"""Small seeded scenes from the shipped synthetic voices."""

import functools

import numpy as np

import rtsep
from rtsep.arrays.geometry import MicArray
from rtsep.arrays.heads import unit_vectors
from rtsep.lab.acoustics import Stay
from rtsep.lab.metrics import decibels, estoi
from rtsep.lab.recipe import Recipe, Voice
from rtsep.lab.rooms import Place, Shoebox
from rtsep.lab.simulate import simulate

SQUARE = "respeaker-4mic-hat"
RATE = 16_000


@functools.cache
def circle(mics, radius_m=0.05):
    return MicArray(f"circle of {mics}", radius_m * unit_vectors(np.arange(mics) * 360 / mics, 0))


@functools.cache
def line(mics, pitch_m=0.05):
    return MicArray(f"line of {mics}", np.outer(np.arange(mics) * pitch_m, [1, 0, 0]))


@functools.cache
def scene(
    target=40, *others, array=SQUARE, seconds=6, t60_s=0.3, snr_db=25, elevation_deg=0, distance_m=1.1, **details
):
    """Each talker is an azimuth, or a tuple of (start, end, azimuth[, to azimuth])."""

    def voice(spans):
        spans = spans if isinstance(spans, tuple) else ((0, seconds, spans),)
        return Voice(
            None,
            [Stay(start, end, Place(azimuth, distance_m, elevation_deg), *to) for start, end, azimuth, *to in spans],
        )

    room = Shoebox(np.array([6.5, 5.5, 3.0]), t60_s, np.array([3.0, 2.5, 1.1]))
    return simulate(
        Recipe(
            "test",
            array,
            room,
            voice(target),
            [voice(other) for other in others],
            seconds=seconds,
            snr_db=snr_db,
            **details,
        )
    )


def config_for(heard, **settings):
    return rtsep.Config(**{"array": heard.array, "azimuth_deg": heard.azimuth_deg} | settings)


def separated(heard, **settings):
    return rtsep.separate(heard.mixture, heard.rate_hz, config_for(heard, **settings))


def apart(first, second):
    return np.abs((np.subtract(first, second) + 180) % 360 - 180)


def level_db(signal):
    return float(decibels(np.mean(np.square(signal, dtype=float))))


def intelligibility(output, heard, start_s=1):
    start = int(start_s * heard.rate_hz)
    return estoi(output[start:, 0], heard.early[start:, 0], heard.rate_hz)


def noise(*shape, seed=0, scale=0.1):
    return (scale * np.random.default_rng(seed).standard_normal(shape)).astype(np.float32)
