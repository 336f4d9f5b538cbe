"""Whispers, song, screams, crying and laughter, made by giving the envelope of speech a new excitation and rhythm."""

from typing import NamedTuple

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rtsep.lab.acoustics import rms
from rtsep.training.shaping import RATE_HZ, Rng, Sound, by_chance, high_pass, one_of, tone, wander

SIZE, HOP = 512, 128
ENVELOPE_SAMPLES = 28  # of the cepstrum: more would keep the old voice's harmonics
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
    return (np.arange(int(seconds * RATE_HZ)) / RATE_HZ).astype(np.float32)


def _swell(time_s: Sound, rise_s: float, fall_s: float) -> Sound:
    return np.minimum(time_s / rise_s, 1) * np.minimum((time_s[-1] - time_s) / fall_s, 1)


def _sung(rng: Rng) -> Utterance:
    time_s, notes = _times(rng.uniform(0.5, 2.5)), rng.uniform(6.8, 9.2) + np.cumsum(rng.integers(-3, 4, 4)) / 12
    steps = np.sort(rng.uniform(0, 2.5, 3))
    glide = np.interp(time_s, np.stack([steps, steps + 0.08], 1).ravel(), np.repeat(notes, 2)[1:-1])
    vibrato = rng.uniform(0, 0.06) * np.minimum(time_s / 0.5, 1) * np.sin(rng.uniform(30, 42) * time_s)
    octaves = glide + vibrato - 0.15 * np.exp(-time_s / 0.06) + 0.012 * wander(rng, time_s.size, 12)
    voicing = _swell(time_s, 0.06, 0.12) * np.exp(0.15 * wander(rng, time_s.size, 4))
    return Utterance(2**octaves, voicing, voicing * rng.uniform(0.01, 0.12))


def _screamed(rng: Rng) -> Utterance:
    time_s = _times(rng.uniform(0.4, 1.8))
    arch = rng.uniform(0.1, 0.6) * (np.sin(np.pi * (time_s / time_s[-1]) ** 0.6) - 1)
    octaves = rng.uniform(8.3, 10.6) + arch + rng.uniform(0.005, 0.05) * wander(rng, time_s.size, 60)
    roughness = np.exp(rng.uniform(0, 0.6) * wander(rng, time_s.size, rng.uniform(60, 200)))
    voicing = _swell(time_s, 0.04, 0.15) * roughness
    return Utterance(2**octaves, voicing, voicing * rng.uniform(0.05, 0.6))


def _cried(rng: Rng) -> Utterance:
    time_s = _times(rng.uniform(0.3, 1.6))
    arch = rng.uniform(0.1, 0.5) * (np.sin(np.pi * (time_s / time_s[-1]) ** rng.uniform(0.4, 1)) - 1)
    octaves = rng.uniform(8.5, 9.4) + arch + rng.uniform(0.01, 0.06) * wander(rng, time_s.size, rng.uniform(8, 40))
    voicing = _swell(time_s, 0.04, 0.08) * np.exp(rng.uniform(0.1, 0.5) * wander(rng, time_s.size, rng.uniform(5, 80)))
    return Utterance(2**octaves, voicing, voicing * rng.uniform(0.02, 0.4), formant_scale=rng.uniform(1.4, 2.4))


def _laughed(rng: Rng) -> Utterance:
    time_s = _times(rng.uniform(0.6, 1.8))
    phase = (rng.uniform(3.8, 6.5) * time_s + 0.1 * wander(rng, time_s.size, 3)) % 1
    pulse, dying = np.sin(np.pi * np.clip(phase / rng.uniform(0.35, 0.7), 0, 1)), np.exp(-time_s * rng.uniform(0, 1.2))
    octaves = rng.uniform(7.3, 9.2) - 0.25 * time_s + 0.2 * pulse - 0.2 * phase + 0.02 * wander(rng, time_s.size, 80)
    swell = dying * _swell(time_s, 0.02, 0.05)
    return Utterance(2**octaves, pulse * swell * rng.uniform(0.2, 1), (0.3 + pulse) * swell * rng.uniform(0.1, 0.4))


def revoice(rng: Rng, speech: Sound) -> Sound:
    """The whole of `speech` whispered, or with sung, screamed, cried or laughed vowels of its own among its words."""
    envelopes = _envelopes(speech)
    utter = by_chance(rng, {None: 0.22, _sung: 0.2, _screamed: 0.18, _cried: 0.2, _laughed: 0.2})
    if utter is None:
        whisper = _filtered(rng.standard_normal(speech.size, np.float32), envelopes)
        return high_pass(whisper, rng.uniform(300, 700))
    vowels, out, start = np.argsort(envelopes[:-8, 12:100].sum(1))[-len(envelopes) // 6 :], speech.copy(), 0
    while start < speech.size - RATE_HZ // 2:
        curves, vowel = utter(rng), one_of(rng, list(vowels))
        harmonics = tone(rng, np.ones(80, np.float32), curves.pitch_hz)
        noise = rng.standard_normal(harmonics.size, np.float32)
        excitation = (curves.voicing * harmonics / rms(harmonics) + curves.breath * noise).astype(np.float32)
        first, last = envelopes[[vowel, vowel + 4]][
            :, (np.arange(envelopes.shape[1]) / curves.formant_scale).astype(int)
        ]
        sound = _filtered(excitation, np.linspace(first, last, 1 + (excitation.size + SIZE) // HOP))
        place = out[start : start + sound.size + RATE_HZ // 10]
        place[:] = 0
        place[: sound.size] = sound[: place.size] * np.float32(rms(speech) / rms(sound) * rng.uniform(0.8, 2.5))
        start += place.size + int(rng.exponential(0.8) * RATE_HZ)
    return out
