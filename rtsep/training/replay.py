"""Run a training step as one CUDA graph. Its kernels are so small that Python cannot launch them fast enough."""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

WARM_CALLS = 2  # that run as usual, while the libraries make their plans and the optimisers their state

_shared_memory = functools.cache(torch.cuda.graph_pool_handle)


class Replayed:
    """A function of tensors whose shapes never change. Its results last until the next call of any of these."""

    def __init__(self, function: Callable[..., tuple[Tensor, ...]]) -> None:
        self._function, self._calls = function, 0
        self._graph = torch.cuda.CUDAGraph()
        self._inputs: tuple[Tensor, ...] = ()
        self._results: tuple[Tensor, ...] = ()

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        self._calls += 1
        if self._calls <= WARM_CALLS:
            return self._function(*inputs)
        if not self._inputs:
            self._inputs = tuple(map(torch.empty_like, inputs))
            with torch.cuda.graph(self._graph, _shared_memory(), capture_error_mode="thread_local"):  # a thread pins
                self._results = self._function(*self._inputs)
        for kept, value in zip(self._inputs, inputs, strict=True):
            kept.copy_(value)
        self._graph.replay()
        return self._results
