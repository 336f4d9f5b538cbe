"""How kernels are compiled, and the arrays that their state is made of.

With NUMBA_DISABLE_JIT=1 nothing is compiled: the same code runs as Python, on the stand-ins in uncompiled.py.
"""

import contextlib
import functools
import gc
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, cast

import numba
import numpy as np
from numba.core import caching
from numba.core.codegen import CPUCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable
from numpy.typing import ArrayLike, DTypeLike, NDArray

from rtsep.runtime import uncompiled
from rtsep.runtime.cache import CheckedCacheFile, cache_folder
from rtsep.runtime.parts import Kernel, PartCompiler

# The type and rank in each alias let handles.py derive a state's machine layout from its annotations.
Real1 = Annotated[NDArray[np.float32], np.float32, 1]
Real2 = Annotated[NDArray[np.float32], np.float32, 2]
Real3 = Annotated[NDArray[np.float32], np.float32, 3]
Real4 = Annotated[NDArray[np.float32], np.float32, 4]
Real5 = Annotated[NDArray[np.float32], np.float32, 5]
Whole1 = Annotated[NDArray[np.int64], np.int64, 1]
Whole2 = Annotated[NDArray[np.int64], np.int64, 2]
Short6 = Annotated[NDArray[np.int16], np.int16, 6]

COMPILING = not numba.config.DISABLE_JIT
# `_nrt=False` turns any allocation into a compile error. Full fastmath would make isnan() always false.
OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz", "arcp"}, "_nrt": False}
CACHE_LINE_BYTES = 64
JOB_SIGNATURE = "void(intp, intp, intp, intp)"  # state, input, output, frames


def is_own(function: Callable[..., Any]) -> bool:
    """Whether a function is rtsep's, rather than a user's."""
    return function.__module__.startswith("rtsep.")


def _compile_with(decorator: Callable[..., Any], function: Any, folder: Path | None, **options: object) -> Any:
    """Apply a Numba decorator with rtsep's options, caching in `folder` if there is one."""
    with global_compiler_lock:
        previous = numba.config.CACHE_DIR, caching.IndexDataCacheFile
        numba.config.CACHE_DIR, caching.IndexDataCacheFile = str(folder), CheckedCacheFile
        try:
            return decorator(cache=folder is not None, **OPTIONS, **options)(function)
        finally:
            numba.config.CACHE_DIR, caching.IndexDataCacheFile = previous


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function for the audio thread. Anything that would allocate is a compile error.

    Kernels may call only other kernels: anything else could allocate unseen. A user's kernel has its indices checked.
    """
    options = {"nogil": True, "no_cfunc_wrapper": True, "boundscheck": not is_own(function)}
    compiled = _compile_with(numba.njit, function, cache_folder(function.__module__), **options)
    if COMPILING:
        compiled.__class__ = Kernel
    compiled.is_kernel = True
    return cast(F, compiled)


def inline[F: Callable[..., Any]](function: F) -> F:
    """A small function that kernels use in their inner loops. Called from Python, it stays Python."""
    return cast(F, register_jitable(forceinline=True, pipeline_class=PartCompiler, **OPTIONS)(function))


@contextlib.contextmanager
def _optimising_once(function: Callable[..., Any]) -> Iterator[None]:
    """Optimise `function` with its own copies of all that it calls, and nothing else on the way.

    Numba links callees weakly, so a run that compiled them and a run from the cache would round differently.
    """
    usual = CPUCodeLibrary._optimize_final_module

    def optimise(library: Any) -> None:
        if library.name == function.__qualname__:
            for callee in library._final_module.functions:
                if callee.linkage.name == "linkonce_odr":
                    callee.linkage = "private"  # an internal symbol would still be found by name, with other arguments
            passes, builder = library._codegen._module_pass_manager()
            passes.run(library._final_module, builder)

    CPUCodeLibrary._optimize_final_module, thresholds = optimise, gc.get_threshold()
    gc.set_threshold(200_000)  # or the collector goes through the compiler's objects again and again
    try:
        yield
    finally:
        CPUCodeLibrary._optimize_final_module = usual
        gc.set_threshold(*thresholds)


def compile_for_c(function: Callable[..., Any], signature: str, folder: Path | None) -> Any:
    """The result has the C function's `address`, which is valid for as long as the result lives."""
    if not COMPILING:
        return uncompiled.CFunction(function, signature)
    with global_compiler_lock, _optimising_once(function):
        return _compile_with(functools.partial(numba.cfunc, signature), function, folder)


@functools.cache
def c_function(function: Callable[..., Any], signature: str = JOB_SIGNATURE) -> Any:
    """Compile a function for C to call, once."""
    return compile_for_c(function, signature, cache_folder(function.__module__))


def zeros(*shape: int, dtype: DTypeLike = np.float32) -> Any:
    """Zeros that start on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.full(size + CACHE_LINE_BYTES, 0, np.uint8)  # np.zeros would leave its page faults to the audio thread
    start = -raw.ctypes.data % CACHE_LINE_BYTES
    array = raw[start : start + size].view(dtype).reshape(shape)
    return array if COMPILING else array.view(uncompiled.Memory)


def aligned(values: ArrayLike, dtype: DTypeLike = np.float32) -> Any:
    """A copy that starts on a cache line. Complex values gain an axis of (real, imaginary) before the last."""
    array = np.asarray(values)
    if np.iscomplexobj(array):
        array = np.stack([array.real, array.imag], axis=-2)
    result = zeros(*array.shape, dtype=dtype)
    result[...] = array
    return result


def decay_per_step(step_s: float, time_constant_s: float) -> float:
    """The share of its old value that a running mean keeps at each step."""
    return math.exp(-step_s / time_constant_s)


def rate_per_step(step_s: float, time_constant_s: float) -> float:
    """The share of the way to its input that a running mean moves at each step."""
    return 1 - decay_per_step(step_s, time_constant_s)
