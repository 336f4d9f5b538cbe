"""Sparse Bayesian classification (Tipping 2001), by the fast marginal likelihood steps of Tipping and Faul (2003)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from rtsep.arrays.heads import Floats
from rtsep.methods.models import Arrays

DIMENSIONS = 24  # principal components of the features that the kernel sees
WIDTH = 0.55  # of the kernel, against the RMS distance between frames
MOST_CANDIDATES = 1200
ROUNDS, MOST_STEPS = 5, 400
LEAST_GAIN = 0.05  # in log evidence, for a step to be worth taking


class Machine(NamedTuple):
    active: NDArray[np.int64]  # columns of the basis
    weights: Floats


def _best_step(gram: Floats, target: Floats, precisions: dict[int, float]) -> tuple[float, int, float]:
    """The best gain in evidence from adding, re-estimating or deleting a column; that column; its new precision."""
    active, alpha = list(precisions), np.array(list(precisions.values()))
    cross = gram[active]
    covariance = np.linalg.inv(cross[:, active] + np.diag(alpha))
    mean = covariance @ target[active]
    sparsity, quality = np.diag(gram) - ((covariance @ cross) * cross).sum(0), target - mean @ cross
    sparsity[active], quality[active] = 1 / np.diag(covariance) - alpha, mean / np.diag(covariance)
    sparsity = np.maximum(sparsity, 1e-7 * np.diag(gram))
    ratio = np.maximum(quality**2 / sparsity, 1)
    gain = 0.5 * (ratio - 1 - np.log(ratio))
    gain[active] -= 0.5 * (
        np.log(alpha / (alpha + sparsity[active])) + quality[active] ** 2 / (alpha + sparsity[active])
    )
    gain[[column for column in active if ratio[column] == 1]] += LEAST_GAIN  # a useless vector always goes
    best = int(gain.argmax())
    return gain[best], best, sparsity[best] / (ratio[best] - 1) if ratio[best] > 1 else np.inf


def _mode(basis: Floats, labels: Floats, alpha: Floats) -> Floats:
    """The most probable weights, by Newton's method with a halving step."""

    def cost(weights: Floats) -> float:
        return float(np.logaddexp(0, (1 - 2 * labels) * (basis @ weights)).sum() + 0.5 * alpha @ weights**2)

    weights = np.zeros(alpha.size)
    for _ in range(25):
        chance, before = expit(basis @ weights), cost(weights)
        step = np.linalg.solve(
            (basis.T * chance * (1 - chance)) @ basis + np.diag(alpha), basis.T @ (labels - chance) - alpha * weights
        )
        while cost(weights + step) > before + 1e-9:
            step /= 2
        weights += step
        if before - cost(weights) < 1e-3:
            break
    return weights


def fit_machine(basis: Floats, labels: Floats) -> Machine:
    """`basis` is (examples, candidates). Laplace's approximation is renewed in rounds, so that each step is cheap."""
    precisions, scores = {0: 1e-2}, np.zeros(len(labels))
    for _ in range(ROUNDS):
        chance = expit(scores)
        certainty = np.maximum(chance * (1 - chance), 1e-4)
        scaled = basis * np.sqrt(certainty)[:, None]
        gram, target = scaled.T @ scaled, basis.T @ (certainty * scores + labels - chance)
        for _ in range(MOST_STEPS):
            gain, column, precision = _best_step(gram, target, precisions)
            if gain < LEAST_GAIN or (precision == np.inf and len(precisions) == 1):
                break
            precisions[column] = precision
            precisions = {column: value for column, value in precisions.items() if value < np.inf}
        active = np.array(list(precisions))
        weights = _mode(basis[:, active], labels, np.array(list(precisions.values())))
        scores = basis[:, active] @ weights
    return Machine(active, weights)


def projection_for(features: NDArray[np.floating]) -> Floats:
    """Onto the main components, partly whitened, and scaled so that the kernel is exp(-distance^2 / 2)."""
    variances, axes = np.linalg.eigh(np.cov(features.T))
    projection = axes[:, -DIMENSIONS:] * np.maximum(variances[-DIMENSIONS:], 1e-9) ** -0.25
    return projection / (WIDTH * np.sqrt(2 * (features @ projection).var(0).sum()) + 1e-9)


def train_rvm(
    features: NDArray[np.floating], labels: NDArray[np.bool_], seed: int, on_band: Callable[[int], None]
) -> Arrays:
    """A machine for each column of `labels` (frames, bands), all on one kernel matrix."""
    projection = projection_for(features)
    points = features @ projection
    candidates = np.random.default_rng(seed).permutation(points)[:MOST_CANDIDATES]
    kernels = np.exp(points @ candidates.T - (points**2).sum(1)[:, None] / 2 - (candidates**2).sum(1) / 2)
    basis = np.hstack([np.ones((len(points), 1)), kernels])
    weights = np.zeros((basis.shape[1], labels.shape[1]))
    for band in range(labels.shape[1]):
        machine = fit_machine(basis, labels[:, band].astype(float))
        weights[machine.active, band] = machine.weights
        on_band(band + 1)
    used = weights[1:].any(1) | (np.arange(len(candidates)) == 0)
    model = {"projection": projection, "vectors": candidates[used], "weights": weights[1:][used], "bias": weights[0]}
    return {name: array.astype(np.float32) for name, array in model.items()}
