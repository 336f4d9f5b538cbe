"""A multiband compressor that reads its gains from a table, which may as well be flat for a linear prescription."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtsep.runtime.jit import Real1, Real2, Real3, Whole1, aligned, kernel, rate_per_step, zeros
from rtsep.runtime.lanes import LANES, exp, span

LEVELS_DB = np.arange(-140.0, 21.0)  # of a band, in dB FS: the rows of the table
LOWEST_DB = float(LEVELS_DB[0])
AVERAGING_S, ATTACK_S, RELEASE_S = 0.015, 0.005, 0.06


class Compressor(NamedTuple):
    averaging: float
    attack: float
    release: float
    linked: bool
    power_scale: float  # from a sum over bins to a mean square of samples
    edges: Whole1  # (bands + 1,) first bin of each band
    lower: Whole1  # (bins,) the band whose centre lies below each bin
    share: Real1  # (bins,) of the way to the next centre, in octaves
    table: Real3  # (ears, bands, levels) gain in dB
    power: Real2  # (ears, bands)
    level_db: Real2
    gain_db: Real1  # (bands,) scratch
    gains: Real2  # (ears, bins) the result


def make_compressor(
    table: NDArray[np.floating],
    centres_hz: NDArray[np.floating],
    frequency_hz: NDArray[np.floating],
    linked: bool,
    power_scale: float,
    step_s: float,
) -> Compressor:
    ears, bands, _ = table.shape
    edges = np.searchsorted(frequency_hz, np.r_[0, np.sqrt(centres_hz[1:] * centres_hz[:-1]), np.inf])
    place = np.interp(np.log(frequency_hz), np.log(centres_hz), np.arange(bands))
    lower = np.minimum(place.astype(int), bands - 2)
    return Compressor(
        averaging=rate_per_step(step_s, AVERAGING_S),
        attack=rate_per_step(step_s, ATTACK_S),
        release=rate_per_step(step_s, RELEASE_S),
        linked=linked,
        power_scale=power_scale,
        edges=aligned(edges, np.int64),
        lower=aligned(lower, np.int64),
        share=aligned(place - lower),
        table=aligned(table),
        power=zeros(ears, bands),
        level_db=aligned(np.full((ears, bands), -40)),
        gain_db=zeros(bands),
        gains=aligned(np.ones((ears, frequency_hz.size))),
    )


@kernel
def compress(state: Compressor, spectra: Real3) -> None:
    """Renew `gains` from the first ears of `spectra`. Linked ears both follow the louder, which keeps level cues."""
    ears, bands, levels = state.table.shape
    for ear in range(ears):
        for band in range(bands):
            power = np.float32(0)
            for k in range(state.edges[band], state.edges[band + 1]):
                power += spectra[ear, 0, k] ** 2 + spectra[ear, 1, k] ** 2
            heard = power * state.power_scale if power < 1e30 else 0.0
            state.power[ear, band] += state.averaging * (heard - state.power[ear, band])
            excess_db = 10 * math.log10(state.power[ear, band] + 1e-15) - state.level_db[ear, band]
            state.level_db[ear, band] += (state.attack if excess_db > 0 else state.release) * excess_db
    for ear in range(ears):
        for band in range(bands):
            level_db = (
                max(state.level_db[0, band], state.level_db[-1, band]) if state.linked else state.level_db[ear, band]
            )
            place = min(max(level_db - LOWEST_DB, 0.0), levels - 1.001)
            below, above = state.table[ear, band, int(place)], state.table[ear, band, int(place) + 1]
            state.gain_db[band] = below + place % 1 * (above - below)
        gains = state.gains[ear]
        for k in range(gains.size):
            below, above = state.gain_db[state.lower[k]], state.gain_db[state.lower[k] + 1]
            gains[k] = below + state.share[k] * (above - below)
        for start in range(0, gains.size, LANES):
            gains[span(start)] = exp(gains[span(start)] * (math.log(10) / 20))
