"""What an earpiece lets past: the room's sound comes in through its vent, and the aid's bass goes out."""

import numpy as np

from rtsep.processor import Audio

CORNER_HZ = {"closed": 0.0, "vented": 450.0, "open": 1400.0}  # of the vent, as a second-order resonator
DAMPING = 1.2


def at_the_eardrum(aided: Audio, direct: Audio, dome: str, delay_samples: int, rate_hz: int) -> Audio:
    """Both are (samples, ears), and so is the result, which stays aligned with `aided`: the leak comes earlier."""
    if not CORNER_HZ[dome]:
        return aided
    frequency_hz = np.fft.rfftfreq(len(aided), 1 / rate_hz)[:, None]
    s = 1j * frequency_hz / CORNER_HZ[dome]
    leak = (1 + DAMPING * s) / (1 + DAMPING * s + s**2)
    earlier = np.exp(2j * np.pi * frequency_hz * delay_samples / rate_hz)
    spectra = np.fft.rfft(aided, axis=0) * (1 - leak) + np.fft.rfft(direct, axis=0) * leak * earlier
    return np.fft.irfft(spectra, len(aided), axis=0).astype(np.float32)
