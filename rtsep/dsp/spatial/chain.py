"""Madhu's stages in order, which tell every method where the talkers are."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtsep.dsp.controls import Controls
from rtsep.dsp.levels import Levels
from rtsep.dsp.method_frame import MethodFrame
from rtsep.dsp.spatial.doa import Localiser, follow_height, localise, make_localiser, steer
from rtsep.dsp.spatial.mixture import Mixture, fit, make_mixture
from rtsep.dsp.spatial.posterior import Posterior, find_posterior, make_posterior
from rtsep.dsp.spatial.sector import Sector, aim, make_sector
from rtsep.dsp.spatial.tracker import TRACKS, Tracker, make_tracker, track
from rtsep.dsp.spatial.tuning import Tuning
from rtsep.runtime.jit import kernel, outline
from rtsep.runtime.lanes import LANES, span


class Spatial(NamedTuple):
    start_deg: float  # the azimuth of bearing 0; NaN with one microphone
    localiser: Localiser
    mixture: Mixture
    tracker: Tracker
    sector: Sector
    posterior: Posterior


def make_spatial(
    vectors: NDArray[np.complex64], start_deg: float, span_deg: float, by_phase: bool, step_s: float, tuning: Tuning
) -> Spatial:
    mics, bins = vectors.shape[2:]
    localiser = make_localiser(vectors, span_deg, by_phase, step_s, tuning)
    return Spatial(
        start_deg=start_deg if mics > 1 else np.nan,
        localiser=localiser,
        mixture=make_mixture(span_deg, step_s, tuning),
        tracker=make_tracker(step_s),
        sector=make_sector(mics, bins, step_s),
        posterior=make_posterior(localiser, tuning),
    )


@outline
def find_talkers(spatial: Spatial, levels: Levels, step: int, controls: Controls) -> None:
    """Place the talkers, choose the wanted one, and find their steering vector and their share of each bin."""
    localiser, mixture, tracker, sector = spatial.localiser, spatial.mixture, spatial.tracker, spatial.sector
    if levels.in_use.sum() < 2:  # nobody can be placed, so nobody is reported
        tracker.number[:] = 0
        sector.now.jumped = sector.now.shifted = False
    else:
        localise(localiser, levels, mixture.prior, sector.now.beam_deg, controls.width_deg)
        fit(mixture, localiser.bearing, localiser.weight)
        track(tracker, mixture)
        aim(sector, tracker, mixture, controls)
        if len(localiser.table) > 1 and tracker.quiet_s[step % TRACKS] == 0:  # one track a frame
            follow_height(localiser, float(tracker.bearing_deg[step % TRACKS]))
        steer(localiser, sector.now.beam_deg, levels.in_use, sector.target)
        steer(localiser, sector.now.interferer_deg, levels.in_use, sector.interferer)
        find_posterior(
            spatial.posterior, localiser.bearing, levels.onset, mixture, sector.now.centre_deg, controls.width_deg
        )


@kernel
def describe_directions(spatial: Spatial, frame: MethodFrame, width_deg: float) -> None:
    """Give a method the bearings as azimuths."""
    start_deg, aimed = spatial.start_deg, spatial.sector.now
    frame.now.azimuth_deg = aimed.beam_deg + start_deg
    frame.now.sector_deg = aimed.centre_deg + start_deg
    frame.now.width_deg = width_deg
    frame.now.moved = aimed.shifted
    for t in range(TRACKS):
        frame.talkers.azimuth_deg[t] = spatial.tracker.bearing_deg[t] + start_deg
    for start in range(0, frame.azimuth_deg.size, LANES):
        frame.azimuth_deg[span(start)] = spatial.localiser.bearing[span(start)] + start_deg
