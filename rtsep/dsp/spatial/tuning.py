"""Where rtsep's spatial mask departs from Madhu's equations. docs/papers.md has each one's measured effect."""

import math
from typing import NamedTuple

from rtsep.dsp.windows import BINS


class Tuning(NamedTuple):
    weigh_bins: bool  # by onset, loudness, resolution and aliasing; otherwise each unaliased bin counts the same
    alias_pull: float  # how strongly known talkers settle a tie between directions; more would hide a newcomer
    search_heights: bool  # follow each talker's elevation
    searched_bins: int  # in every frame. Each higher block has its turn in every second one, at half the cost
    slow_s: float  # memory of the mixture's means and spreads: longer is steadier, but lags behind a walker
    fast_s: float  # and of its priors: about a syllable's rise
    least_floor: float  # share of the uniform component, which absorbs noise and reverberation; 0 leaves it out
    most_spread_deg: float  # a wider component would be a second floor
    spread_factor: float  # the mixture is fitted to the cleanest bins, so the mask widens it to suit the others
    error_share: float  # of a bin's own bearing error, which widens it further
    floor_factor: float  # likewise raises the floor: more removes more noise, and more of the talker
    blind_deg: float  # a bin with this much bearing error is twice as likely to be noise
    decay_odds: float  # nepers by which the floor rises from an onset to a dying sound, which is mostly reverberation
    prior_power: float  # below 1, it tempers the priors, which rest on few bins


TUNED = Tuning(
    weigh_bins=True,
    alias_pull=0.04,
    search_heights=True,
    searched_bins=64,
    slow_s=0.6,
    fast_s=0.07,
    least_floor=0.05,
    most_spread_deg=22.0,
    spread_factor=2.0,
    error_share=0.3,
    floor_factor=3.3,
    blind_deg=45.0,
    decay_odds=3.5,
    prior_power=0.75,
)
PUBLISHED = Tuning(
    weigh_bins=False,
    alias_pull=0.0,
    search_heights=False,
    searched_bins=BINS,
    slow_s=1e-6,  # each frame stands alone
    fast_s=1e-6,
    least_floor=0.0,
    most_spread_deg=180.0,
    spread_factor=1.0,
    error_share=0.0,
    floor_factor=1.0,
    blind_deg=math.inf,
    decay_odds=0.0,
    prior_power=1.0,
)
