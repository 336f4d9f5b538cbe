"""From an audiogram and a calibration to the gains that are applied."""

from typing import TYPE_CHECKING

import numpy as np

from rtsep.arrays.heads import Floats
from rtsep.errors import InputError
from rtsep.hearing.audiograms import load_audiograms
from rtsep.hearing.prescriptions import CENTRES_HZ, NORMAL_SPEECH_DB, PRESCRIPTIONS, speech_levels

if TYPE_CHECKING:
    from rtsep.config import Config

JUDGED_UP_TO_HZ = 4000  # above this, where speech is weak and audiograms are often extrapolated, the cap simply applies
SPEECH_DB_SPL = {"soft": 50.0, "normal": NORMAL_SPEECH_DB, "loud": 80.0}
ASSUMED_FULL_SCALE_DB = 100.0  # Clarity's convention; it only places the compressor's knee, and is never shown


def is_calibrated(config: "Config") -> bool:
    if (config.input_full_scale_db_spl is None) != (config.output_full_scale_db_spl is None):
        raise InputError("Give both input_full_scale_db_spl and output_full_scale_db_spl, or neither.")
    return config.input_full_scale_db_spl is not None


def full_scale_db(config: "Config") -> float:
    return config.input_full_scale_db_spl or ASSUMED_FULL_SCALE_DB


def insertion_gains(config: "Config", levels_db: Floats) -> Floats:
    """Capped gains (left and right, bands, levels), for band levels (bands, levels) in dB SPL."""
    ears, prescribe = load_audiograms(config.audiogram, config.listener), PRESCRIPTIONS[config.prescription]
    needed_db = max(prescribe(ear, speech_levels()[:, None])[CENTRES_HZ <= JUDGED_UP_TO_HZ].max() for ear in ears)
    if needed_db > config.max_gain_db:
        raise InputError(
            f"This prescription asks for {needed_db:.0f} dB of gain, which can harm hearing, and max_gain_db is "
            f"{config.max_gain_db:g}. Once you have checked the output level, "
            f"allow it with --max-gain-db {np.ceil(needed_db):.0f}."
        )
    return np.minimum([prescribe(ear, levels_db) for ear in ears], config.max_gain_db)


def digital_gains(config: "Config", levels_db_fs: Floats) -> Floats:
    """Gains (outputs, bands, levels) from input to output samples, for band levels (levels,) in dB FS."""
    gains_db = insertion_gains(config, np.tile(levels_db_fs + full_scale_db(config), (CENTRES_HZ.size, 1)))
    if not config.binaural and not np.array_equal(*gains_db):
        raise InputError("The two ears need different gains, but the output is one channel. Add --binaural.")
    offset_db = full_scale_db(config) - (config.output_full_scale_db_spl or 0) if is_calibrated(config) else 0
    return gains_db[: 1 + config.binaural] + offset_db


def gain_table(config: "Config") -> dict[str, Floats]:
    """Gains by band for each ear and, if they depend on it, for soft, normal and loud speech."""
    table = {}
    for ear, side in enumerate(("left", "right")):
        for name, level_db in SPEECH_DB_SPL.items() if config.prescription != "nal-r" else [("", NORMAL_SPEECH_DB)]:
            level = f"{level_db:g} dB SPL" if is_calibrated(config) else f"{level_db - ASSUMED_FULL_SCALE_DB:g} dB FS"
            table[f"{side}, {name} ({level})" if name else side] = insertion_gains(
                config, speech_levels(level_db)[:, None]
            )[ear, :, 0]
    return table
