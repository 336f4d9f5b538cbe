"""A multiband compressor that reads its gains from a table, which may as well be flat for a linear prescription."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtsep.runtime.jit import Real1, Real2, Real4, Whole1, aligned, decay_per_step, kernel, rate_per_step, zeros
from rtsep.runtime.records import Record

LEVELS_DB = np.arange(-140.0, 21.0)  # of a band, in dB FS: the rows of the table
LOWEST_DB = float(LEVELS_DB[0])
AVERAGING_S, ATTACK_S, RELEASE_S = 0.015, 0.005, 0.06
TABLES = 8  # are used in turn, so that a new fitting is written where the audio thread is not reading
GLIDE_S = 0.04  # from one fitting to the next


class Bands(NamedTuple):
    power_scale: float  # from a sum over bins to a mean square of samples
    edges: Whole1  # (bands + 1,) first bin of each band


class InUse(Record):
    table: int


class Compressor(NamedTuple):
    averaging: float
    attack: float
    release: float
    glide: float
    linked: bool
    tables: Real4  # (TABLES, ears, bands, levels) gain in dB
    now: InUse
    power: Real2  # (ears, bands)
    level_db: Real2
    carried_db: Real2  # what is left of the last fitting's difference from this one
    gain_db: Real2  # the result


def make_bands(centres_hz: NDArray[np.floating], frequency_hz: NDArray[np.floating], power_scale: float) -> Bands:
    edges = np.searchsorted(frequency_hz, np.r_[0, np.sqrt(centres_hz[1:] * centres_hz[:-1]), np.inf])
    return Bands(power_scale=power_scale, edges=aligned(edges, np.int64))


def make_compressor(ears: int, bands: int, linked: bool, step_s: float) -> Compressor:
    return Compressor(
        averaging=rate_per_step(step_s, AVERAGING_S),
        attack=rate_per_step(step_s, ATTACK_S),
        release=rate_per_step(step_s, RELEASE_S),
        glide=decay_per_step(step_s, GLIDE_S),
        linked=linked,
        tables=zeros(TABLES, ears, bands, LEVELS_DB.size),
        now=InUse(table=-1),
        power=zeros(ears, bands),
        level_db=aligned(np.full((ears, bands), -40)),
        carried_db=zeros(ears, bands),
        gain_db=zeros(ears, bands),
    )


@kernel
def measure_bands(bands: Bands, spectrum: Real2, power: Real1) -> None:
    for band in range(power.size):
        summed = np.float32(0)
        for k in range(bands.edges[band], bands.edges[band + 1]):
            summed += spectrum[0, k] ** 2 + spectrum[1, k] ** 2
        power[band] = summed * bands.power_scale if summed < 1e30 else 0.0


@kernel
def compress(state: Compressor, power: Real2, table: int, glides: bool) -> None:
    """Renew `gain_db` from `power` (ears, bands). Linked ears both follow the louder, which keeps level cues."""
    _, ears, bands, levels = state.tables.shape
    for ear in range(ears):
        for band in range(bands):
            state.power[ear, band] += state.averaging * (power[ear, band] - state.power[ear, band])
            excess_db = 10 * math.log10(state.power[ear, band] + 1e-15) - state.level_db[ear, band]
            state.level_db[ear, band] += (state.attack if excess_db > 0 else state.release) * excess_db
    for ear in range(ears):
        for band in range(bands):
            louder_db = max(state.level_db[0, band], state.level_db[-1, band])
            place = min(
                max((louder_db if state.linked else state.level_db[ear, band]) - LOWEST_DB, 0.0), levels - 1.001
            )
            below, above = state.tables[table, ear, band, int(place)], state.tables[table, ear, band, int(place) + 1]
            gain_db, carried_db = below + place % 1 * (above - below), state.carried_db[ear, band]
            if glides and table != state.now.table:
                carried_db = state.gain_db[ear, band] - gain_db
            state.carried_db[ear, band] = state.glide * carried_db if abs(carried_db) > 0.01 else 0.0
            state.gain_db[ear, band] = gain_db + state.carried_db[ear, band]
    state.now.table = table
