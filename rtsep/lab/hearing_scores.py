"""HASPI and MBSTOI, where pyclarity is installed."""

import importlib.util

import numpy as np

from rtsep.config import Config
from rtsep.hearing.audiograms import load_audiograms
from rtsep.hearing.prescriptions import NORMAL_SPEECH_DB
from rtsep.lab.acoustics import rms
from rtsep.processor import Audio

_FREQUENCIES_HZ = np.array([250, 500, 1000, 2000, 4000, 6000])


def hearing_scores(output: Audio, reference: Audio, rate_hz: int, config: Config) -> dict[str, float]:
    """Both are (samples, 2). The reference counts as 65 dB SPL. With no audiogram, hearing is normal."""
    if not importlib.util.find_spec("clarity"):
        return {}
    from clarity.evaluator.haspi import haspi_v2
    from clarity.evaluator.mbstoi import mbstoi
    from clarity.utils.audiogram import Audiogram

    audiograms = [None, None] if config.audiogram is None else load_audiograms(config.audiogram, config.listener)
    losses = [ear.at(_FREQUENCIES_HZ) if ear else 0 * _FREQUENCIES_HZ for ear in audiograms]
    heard, wanted = (signal.T.astype(float) / rms(reference) for signal in (output, reference))
    state = np.random.get_state()
    np.random.seed(0)  # HASPI draws its internal noise from the global generator
    try:
        ears = [
            haspi_v2(
                wanted[ear], rate_hz, heard[ear], rate_hz, Audiogram(losses[ear], _FREQUENCIES_HZ), NORMAL_SPEECH_DB
            )[0]
            for ear in range(2)
        ]
    finally:
        np.random.set_state(state)
    return {"haspi": float(max(ears)), "mbstoi": float(mbstoi(*wanted, *heard, rate_hz))}
