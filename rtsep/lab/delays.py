"""Delays between microphones: as measured from audio, and as an array's geometry predicts them."""

import numpy as np
import scipy.fft
from numpy.typing import NDArray

from rtsep.arrays import steering
from rtsep.arrays.geometry import MicArray
from rtsep.arrays.heads import Floats
from rtsep.lab.metrics import spectrogram
from rtsep.processor import Audio

Spectra = NDArray[np.complex64]  # (mics, frames, bins)

BAND_HZ = (300.0, 7000.0)
LOW_BAND_HZ = (90.0, 500.0)  # where neighbouring microphones hear nearly the same
LAG_S = 2e-6
RECENT_FRAMES, ONSET_POWER = 3, 8


def spectra_of(audio: Audio, rate_hz: int) -> tuple[Spectra, Floats]:
    """Up to the top of BAND_HZ."""
    frequency_hz = spectrogram(audio[:1, 0], rate_hz)[1].astype(float)
    kept = frequency_hz <= min(BAND_HZ[1], 0.45 * rate_hz)
    return np.array(
        [spectrogram(channel - channel.mean(), rate_hz)[0][:, kept] for channel in audio.T], np.complex64
    ), frequency_hz[kept]


def onset_phases(spectra: Spectra, frequency_hz: Floats) -> Spectra:
    """Phases alone, weighted towards cells where sound is starting and so is still direct."""
    power = (np.abs(spectra).astype(float) ** 2).mean(0)
    recent = np.mean(
        [np.vstack([power[:1]] * back + [power])[: len(power)] for back in range(1, RECENT_FRAMES + 1)], axis=0
    )
    weight = (power / (power + recent + 1e-30)) ** (ONSET_POWER / 2) * (frequency_hz >= BAND_HZ[0])
    return (spectra / (np.abs(spectra) + 1e-20) * weight).astype(np.complex64)


def correlations(phases: Spectra, frequency_hz: Floats, longest_s: float) -> NDArray[np.float32]:
    """GCC-PHAT (mics, mics, lags), 1 at best. [m, n] peaks at how much earlier m hears; the middle lag is zero."""
    by_bin = phases.transpose(2, 0, 1)
    cross = by_bin @ by_bin.conj().swapaxes(1, 2)
    cross /= np.abs(np.einsum("kmm->km", cross)).max(1).sum() + 1e-20
    reach = int(longest_s / LAG_S) + 1
    basis = steering.phasors(-LAG_S * np.arange(-reach, reach + 1), frequency_hz)
    return np.tensordot(cross, basis, (0, 1)).real


def look_up(correlation: NDArray[np.float32], leads_s: Floats) -> Floats:
    """The mean over pairs at the lags that `leads_s` (..., mics) implies. `correlation` may have leading axes."""
    first, second = np.triu_indices(leads_s.shape[-1], 1)
    lags = np.rint((leads_s[..., first] - leads_s[..., second]) / LAG_S).astype(int) + correlation.shape[-1] // 2
    return correlation[..., first, second, np.clip(lags, 0, correlation.shape[-1] - 1)].mean(-1)


def measured_leads(correlation: NDArray[np.float32]) -> Floats:
    """The lead of each microphone, about their mean, that suits all pairs best."""
    mics, _, count = correlation.shape
    peaks = correlation.argmax(2) - count // 2
    leads = np.median(peaks - peaks[0], axis=1).astype(int)
    for m in list(range(mics)) * 3:
        others, tried = np.delete(np.arange(mics), m), np.arange(count) - count // 2
        lags = np.clip(tried[:, None] - leads[others] + count // 2, 0, count - 1)
        leads[m] = tried[correlation[m, others, lags].sum(1).argmax()]
    return LAG_S * (leads - leads.mean())


def predicted_leads(array: MicArray, directions: Floats) -> Floats:
    """(directions, mics), about their mean. A head's are read from the peaks of its responses."""
    leads_s = steering.plane_wave_leads(array.positions, directions)
    if array.head:
        size = 1 << 12
        frequency_hz = np.arange(int(BAND_HZ[1] * LAG_S * size)) / (LAG_S * size)
        heard = steering.responses(array, directions, frequency_hz)
        cross = heard * heard[:, :1].conj() * (frequency_hz >= BAND_HZ[0])
        peaks = scipy.fft.irfft(cross / (np.abs(cross) + 1e-20), size).argmax(2)
        leads_s = -LAG_S * ((peaks + size // 2) % size - size // 2)
    return leads_s - leads_s.mean(1, keepdims=True)


def low_correlation(spectra: Spectra, frequency_hz: Floats) -> Floats:
    """(mics, mics) from -1 to 1, in LOW_BAND_HZ."""
    low = spectra[:, :, (frequency_hz >= LOW_BAND_HZ[0]) & (frequency_hz <= LOW_BAND_HZ[1])].astype(complex)
    low = (low / (np.sqrt(np.median((np.abs(low) ** 2).mean(1), axis=0)) + 1e-30)).reshape(len(low), -1)
    products = (low @ low.conj().T).real
    return products / (np.sqrt(np.outer(np.diag(products), np.diag(products))) + 1e-30)


def polarities(correlation: Floats) -> Floats:
    """1 or -1 for each microphone, passed along the strongest links from microphone 0. The majority is 1."""
    signs = np.r_[1.0, np.zeros(len(correlation) - 1)]
    while not signs.all():
        links = np.where(np.outer(signs != 0, signs == 0), np.abs(correlation), -1)
        known, new = np.unravel_index(links.argmax(), links.shape)
        signs[new] = signs[known] * (-1 if correlation[known, new] < -0.4 else 1)
    return signs if signs.sum() >= 0 else -signs
