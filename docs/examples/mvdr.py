"""An adaptive beamformer in NumPy: rtsep process IN OUT --array NAME --azimuth DEG --method mvdr:make_mvdr

It learns the covariance of everything but the talker, and passes the talker's direction while letting the least of
that through (minimum variance, distortionless response).
"""

import numpy as np

import rtsep

MEMORY_S = 1.5
SOLVE_EVERY = 4  # frames


class Mvdr:
    def __init__(self, setup: rtsep.Setup) -> None:
        self.memory = np.exp(-setup.step_s / MEMORY_S)
        self.noise = setup.diffuse_coherence()  # (bins, mics, mics): a first guess, soon outweighed
        self.frames = 0
        self.loading_db = rtsep.Parameter(-30, low=-60, high=0, help="More is safer for the talker, and removes less.")
        self.post_filter = rtsep.Parameter(0.5, low=0, high=1, help="How much of Madhu's mask follows the beam.")

    def estimate(self, frame: rtsep.MethodFrame) -> None:
        heard = frame.spectra.T  # (bins, mics)
        is_noise = (1 - frame.posterior) ** 4 / (frame.power + frame.typical)
        self.noise *= self.memory
        self.noise += (is_noise[:, None] * heard)[:, :, None] * heard[:, None, :].conj()

        if self.frames % SOLVE_EVERY == 0 or frame.now.restart:
            mics = heard.shape[1]
            level = np.trace(self.noise, axis1=1, axis2=2).real / mics + 1e-9
            loaded = self.noise + (10 ** (self.loading_db.value / 10) * level)[:, None, None] * np.eye(mics)
            beam = np.linalg.solve(loaded, frame.steering.T[..., None])[..., 0].T  # (mics, bins)
            beam /= (frame.steering.conj() * beam).sum(0) + 1e-20
            for output, reference in enumerate(frame.references):  # the talker, as that microphone hears them
                frame.weights[output] = beam * frame.steering[reference].conj()
        self.frames += 1

        frame.gain[:] = (0.03 + 0.97 * frame.posterior) ** self.post_filter.value


def make_mvdr(setup: rtsep.Setup) -> Mvdr:
    if not setup.located:
        raise rtsep.InputError("An MVDR beam needs the microphones' positions. Name their array with --array.")
    return Mvdr(setup)
