"""From an audiogram or a clinic's table, and a calibration, to the gains that are applied."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from rtsep.arrays.heads import Floats
from rtsep.errors import InputError
from rtsep.hearing.audiograms import audiogram_columns, load_audiograms
from rtsep.hearing.ear_tables import LEVEL, SIDES, curve, read_columns, value_at
from rtsep.hearing.prescriptions import CENTRES_HZ, NORMAL_SPEECH_DB, PRESCRIPTIONS, speech_levels
from rtsep.parsing import values

if TYPE_CHECKING:
    from rtsep.config import Config

JUDGED_UP_TO_HZ = 4000  # above this, where speech is weak and audiograms are often extrapolated, the cap simply applies
SPEECH_DB_SPL = {"soft": 50.0, "normal": NORMAL_SPEECH_DB, "loud": 80.0}
ASSUMED_FULL_SCALE_DB = 100.0  # Clarity's convention; it only places the compressor's knee, and is never shown
NO_LOSS_DB_HL = 15.0  # an ear with no threshold above this hears normally

Rule = Callable[[Floats], Floats]  # from band levels (bands, levels) in dB SPL to gains


def is_calibrated(config: Config) -> bool:
    if (config.input_full_scale_db_spl is None) != (config.output_full_scale_db_spl is None):
        raise InputError("Give both input_full_scale_db_spl and output_full_scale_db_spl, or neither.")
    return config.input_full_scale_db_spl is not None


def full_scale_db(config: Config) -> float:
    return config.input_full_scale_db_spl or ASSUMED_FULL_SCALE_DB


def written_out(config: Config) -> dict[str, Any]:
    """The fitting's settings with what their files hold, and of a file of listeners, only the one in use."""
    settings = {"audiogram": config.audiogram, "listener": None, "gains": config.gains}
    if values.names_file(config.audiogram):
        load_audiograms(config.audiogram, config.listener)  # so that a mistake names the file
        settings["audiogram"] = audiogram_columns(config.audiogram, config.listener)
    if config.gains is not None:
        settings["gains"] = read_columns(config.gains, "gains", with_levels=True)
    return settings


def _interpolated(overall_db: Floats, gains_db: Floats, levels_db: Floats) -> Floats:
    """`gains_db` (levels, bands) are for speech at each of `overall_db`. Beyond those, the gain is held."""
    knees_db = np.transpose([speech_levels(each) for each in overall_db])
    return np.array([np.interp(*band) for band in zip(levels_db, knees_db, gains_db.T, strict=True)])


def _table_rules(source: object) -> list[Rule | None]:
    columns, rules = read_columns(source, "gains", with_levels=True), list[Rule | None]()
    cells = columns.get(LEVEL) or [NORMAL_SPEECH_DB] * len(columns["frequency"])
    row_db = np.array([values.number(f"gains, {LEVEL}", cell, 20, 120) for cell in cells])
    for side in SIDES:
        by_level = {}
        for level_db in np.unique(row_db):
            frequencies, gains = (np.array(columns[key], object)[row_db == level_db] for key in ("frequency", side))
            if (points := curve(f"gains, {side} at {level_db:g} dB SPL", frequencies, gains, (-60, 90))) is not None:
                by_level[level_db] = value_at(points, CENTRES_HZ)
        rule = functools.partial(_interpolated, np.array(list(by_level)), np.array(list(by_level.values())))
        rules.append(rule if by_level else None)
    return rules


def _rules(config: Config) -> list[Rule | None]:
    """Left and right, with None for an ear that is not fitted."""
    if config.gains is not None:
        return _table_rules(config.gains)
    if config.audiogram is None:
        return [None, None]
    prescribe = PRESCRIPTIONS[config.prescription]
    return [
        ear and (functools.partial(prescribe, ear) if ear.loss_db.max() > NO_LOSS_DB_HL else np.zeros_like)
        for ear in load_audiograms(config.audiogram, config.listener)
    ]


def insertion_gains(config: Config, levels_db: Floats) -> Floats:
    """Capped gains (left and right, bands, levels), for band levels (bands, levels) in dB SPL."""
    rules = [rule or np.zeros_like for rule in _rules(config)]
    needed_db = max(rule(speech_levels()[:, None])[CENTRES_HZ <= JUDGED_UP_TO_HZ].max() for rule in rules)
    if needed_db > config.max_gain_db:
        raise InputError(
            f"This fitting asks for {needed_db:.0f} dB of gain, which can harm hearing, and max_gain_db is "
            f"{config.max_gain_db:g}. Once you have checked the output level, "
            f"allow it with --max-gain-db {np.ceil(needed_db):.0f}."
        )
    return np.minimum([rule(levels_db) for rule in rules], config.max_gain_db)


def calibration_db(config: Config) -> float:
    """The gain from input to output samples at which sound leaves as loud as it came."""
    return full_scale_db(config) - (config.output_full_scale_db_spl or 0) if is_calibrated(config) else 0.0


def digital_gains(config: Config, levels_db_fs: Floats) -> Floats:
    """Gains (outputs, bands, levels) from input to output samples, for band levels (levels,) in dB FS."""
    gains_db = insertion_gains(config, np.tile(levels_db_fs + full_scale_db(config), (CENTRES_HZ.size, 1)))
    if not config.binaural:
        fitted = [ear for ear, rule in enumerate(_rules(config)) if rule] or [0]
        if not np.array_equal(gains_db[fitted[0]], gains_db[fitted[-1]]):
            raise InputError("The two ears need different gains, but the output is one channel. Add --binaural.")
        gains_db = gains_db[fitted[:1]]
    return gains_db + calibration_db(config)


def gain_table(config: Config) -> dict[str, Floats]:
    """Gains by band for each ear and, if they depend on it, for soft, normal and loud speech."""
    gains_db = insertion_gains(config, np.transpose([speech_levels(level_db) for level_db in SPEECH_DB_SPL.values()]))
    if not np.ptp(gains_db, axis=2).any():
        return dict(zip(SIDES, gains_db[..., 0], strict=True))
    table = {}
    for side, ear_db in zip(SIDES, gains_db, strict=True):
        for (name, level_db), row in zip(SPEECH_DB_SPL.items(), ear_db.T, strict=True):
            level = f"{level_db:g} dB SPL" if is_calibrated(config) else f"{level_db - ASSUMED_FULL_SCALE_DB:g} dB FS"
            table[f"{side}, {name} ({level})"] = row
    return table
