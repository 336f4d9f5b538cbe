"""Eq. 4 to 8 as written: a mixture of Gaussians fitted to one frame's directions, and one of them the target."""

from typing import NamedTuple

from rtsep.dsp.angles import turn
from rtsep.dsp.method_frame import MethodFrame
from rtsep.dsp.spatial.doa import Localiser, Steering, localise, make_localiser, make_steering, steer
from rtsep.dsp.spatial.mixture import BIRTH_SHARE, SLOTS, Mixture, fit, make_mixture, seed
from rtsep.dsp.spatial.posterior import Posterior, find_posterior, make_posterior, want_sector
from rtsep.dsp.spatial.tuning import PUBLISHED
from rtsep.methods.setup import Setup
from rtsep.runtime.jit import kernel

ITERATIONS = 6  # of EM on each frame. The paper leaves this open, and how EM starts: here, from the last frame's fit


class FrameModel(NamedTuple):
    start_deg: float  # the azimuth of bearing 0
    localiser: Localiser
    mixture: Mixture
    posterior: Posterior
    steering: Steering


def make_frame_model(setup: Setup) -> FrameModel:
    layout, span_deg = setup.layout, setup.layout.grid.span_deg
    localiser = make_localiser(layout.steering_table(), span_deg, layout.array.head is None, setup.step_s, PUBLISHED)
    return FrameModel(
        start_deg=layout.grid.start_deg,
        localiser=localiser,
        mixture=make_mixture(span_deg, setup.step_s, PUBLISHED),
        posterior=make_posterior(localiser, PUBLISHED),
        steering=make_steering(setup.mics, setup.bins),
    )


@kernel
def fit_frame(model: FrameModel, frame: MethodFrame) -> None:
    """Fill the posterior and the steering vector. The target is the likeliest component in the sector, if any is."""
    localiser, mixture = model.localiser, model.mixture
    sector_deg, width_deg = frame.now.sector_deg - model.start_deg, frame.now.width_deg
    localise(localiser, frame, mixture.prior, sector_deg, width_deg)
    seed(mixture, sector_deg, BIRTH_SHARE)
    for _ in range(ITERATIONS):
        fit(mixture, localiser.bearing, localiser.weight)
    target_deg, likeliest = sector_deg, 0.0
    for i in range(SLOTS):
        if (
            mixture.presence[i] > likeliest
            and mixture.weight[i]
            and abs(turn(mixture.mean_deg[i], sector_deg)) <= width_deg
        ):
            target_deg, likeliest = 1.0 * mixture.mean_deg[i], 1.0 * mixture.presence[i]
    want_sector(model.posterior, mixture, target_deg, 1e-3)
    find_posterior(model.posterior, localiser.bearing, frame.onset, mixture)
    steer(localiser, target_deg, frame.in_use, model.steering)
