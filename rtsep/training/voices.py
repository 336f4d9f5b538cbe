"""Whispers, song, screams, crying and laughter, made by giving the envelope of speech a new excitation and rhythm."""

from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rtsep.lab.acoustics import rms
from rtsep.training.shaping import RATE_HZ, Rng, Sound, by_chance, colour, high_pass, tone, wander

SIZE, HOP = 512, 128
ENVELOPE_SAMPLES = 28  # of the cepstrum: more would keep the old voice's harmonics
WORDLESS_SHARE = 0.6  # else a network learns to keep a laugh only from someone who has just spoken
_WINDOW = np.hanning(SIZE + 1)[:-1].astype(np.float32)


class Utterance(NamedTuple):
    """Each is a curve over its samples."""

    pitch_hz: Sound
    voicing: Sound  # amplitude of the harmonics
    breath: Sound  # and of the noise
    formant_scale: float = 1.0  # larger for a smaller throat


def _spectra(sound: Sound) -> NDArray[np.complex64]:
    return scipy.fft.rfft(sliding_window_view(np.pad(sound, SIZE), SIZE)[::HOP] * _WINDOW)


def _envelopes(speech: Sound) -> Sound:
    magnitudes = np.abs(_spectra(speech)) + 1e-6
    peaks = sliding_window_view(np.pad(magnitudes, ((0, 0), (2, 2)), "edge"), 5, axis=1).max(2)
    cepstra = scipy.fft.irfft(np.log(peaks))
    cepstra[:, ENVELOPE_SAMPLES : 1 - ENVELOPE_SAMPLES] = 0
    return np.exp(scipy.fft.rfft(cepstra).real)


