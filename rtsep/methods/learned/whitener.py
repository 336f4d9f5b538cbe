"""Whiten the microphones by a noise covariance, and compare the result with given directions.

With the covariance L L^H and a direction d, the MVDR beam is u^H z / |u|^2, where z = L^-1 x and u = L^-1 d.
Every array here holds one block of bins after another, so that a block's matrices lie together in memory.
"""

from typing import NamedTuple

from rtsep.runtime.cholesky import solve_lower, solve_upper
from rtsep.runtime.jit import Real1, Real2, Real3, Real4, Real5, kernel, zeros
from rtsep.runtime.lanes import LANES, TINY, conj, norm, pair, span, splat, sqrt


class Whitener(NamedTuple):
    factor: Real4  # (blocks, lower triangle by rows, 2, LANES) L, with its diagonal inverted
    directions: Real5  # (blocks, directions, mics, 2, LANES) u / |u|
    noise: Real2  # (directions, bins) 1 / |u|: the amplitude of the noise that each beam lets through
    work: Real3  # (mics, 2, LANES)
    projections: Real3  # (directions, 2, bins) u^H z / |u|
    energy: Real1  # (bins,) |z|^2


def make_whitener(mics: int, bins: int, directions: int) -> Whitener:
    blocks = bins // LANES
    return Whitener(
        factor=zeros(blocks, mics * (mics + 1) // 2, 2, LANES),
        directions=zeros(blocks, directions, mics, 2, LANES),
        noise=zeros(directions, bins),
        work=zeros(mics, 2, LANES),
        projections=zeros(directions, 2, bins),
        energy=zeros(bins),
    )


@kernel
def set_direction(whitener: Whitener, block: int, index: int, direction: Real3, start: int) -> None:
    """Whiten one block of `direction` (mics, 2, any), beginning at bin `start`."""
    whitened, every = whitener.directions[block, index], span(0)
    solve_lower(whitener.factor[block], direction, start, whitened)
    length = splat(TINY)
    for m in range(len(whitened)):
        length += norm(whitened[m, :, every])
    inverse = 1 / sqrt(length)
    for m in range(len(whitened)):
        whitened[m, :, every] *= inverse
    whitener.noise[index, span(block * LANES)] = inverse


@kernel
def beam_weights(whitener: Whitener, block: int, index: int, weights: Real3) -> None:
    """Fill one block of `weights` (mics, 2, bins) with the MVDR beam of a direction."""
    k = span(block * LANES)
    for m in range(len(weights)):
        weights[m, :, k] = whitener.directions[block, index, m, :, span(0)] * whitener.noise[index, k]
    solve_upper(whitener.factor[block], weights, block * LANES)


@kernel
def project(whitener: Whitener, spectra: Real3) -> None:
    """Fill `projections` and `energy` for this frame."""
    white, every = whitener.work, span(0)
    for block in range(len(whitener.factor)):
        k = span(block * LANES)
        solve_lower(whitener.factor[block], spectra, block * LANES, white)
        energy = splat(TINY)
        for m in range(len(white)):
            energy += norm(white[m, :, every])
        whitener.energy[k] = energy
        for index in range(len(whitener.noise)):
            along = pair(0.0, 0.0)
            for m in range(len(white)):
                along += conj(whitener.directions[block, index, m, :, every]) * white[m, :, every]
            whitener.projections[index, :, k] = along
