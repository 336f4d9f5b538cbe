"""A relevance vector machine for each band. All bands share one set of distances to the relevance vectors."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rtsep.dsp.method_frame import MethodFrame, split_complex
from rtsep.methods.models import Arrays, model_for
from rtsep.methods.setup import Setup
from rtsep.methods.weiss_ellis.bands import BANDS, triangles
from rtsep.methods.weiss_ellis.features import FEATURES, Context, describe, make_context
from rtsep.runtime.jit import Real1, Real2, aligned, kernel, zeros
from rtsep.runtime.lanes import LANES, exp, sigmoid, span, where
from rtsep.runtime.matrix import multiply_vector


class Classifier(NamedTuple):
    projection: Real2  # (FEATURES, dimensions), scaled so that the kernel is exp(-distance^2 / 2)
    vectors: Real2  # (dimensions, vectors)
    half_norms: Real1  # (vectors,)
    weights: Real2  # (vectors, padded BANDS), mostly zero
    bias: Real1  # (BANDS,)
    point: Real1  # scratch
    kernels: Real1
    scores: Real1


def expected_shapes(arrays: Arrays) -> dict[str, tuple[int, ...]]:
    count, dimensions = arrays["vectors"].shape[0], arrays["projection"].shape[1]
    return {
        "projection": (FEATURES, dimensions),
        "vectors": (count, dimensions),
        "weights": (count, BANDS),
        "bias": (BANDS,),
    }


def _padded(matrix: NDArray[np.float32], rows: bool = True) -> Real2:
    return aligned(np.pad(matrix, ((0, -len(matrix) % 64 if rows else 0), (0, -matrix.shape[1] % 64))))


def make_classifier(arrays: Arrays) -> Classifier:
    vectors, weights = _padded(arrays["vectors"].T), _padded(arrays["weights"])
    return Classifier(
        projection=_padded(arrays["projection"], rows=False),
        vectors=vectors,
        half_norms=aligned((vectors**2).sum(0) / 2),
        weights=weights,
        bias=aligned(arrays["bias"]),
        point=zeros(len(vectors)),
        kernels=zeros(len(weights)),
        scores=zeros(weights.shape[1]),
    )


@kernel
def classify(classifier: Classifier, features: Real1, hard: bool, mask: Real1) -> None:
    """Fill `mask` (BANDS,) with the probability that speech dominates, or with whether it probably does."""
    point, kernels = classifier.point, classifier.kernels
    multiply_vector(features, classifier.projection, point)
    multiply_vector(point, classifier.vectors, kernels)
    half_norm = 0.0
    for value in point:
        half_norm += value * value / 2
    for start in range(0, kernels.size, LANES):
        k = span(start)
        kernels[k] = exp(kernels[k] - classifier.half_norms[k] - half_norm)
    multiply_vector(kernels, classifier.weights, classifier.scores)
    for start in range(0, BANDS, LANES):
        score = classifier.scores[span(start)] + classifier.bias[span(start)]
        mask[span(start)] = where(score > 0, 1.0, 0.0) if hard else sigmoid(score)


class RvmMask(NamedTuple):
    hard: bool
    context: Context
    classifier: Classifier
    band_mask: Real1  # (BANDS,)
    spread: Real2  # (BANDS, bins)

    @split_complex
    @kernel
    def estimate(self, frame: MethodFrame) -> None:
        if frame.now.scale:
            describe(self.context, frame.power)
            classify(self.classifier, self.context.stacked, self.hard, self.band_mask)
            multiply_vector(self.band_mask, self.spread, frame.gain)


def make_rvm(setup: Setup) -> RvmMask:
    return RvmMask(
        hard=False,
        context=make_context(setup.frequency_hz, setup.step_s),
        classifier=make_classifier(model_for(setup.config, "rvm", expected_shapes)),
        band_mask=zeros(BANDS),
        spread=aligned(triangles(setup.frequency_hz)),
    )


def make_rvm_hard(setup: Setup) -> RvmMask:
    return make_rvm(setup)._replace(hard=True)