def _filtered(excitation: Sound, envelopes: NDArray[np.floating]) -> Sound:
    spectra = _spectra(excitation)
    frames = (scipy.fft.irfft(spectra * envelopes) * _WINDOW).reshape(len(spectra), -1, HOP)
    summed = np.sum([np.roll(frames[:, part], part, axis=0) for part in range(SIZE // HOP)], axis=0)
    return summed.ravel()[SIZE : SIZE + excitation.size].astype(np.float32)


def _times(seconds: float) -> Sound:
    return (np.arange(scipy.fft.next_fast_len(int(seconds * RATE_HZ), real=True)) / RATE_HZ).astype(np.float32)


def _swell(time_s: Sound, rise_s: float, fall_s: float) -> Sound:
    return np.minimum(time_s / rise_s, 1) * np.minimum((time_s[-1] - time_s) / fall_s, 1)


def _arch(time_s: Sound, skew: float) -> Sound:
    """From -1 up to 0 and back. A `skew` below 1 brings the top earlier."""
    return np.sin(np.pi * (time_s / time_s[-1]) ** skew) - 1


def _sung(rng: Rng) -> Utterance:
    time_s, notes = _times(rng.uniform(0.5, 3.5)), rng.uniform(6.8, 9.7) + np.cumsum(rng.integers(-3, 4, 4)) / 12
    steps = np.cumsum(rng.uniform(0.25, 1.6, 3))
    glides = np.stack([steps, steps + rng.uniform(0.05, 0.24, 3)], 1).ravel()
    melody = np.interp(time_s, glides, np.repeat(notes, 2)[1:-1]) - rng.uniform(0, 0.25) * np.exp(-time_s / 0.06)
    vibrato = np.sin(rng.uniform(28, 44) * time_s + 0.5 * wander(rng, time_s.size, 3))
    vibrato *= rng.uniform(0, 0.1) * (rng.random() < 0.65) * np.minimum(time_s / rng.uniform(0.01, 0.7), 1)
    jitter = 2 ** rng.uniform(-8.5, -6) * (wander(rng, time_s.size, 12) + 0.3 * wander(rng, time_s.size, 90))
    shimmer = 0.15 * wander(rng, time_s.size, 4) + rng.uniform(-3, 3) * vibrato
    voicing = _swell(time_s, rng.uniform(0.02, 0.2), 0.12) * np.exp(shimmer)
    return Utterance(2 ** (melody + vibrato + jitter), voicing, voicing * 2 ** rng.uniform(-8, -3))


def _screamed(rng: Rng) -> Utterance:
    time_s = _times(rng.uniform(0.4, 1.8))
    arch = rng.uniform(0.1, 0.8) * _arch(time_s, rng.uniform(0.4, 1.1))
    octaves = (
        rng.uniform(8, 10.7) + arch + 2 ** rng.uniform(-8, -3.5) * wander(rng, time_s.size, 2 ** rng.uniform(4.5, 8.5))
    )
    roughness = np.exp(rng.uniform(0, 0.6) * wander(rng, time_s.size, rng.uniform(60, 200)))
    voicing = _swell(time_s, 0.04, 0.15) * roughness
    return Utterance(2**octaves, voicing, voicing * 2 ** rng.uniform(-5.5, 0))


def _cried(rng: Rng) -> Utterance:
    time_s = _times(rng.uniform(0.3, 1.6))
    arch = rng.uniform(0.1, 0.5) * _arch(time_s, rng.uniform(0.4, 1))
    octaves = rng.uniform(8.5, 9.4) + arch + rng.uniform(0.01, 0.06) * wander(rng, time_s.size, rng.uniform(8, 40))
    voicing = _swell(time_s, 0.04, 0.08) * np.exp(rng.uniform(0.1, 0.5) * wander(rng, time_s.size, rng.uniform(5, 80)))
    return Utterance(2**octaves, voicing, voicing * rng.uniform(0.02, 0.4), formant_scale=rng.uniform(1.4, 2.4))


def _laughed(rng: Rng) -> Utterance:
    time_s = _times(rng.uniform(0.6, 2.6))
    phase = (rng.uniform(3.5, 7) * time_s + 0.1 * wander(rng, time_s.size, 3)) % 1
    pulse, dying = np.sin(np.pi * np.clip(phase / rng.uniform(0.35, 0.7), 0, 1)), np.exp(-time_s * rng.uniform(0, 1.2))
    octaves = rng.uniform(7, 9.3) - rng.uniform(0, 0.3) * time_s + rng.uniform(0, 0.25) * pulse
    octaves += rng.uniform(0.005, 0.05) * wander(rng, time_s.size, 80) - rng.uniform(0, 0.3) * phase
    swell = dying * _swell(time_s, 0.02, 0.05)
    return Utterance(
        2**octaves, pulse * swell * rng.uniform(0.2, 1), (rng.uniform(0, 0.6) + pulse) * swell * rng.uniform(0.04, 0.5)
    )


def _uttered(rng: Rng, curves: Utterance, vowels: Sound) -> Sound:
    """At unit power. It passes through a few of the envelopes `vowels`."""
    harmonics = tone(rng, rng.lognormal(0, rng.uniform(0, 0.7), 80).astype(np.float32), curves.pitch_hz)
    noise = rng.standard_normal(harmonics.size, np.float32)
    excitation = (curves.voicing * harmonics / rms(harmonics) + curves.breath * noise).astype(np.float32)
    bins = (np.arange(vowels.shape[1]) / (curves.formant_scale * rng.uniform(1, 1.3))).astype(int)
    passed = rng.choice(vowels, rng.integers(2, 5))[:, bins] ** rng.uniform(0.7, 1.3)
    passed /= np.linalg.norm(passed, axis=1, keepdims=True)
    place = np.linspace(0, len(passed) - 1, 1 + (excitation.size + SIZE) // HOP)
    envelopes = np.maximum(1 - np.abs(place[:, None] - np.arange(len(passed))), 0) @ passed
    sound = high_pass(_filtered(excitation, envelopes), rng.uniform(0.4, 0.9) * float(curves.pitch_hz.min()))
    return colour(rng, sound, rng.uniform(0, 7), rng.uniform(-5, 3), int(rng.integers(8, 20)))


def revoice(rng: Rng, speech: Sound) -> Sound:
    """The whole of `speech` whispered, or its vowels sung, screamed, cried or laughed: alone, or among its words."""
    envelopes = _envelopes(speech)
    utter = by_chance(rng, {None: 0.12, _sung: 0.28, _screamed: 0.22, _cried: 0.12, _laughed: 0.26})
    if utter is None:
        whisper = _filtered(rng.standard_normal(speech.size, np.float32), envelopes)
        return high_pass(whisper, rng.uniform(300, 700))
    vowels = envelopes[np.argsort(envelopes[:, 12:100].sum(1))[-len(envelopes) // 6 :]]
    out, start = speech * np.float32(1e-3 if rng.random() < WORDLESS_SHARE else 1), 0  # no stretch may be all zeros
    while start < speech.size - RATE_HZ // 2:
        sound = _uttered(rng, utter(rng), vowels)
        place = out[start : start + sound.size + RATE_HZ // 10]
        place[:] = 0
        place[: sound.size] = sound[: place.size] * np.float32(rms(speech) * rng.uniform(0.8, 2.5))
        start += place.size + int(rng.exponential(0.6) * RATE_HZ)
    return out
