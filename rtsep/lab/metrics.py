"""Measures of separation, on single channels. docs/lab.md gives each formula."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from rtsep.runtime.extras import require

Signal = NDArray[np.floating]

FRAME_S = 0.032
DISTORTION_RANGE_DB, PAUSE_DB = 50.0, 40.0
# ANSI S3.5-1997, table 3: the importance to average speech of each third-octave band from 160 Hz to 8 kHz.
BAND_IMPORTANCE = np.array([
    83, 95, 150, 289, 440, 578, 653, 711, 818, 844, 882, 898, 868, 844, 771, 527, 364, 185,
]) / 1e4  # fmt: skip
BAND_CENTRES_HZ = 1000 * 2 ** ((np.arange(BAND_IMPORTANCE.size) - 8) / 3)


def decibels(power: Signal | float) -> Signal:
    return 10 * np.log10(np.asarray(power, float) + 1e-30)


def spectrogram(signal: Signal, rate_hz: int) -> tuple[NDArray[np.complex128], Signal]:
    """Spectra (frames, bins) of half-overlapping Hann frames, and the bins' frequencies."""
    size = 2 * round(FRAME_S * rate_hz / 2)
    frames = sliding_window_view(np.pad(signal, (0, max(size - signal.size, 0))), size)[:: size // 2]
    return np.fft.rfft(frames * np.hanning(size + 1)[:-1]), np.fft.rfftfreq(size, 1 / rate_hz)


def sinr_db(target: Signal, rest: Signal) -> float:
    return float(decibels(np.square(target, dtype=float).sum()) - decibels(np.square(rest, dtype=float).sum()))


def weighted_sinr_db(target: Signal, rest: Signal, rate_hz: int) -> float:
    """Long-term SINR of each band in dB, unclipped, weighted by importance. Bands above Nyquist are dropped."""
    frequency_hz = np.fft.rfftfreq(target.size, 1 / rate_hz)
    bands = np.abs(np.log2(np.maximum(frequency_hz, 1) / BAND_CENTRES_HZ[:, None])) <= 1 / 6
    kept = bands.any(1)
    target_db, rest_db = (
        decibels(bands[kept] @ np.abs(np.fft.rfft(signal.astype(float))) ** 2) for signal in (target, rest)
    )
    return float(np.average(target_db - rest_db, weights=BAND_IMPORTANCE[kept]))


def spectral_distortion_db(output: Signal, reference: Signal, rate_hz: int) -> float:
    """The RMS over bins of the difference in dB, averaged over the frames in which `reference` speaks."""
    heard, wanted = (np.abs(spectrogram(signal, rate_hz)[0]) ** 2 for signal in (output, reference))
    speaking = decibels(wanted.sum(1)) > decibels(wanted.sum(1).max()) - PAUSE_DB
    floor = wanted.max() * 10 ** (-DISTORTION_RANGE_DB / 10)
    difference = decibels(np.maximum(heard[speaking], floor)) - decibels(np.maximum(wanted[speaking], floor))
    return float(np.sqrt((difference**2).mean(1)).mean())


def sdr_db(output: Signal, reference: Signal, rate_hz: int) -> float:
    """BSS-Eval's SDR: what a 32 ms filter on `reference` explains of `output`, over what it does not."""
    taps, size = round(FRAME_S * rate_hz), 1 << (output.size + round(FRAME_S * rate_hz)).bit_length()
    wanted, heard = (
        np.fft.rfft(signal.astype(float) / (np.linalg.norm(signal) + 1e-30), size) for signal in (reference, output)
    )
    auto, cross = (np.fft.irfft(wanted.conj() * spectrum)[:taps] for spectrum in (wanted, heard))
    lags = np.abs(np.arange(taps) - np.arange(taps)[:, None])
    explained = np.clip(cross @ np.linalg.solve(auto[lags] + 1e-12 * np.eye(taps), cross), 1e-10, 1 - 1e-10)
    return float(decibels(explained / (1 - explained)))


def estoi(output: Signal, reference: Signal, rate_hz: int) -> float:
    return float(require("pystoi", "lab").stoi(reference.astype(float), output.astype(float), rate_hz, extended=True))


def interaural_cues(ears: Signal, rate_hz: int) -> tuple[float, float]:
    """Of (samples, 2): the mean level difference in dB from 1.5 to 7 kHz, and the delay in microseconds below that."""
    (left, frequency_hz), (right, _) = (spectrogram(ear, rate_hz) for ear in ears.T)
    high, low = (frequency_hz > 1500) & (frequency_hz < 7000), (frequency_hz > 200) & (frequency_hz <= 1500)
    level_db = decibels((np.abs(left) ** 2).sum(0)) - decibels((np.abs(right) ** 2).sum(0))
    delays_us = np.arange(-1000, 1001)
    phase = np.angle((left * right.conj()).sum(0))[low]
    fit = np.cos(phase - 2e-6 * np.pi * np.outer(delays_us, frequency_hz[low])).sum(1)
    return float(level_db[high].mean()), float(delays_us[fit.argmax()])
