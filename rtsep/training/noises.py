"""Noises made from nothing."""

import numpy as np
import scipy.signal

from rtsep.lab.acoustics import rms
from rtsep.training.shaping import RATE_HZ, Rng, Sound, colour, tone, wander


def hiss(rng: Rng, samples: int) -> Sound:
    noise = colour(
        rng, rng.standard_normal(samples, np.float32), rng.uniform(1, 9), rng.uniform(-7, 1), int(rng.integers(4, 30))
    )
    return noise * np.exp(rng.choice([0, 0.3, 0.8]) * wander(rng, samples, 2 ** rng.uniform(-1, 5)))


def _timbre(rng: Rng, harmonics: int) -> Sound:
    order = np.arange(1, harmonics + 1)
    return (order ** -rng.uniform(0.3, 2) * np.exp(rng.normal(0, 0.7, harmonics))).astype(np.float32)


def music(rng: Rng, samples: int) -> Sound:
    """Voices of bowed, blown or plucked notes, with vibrato, some of them in unison."""
    sound, beat_s, key = np.zeros(samples, np.float32), rng.uniform(0.1, 0.7), rng.uniform(0, 12)
    for _ in range(rng.integers(2, 6)):  # one alone would be too like a singer
        timbre, note = _timbre(rng, 60), int(rng.integers(-16, 10))
        attack_s, decay_s = (0.005, rng.uniform(0.1, 1)) if rng.random() < 0.4 else (rng.uniform(0.02, 0.2), 10.0)
        vibrato, players, start = rng.choice([0, 0.004, 0.012]), rng.choice([1, 1, 3]), 0
        while start < samples - 2:
            length = int(beat_s * rng.choice([1, 1, 2, 4]) * RATE_HZ)
            time_s = np.arange(min(length + 2400, samples - start), dtype=np.float32) / RATE_HZ
            note = int(np.clip(note + rng.integers(-3, 4), -20, 14))
            pitch_hz = 300 * 2 ** ((key + round(note * 12 / 7)) / 12)
            shape = (
                np.minimum(time_s / attack_s, 1)
                * np.exp(-time_s / decay_s)
                * np.minimum((time_s[-1] - time_s) / 0.15, 1)
            )
            for _ in range(players if rng.random() < 0.9 else 0):
                wobble = 1 + rng.normal(0, 0.003) + vibrato * np.sin(rng.uniform(28, 42) * time_s + rng.uniform(0, 7))
                sound[start : start + time_s.size] += shape * tone(rng, timbre, pitch_hz * wobble)
            start += length
    return sound + 1e-3 * rng.standard_normal(samples, np.float32)


def engine(rng: Rng, samples: int) -> Sound:
    pitch_hz = 2 ** (rng.uniform(3.5, 9.5) + rng.choice([0.003, 0.03, 0.2]) * wander(rng, samples, rng.uniform(0.3, 3)))
    hum = tone(rng, _timbre(rng, 200), pitch_hz)
    hum /= rms(hum)
    return hum + hiss(rng, samples) * (1 + rng.uniform(0, 1) * hum) * 10 ** rng.uniform(-1.5, 0.5)


