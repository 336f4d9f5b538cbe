"""A pair of hearing aids, and sounds to play to them."""

import numpy as np
from scenes import RATE

import rtsep

CALIBRATED = {"input_full_scale_db_spl": 120, "output_full_scale_db_spl": 130}


def aid(rate_hz=RATE, stages=(), parts=1, **settings):
    return rtsep.Processor(
        rtsep.Config(**{"array": "bte-2x2", "azimuth_deg": 0, "binaural": True, "latency_ms": 5} | settings),
        rate_hz,
        stages=stages,
        parts=parts,
    )


def tone(hz, level_db_fs, seconds=1.0, rate_hz=RATE):
    return np.outer(
        np.sin(2 * np.pi * hz * np.arange(int(seconds * rate_hz)) / rate_hz),
        [np.sqrt(2) * 10 ** (level_db_fs / 20)] * 4,
    )
