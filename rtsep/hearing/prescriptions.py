"""Insertion gain in dB for each band and input level, from an audiogram."""

import numpy as np

from rtsep.arrays.heads import Floats
from rtsep.hearing.audiograms import Audiogram

CENTRES_HZ = np.array([125.0, 250, 500, 750, 1000, 1500, 2000, 3000, 4000, 6000, 8000])
NORMAL_SPEECH_DB = 65.0

_NAL_R_HZ = (250, 500, 750, 1000, 1500, 2000, 3000, 4000, 6000)
_NAL_R_DB = (-17, -8, -3, 1, 1, -1, -2, -2, -2)
_CAMFIT_DB = np.array([-11, -10, -8, -6, 0, -1, 1, -1, 0, 1, 1])
_THRESHOLD_DB_SPL = np.array([22.1, 11.4, 4.4, 2.4, 2.4, 2.4, -1.3, -5.8, -5.4, 4.3, 12.6])  # ISO 389-7, free field
# Byrne et al. (1994): third-octave levels of speech at 70 dB SPL, from 63 Hz to 16 kHz.
_SPEECH_DB_SPL = np.array([
    38.6, 43.5, 54.4, 57.7, 56.8, 60.2, 60.3, 59.0, 62.1, 62.1, 60.5, 56.8, 53.7,
    53.0, 52.0, 48.7, 48.1, 46.8, 45.6, 44.5, 44.3, 43.7, 43.4, 41.3, 40.7,
])  # fmt: skip
_CAMFIT_RANGE_DB, _LEAST_RANGE_DB, _LOUDEST_DB_SPL = 38.0, 13.0, 100.0


def speech_levels(overall_db: float = NORMAL_SPEECH_DB) -> Floats:
    """The level of average speech in each band."""
    edges = np.r_[1, np.sqrt(CENTRES_HZ[1:] * CENTRES_HZ[:-1]), 1e5]
    third_octave_edges = 1000 * 2 ** ((np.arange(_SPEECH_DB_SPL.size + 1) - 12.5) / 3)
    below = np.interp(edges, third_octave_edges, np.r_[0, np.cumsum(10 ** (_SPEECH_DB_SPL / 10))])
    return 10 * np.log10(np.diff(below)) + overall_db - 70


def speech_spectrum_db(frequency_hz: Floats) -> Floats:
    """Of average speech, for each hertz, with no particular reference."""
    centres_hz = 1000 * 2 ** ((np.arange(_SPEECH_DB_SPL.size) - 12) / 3)
    density_db = _SPEECH_DB_SPL - 10 * np.log10(centres_hz)
    return np.interp(np.log(frequency_hz + 1), np.log(centres_hz), density_db, left=-100, right=-100)


def nal_r(audiogram: Audiogram, levels_db: Floats) -> Floats:
    """Byrne and Dillon (1986), the same at every level. `levels_db` is (bands, levels) in dB SPL."""
    loss_db = audiogram.at(_NAL_R_HZ)
    three = audiogram.at([500, 1000, 2000]).sum()
    base = 0.05 * three if three <= 180 else 9 + 0.116 * (three - 180)
    gain_db = np.maximum(base + 0.31 * loss_db + _NAL_R_DB, 0)
    return np.interp(np.log(CENTRES_HZ), np.log(_NAL_R_HZ), gain_db)[:, None] + np.zeros_like(levels_db)


def camfit(audiogram: Audiogram, levels_db: Floats) -> Floats:
    """Moore et al. (1999): make the weakest speech just audible, and give normal speech the linear Cambridge gain."""
    loss_db, middle = audiogram.at(CENTRES_HZ)[:, None], speech_levels()[:, None]
    least = middle - _CAMFIT_RANGE_DB
    least_gain = loss_db + _THRESHOLD_DB_SPL[:, None] - least
    middle_gain = np.maximum(0.48 * loss_db + _CAMFIT_DB[:, None], 0)
    ratio = np.maximum(_CAMFIT_RANGE_DB / np.maximum(_LEAST_RANGE_DB, middle + middle_gain - least - least_gain), 1)
    gain_db = np.maximum(least_gain + np.maximum(levels_db - least, 0) * (1 / ratio - 1), 0)
    return np.minimum(gain_db, _LOUDEST_DB_SPL - levels_db)


PRESCRIPTIONS = {"nal-r": nal_r, "camfit": camfit}
