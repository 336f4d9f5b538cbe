"""Madhu's stages in order, which tell every method where the talkers are."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtsep.dsp.controls import Controls
from rtsep.dsp.levels import Levels
from rtsep.dsp.method_frame import MethodFrame
from rtsep.dsp.spatial.doa import Localiser, follow_height, localise, make_localiser, steer
from rtsep.dsp.spatial.mixture import SLOTS, Mixture, fit, is_sounding, make_mixture
from rtsep.dsp.spatial.posterior import Posterior, find_posterior, make_posterior
from rtsep.dsp.spatial.sector import Sector, aim, make_sector
from rtsep.dsp.spatial.tracker import TRACKS, Tracker, end_track, make_tracker, track
from rtsep.dsp.spatial.tuning import Tuning
from rtsep.dsp.spatial.voices import Voices, find_voices, make_voices
from rtsep.dsp.speech import EVERY, SpeechDetector, detect_speech
from rtsep.runtime.jit import inline, kernel
from rtsep.runtime.lanes import LANES, span


class Spatial(NamedTuple):
    start_deg: float  # the azimuth of bearing 0; NaN if no direction can be told
    localiser: Localiser
    mixture: Mixture
    detector: SpeechDetector
    voices: Voices
    tracker: Tracker
    sector: Sector
    posterior: Posterior


def make_spatial(
    vectors: NDArray[np.complex64],
    start_deg: float,
    span_deg: float,
    by_phase: bool,
    step_s: float,
    tuning: Tuning,
    detector: SpeechDetector,
) -> Spatial:
    mics, bins = vectors.shape[2:]
    localiser = make_localiser(vectors, span_deg, by_phase, step_s, tuning)
    return Spatial(
        start_deg=start_deg,
        localiser=localiser,
        mixture=make_mixture(span_deg, step_s, tuning),
        detector=detector,
        voices=make_voices(bins, step_s),
        tracker=make_tracker(span_deg, step_s),
        sector=make_sector(mics, bins, step_s),
        posterior=make_posterior(localiser, tuning),
    )


@inline
def _can_locate(spatial: Spatial, levels: Levels) -> bool:
    return not math.isnan(spatial.start_deg) and bool(levels.in_use.sum() > 1)


@kernel
def find_sources(spatial: Spatial, levels: Levels, step: int, controls: Controls) -> None:
    """Place the sources, choose what is wanted, and find its steering vector and its share of each bin."""
    localiser, mixture, tracker, sector = spatial.localiser, spatial.mixture, spatial.tracker, spatial.sector
    if _can_locate(spatial, levels):
        localise(localiser, levels, mixture.prior, sector.now.beam_deg, controls.width_deg)
        fit(mixture, localiser.bearing, localiser.weight)
        aim(sector, spatial.voices, tracker, mixture, spatial.posterior, controls)
        if len(localiser.table) > 1 and is_sounding(mixture, step % SLOTS):  # one source a frame
            follow_height(localiser, float(mixture.mean_deg[step % SLOTS]))
        find_posterior(spatial.posterior, localiser.bearing, levels.onset, mixture)
    else:  # nobody can be placed, so nobody is reported
        for t in range(TRACKS):
            end_track(tracker, t)
        sector.now.jumped = sector.now.shifted = False
    steer(localiser, sector.now.beam_deg, levels.in_use, sector.target)
    steer(localiser, sector.now.interferer_deg, levels.in_use, sector.interferer)


@kernel
def find_talkers(spatial: Spatial, levels: Levels, step: int, frame: MethodFrame) -> None:
    """Find which sources speak. This comes after the method, which may know best what is speech."""
    if _can_locate(spatial, levels):
        if not frame.now.knows_speech and step % EVERY == 0:
            detect_speech(spatial.detector, levels.power, levels.typical, frame.speech)
        find_voices(spatial.voices, spatial.localiser, spatial.mixture, frame)
        track(spatial.tracker, spatial.voices)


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
