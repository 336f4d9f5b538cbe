"""NumPy stand-ins for SIMD registers, addresses and C functions, so that kernels can run under a debugger."""

import ctypes
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.core import sigutils
from numba.core.typing.ctypes_utils import to_ctypes

LANES = 16

handles: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()  # by address
_functions: weakref.WeakValueDictionary[int, CFunction] = weakref.WeakValueDictionary()


class Span(NamedTuple):
    start: int


class Register(np.ndarray[Any, Any]):
    """A value, like a number: `a += b` leaves any other name for `a` alone."""

    __iadd__, __isub__ = np.ndarray.__add__, np.ndarray.__sub__  # type: ignore[assignment]
    __imul__, __itruediv__ = np.ndarray.__mul__, np.ndarray.__truediv__  # type: ignore[assignment]


def register(value: Any) -> Any:
    return np.full(LANES, value, np.complex64 if np.iscomplexobj(value) else np.float32).view(Register)


def _spanned(index: Any) -> tuple[Any, ...] | None:
    """`index` with its span as a slice, or None if it ends in no span."""
    *rest, last = index if type(index) is tuple and index else (index,)
    return (*rest, slice(last.start, last.start + LANES)) if isinstance(last, Span) else None


class Memory(np.ndarray[Any, Any]):
    """An array that can also be indexed by a span."""

    def __getitem__(self, index: Any) -> Any:
        if not (spanned := _spanned(index)):
            return super().__getitem__(index)
        values = np.asarray(self)[spanned]
        return register(values if values.ndim == 1 else values[0] + 1j * values[1])

    def __setitem__(self, index: Any, value: Any) -> None:
        if not (spanned := _spanned(index)):
            return super().__setitem__(index, value)
        np.asarray(self)[spanned] = (value.real, value.imag) if np.iscomplexobj(value) else value
        return None

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(Memory)


class CFunction:
    """A Python function with an address that C can call."""

    def __init__(self, function: Callable[..., Any], signature: str) -> None:
        arguments, result = sigutils.normalize_signature(signature)
        self.function = function
        self.ctypes = ctypes.CFUNCTYPE(to_ctypes(result), *map(to_ctypes, arguments))(function)
        self.address = ctypes.cast(self.ctypes, ctypes.c_void_p).value or 0
        _functions[self.address] = self


def call(function: int, arguments: tuple[int, ...]) -> int:
    """Python is called directly, so that a debugger sees the whole stack."""
    if function in _functions:
        with np.errstate(all="ignore"):
            return _functions[function].function(*map(int, arguments))
    return ctypes.CFUNCTYPE(ctypes.c_ssize_t, *[ctypes.c_ssize_t] * len(arguments))(int(function))(*map(int, arguments))


def address_of(memory: Any) -> int:
    return (memory if isinstance(memory, np.ndarray) else np.frombuffer(memory, np.uint8)).ctypes.data


def shaped(memory: Any, shape: tuple[int, ...]) -> Any:
    address = int(memory) if isinstance(memory, int | np.integer) else address_of(memory)
    return numba.carray(ctypes.c_void_p(address), shape, np.float32).view(Memory)
