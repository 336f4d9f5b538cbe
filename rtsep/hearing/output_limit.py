"""The greatest level at each ear, from dB SPL to what the limiters need."""

from typing import TYPE_CHECKING

import numpy as np

from rtsep.arrays.heads import Floats
from rtsep.errors import InputError
from rtsep.hearing.ear_tables import SIDES, curve, read_columns, value_at
from rtsep.hearing.fitting import is_calibrated
from rtsep.hearing.prescriptions import CENTRES_HZ
from rtsep.parsing import values

if TYPE_CHECKING:
    from rtsep.config import Config

NAME, DEFAULT_DB_SPL, LIMITS_DB_SPL = "max_output_db_spl", 110.0, (50, 135)
SINE_PEAK_DB = 3.0  # over its RMS


def _greatest_db_spl(given: object) -> Floats:
    """(left and right, bands)."""
    if isinstance(given, dict) or values.names_file(given):
        columns = read_columns(given, NAME)
        ears = [curve(f"{NAME}, {side}", columns["frequency"], columns[side], LIMITS_DB_SPL) for side in SIDES]
        return np.array(
            [np.full(CENTRES_HZ.size, DEFAULT_DB_SPL) if ear is None else value_at(ear, CENTRES_HZ) for ear in ears]
        )
    levels_db = [
        values.number(NAME, each, *LIMITS_DB_SPL)
        for each in values.several(given.split(",") if isinstance(given, str) else given)
    ]
    if len(levels_db) not in (1, 2):
        raise InputError(f"{NAME} must be one level, left,right such as 100,105, or a CSV file.")
    return np.outer([levels_db[0], levels_db[-1]], np.ones(CENTRES_HZ.size))


def greatest_db_fs(config: Config) -> Floats:
    """(outputs, bands). A single output may go to either ear."""
    if not is_calibrated(config):
        if config.max_output_db_spl is not None:
            raise InputError(f"{NAME} needs input_full_scale_db_spl and output_full_scale_db_spl. See ceiling_db.")
        return np.full((1 + config.binaural, CENTRES_HZ.size), np.inf)
    given = DEFAULT_DB_SPL if config.max_output_db_spl is None else config.max_output_db_spl
    levels_db = _greatest_db_spl(given) - (config.output_full_scale_db_spl or 0)
    return levels_db if config.binaural else levels_db.min(0, keepdims=True)


def ceilings(config: Config) -> Floats:
    """The largest sample of the left and the right output: the peak of a tone at that ear's greatest level."""
    return 10 ** (np.minimum(greatest_db_fs(config).max(1) + SINE_PEAK_DB, config.ceiling_db)[[0, -1]] / 20)