def knocks(rng: Rng, samples: int) -> Sound:
    """Clatter, footsteps or hammering: a few ringing objects, struck at random or in rhythm."""
    sound = 1e-3 * rng.standard_normal(samples, np.float32)
    time_s = np.arange(RATE_HZ // 2, dtype=np.float32) / RATE_HZ
    for _ in range(rng.integers(1, 6)):
        knock = hiss(rng, time_s.size) * np.exp(-time_s / 10 ** rng.uniform(-2.7, -1))
        for _ in range(rng.integers(0, 8)):
            ring = np.sin(2 * np.pi * 2 ** rng.uniform(7.5, 12.9) * time_s) * np.exp(
                -time_s / 10 ** rng.uniform(-2, -0.8)
            )
            knock += rng.uniform(0, 1) * ring
        gap_s, steady = 10 ** rng.uniform(-1.5, 0.3), rng.random() < 0.4
        gaps = rng.normal(gap_s, gap_s / 30, 400) if steady else rng.exponential(gap_s, 400)
        for start in (
            (rng.uniform(0, 0.5) * samples + np.cumsum(gaps[: rng.integers(5, 400)]) * RATE_HZ) % samples
        ).astype(int):
            sound[start : start + knock.size] += knock[: samples - start] * np.float32(
                rng.lognormal(0, 0.2 if steady else 0.7)
            )
    return sound


def bursts(rng: Rng, sound: Sound) -> Sound:
    """Any sound, cut into events that start suddenly or swell, as doors, taps, zips and brushes make them."""
    envelope, length_s = np.full(sound.size, 10 ** rng.uniform(-3, -1), np.float32), 2 ** rng.uniform(-4.5, 1)
    rise, start = 2 ** rng.uniform(-7, -1), int(rng.uniform(0, 0.2) * sound.size)
    while start < sound.size:
        phase = np.linspace(0, 1, int(length_s * rng.lognormal(0, 0.4) * RATE_HZ), dtype=np.float32)
        shape = np.minimum(phase / rise, 1) * (1 - phase) ** np.float32(rng.uniform(0.1, 3))
        envelope[start : start + phase.size] += shape[: sound.size - start] * np.float32(rng.lognormal(0, 0.5))
        start += int(phase.size * (0.8 + rng.exponential(1)))
    return sound * envelope


def chirps(rng: Rng, samples: int) -> Sound:
    """Birds, squeaks, bubbles and beeps: nearly pure tones that glide, mostly above any voice's pitch."""
    sound = hiss(rng, samples) * np.float32(10 ** rng.uniform(-3, -1))
    for _ in range(rng.integers(1, 4)):
        glide = rng.choice([0, 0.1, 0.4]) * wander(rng, samples, 2 ** rng.uniform(1, 6))
        pitch_hz = 2 ** np.minimum(rng.uniform(10, 12.6) + glide, 12.9)
        sound += bursts(rng, tone(rng, _timbre(rng, int(rng.integers(1, 4))), pitch_hz))
    return sound


def rattle(rng: Rng, samples: int) -> Sound:
    """Creaks, ratchets, drills and crumpling: rapid clicks that ring in one object."""
    rate_hz = 2 ** (rng.uniform(3, 7) + rng.uniform(0, 0.6) * wander(rng, samples, rng.uniform(0.5, 6)))
    due = np.diff(np.floor(np.cumsum(rate_hz / RATE_HZ, dtype=float)), prepend=0)
    struck = due if rng.random() < 0.5 else rng.random(samples) < 4 * rate_hz / RATE_HZ
    clicks = struck * np.exp(rng.uniform(0.2, 1.2) * rng.standard_normal(samples, np.float32))
    time_s = np.arange(RATE_HZ // 8, dtype=np.float32) / RATE_HZ
    ring = colour(rng, rng.standard_normal(time_s.size, np.float32), 8, rng.uniform(-3, 3), int(rng.integers(10, 60)))
    sound = scipy.signal.oaconvolve(clicks.astype(np.float32), ring * np.exp(-time_s / 10 ** rng.uniform(-3, -1.5)))
    return bursts(rng, sound[:samples]) if rng.random() < 0.6 else sound[:samples]


def hum(rng: Rng, samples: int) -> Sound:
    """The mains with a few of its harmonics, or steady whines, over a faint hiss."""
    pitches_hz = rng.choice([50, 60, 100, 120]) * np.arange(1.0, rng.choice([2, 2, 5, 30]))
    pitches_hz = 2 ** rng.uniform(5, 12.95, rng.integers(1, 4)) if rng.random() < 0.5 else pitches_hz
    time_s, sound = np.arange(samples) / RATE_HZ, np.zeros(samples, np.float32)
    for pitch_hz, amplitude in zip(pitches_hz, _timbre(rng, pitches_hz.size), strict=True):
        sound += amplitude * np.sin((2 * np.pi * ((pitch_hz * time_s + rng.random()) % 1)).astype(np.float32))
    return sound / np.float32(rms(sound)) + hiss(rng, samples) * np.float32(10 ** rng.uniform(-3.5, -0.7))


def wind(rng: Rng, samples: int) -> Sound:
    """Gusts on one microphone: a rumble that no other shares."""
    rumble = colour(rng, rng.standard_normal(samples, np.float32), 2, rng.uniform(-12, -6))
    return rumble * np.exp(rng.uniform(0.3, 1.2) * wander(rng, samples, rng.uniform(0.5, 4)))
