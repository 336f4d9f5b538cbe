"""A Gaussian mixture with diagonal covariances, by EM."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from rtsep.errors import InputError
from rtsep.methods.models import Arrays

COMPONENTS, ITERATIONS, BATCH = 512, 20, 8192
PRIOR_FRAMES = 4.0  # pull each variance towards the average one, so that a small component cannot collapse
LEAST_DEVIATION = 0.5


def train_gmm(
    frames: NDArray[np.float32], seed: int, on_iteration: Callable[[int], None], components: int = COMPONENTS
) -> Arrays:
    if len(frames) < 2 * components:
        raise InputError(
            f"{components} components need more speech than these {len(frames)} frames. Give a minute or more."
        )
    centre = frames.mean(0)
    frames = frames - centre
    means = frames[np.random.default_rng(seed).choice(len(frames), components, replace=False)]
    variances, weights = np.ones_like(means) * frames.var(0).mean(), np.full(components, 1 / components, np.float32)
    for iteration in range(ITERATIONS):
        terms = np.hstack([means / variances, -0.5 / variances]).T
        constants = np.log(weights) - 0.5 * (means**2 / variances + np.log(variances)).sum(1)
        counts, sums = np.full(components, 1e-3, np.float32), np.zeros_like(terms.T)
        for start in range(0, len(frames), BATCH):
            powers = np.hstack([frames[start : start + BATCH], frames[start : start + BATCH] ** 2])
            scores = powers @ terms + constants
            shares = np.exp(np.maximum(scores - scores.max(1, keepdims=True), -30))
            shares /= shares.sum(1, keepdims=True)
            counts += shares.sum(0)
            sums += shares.T @ powers
        means, squares = np.hsplit(sums / counts[:, None], 2)
        weights, scatter = counts / counts.sum(), np.maximum(squares - means**2, 0)
        variances = (counts[:, None] * scatter + PRIOR_FRAMES * (weights @ scatter)) / (counts[:, None] + PRIOR_FRAMES)
        variances = np.maximum(variances, np.float32(LEAST_DEVIATION**2))
        on_iteration(iteration + 1)
    return {
        "weights": weights,
        "means": (means + centre).astype(np.float16),
        "deviations": np.sqrt(variances).astype(np.float16),
    }
