"""Bind a function to its arguments as a C function of one address, which the signal path can call.

Each is compiled and cached on its own, so the signal path need not know what it calls.
"""

import collections
import functools
import hashlib
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import numba

from rtsep.runtime import uncompiled
from rtsep.runtime.cache import cache_folder
from rtsep.runtime.handles import Handle, state_at, tuple_at
from rtsep.runtime.jit import COMPILING, compile_for_c, is_own

SIGNATURE = "intp(intp)"  # the result is 1 if the function raised

# _entry_for gives each copy of an entry its own values of these.
FUNCTION: Any = None
KIND: Any = None


class Call(NamedTuple):
    function: int
    state: int
    owners: Any  # keep both addresses valid


Arguments = collections.namedtuple("Arguments", ["subject", "argument"])


def _own_entry(address: int) -> int:
    arguments = state_at(address, KIND)
    FUNCTION(arguments.subject, arguments.argument)
    return 0


def _users_entry(address: int) -> int:
    arguments = tuple_at(address, KIND)
    try:
        FUNCTION(arguments.subject, arguments.argument)
    except Exception:
        return 1
    return 0


def _entry_for(function: Any, kind: Any) -> Any:
    template: Any = _own_entry if is_own(function) else _users_entry
    names = globals() | {"FUNCTION": function, "KIND": kind}
    entry = types.FunctionType(template.__code__, names)
    entry.__qualname__ = (
        f"{function.__name__}_{hashlib.sha256(repr((function.__qualname__, kind)).encode()).hexdigest()[:12]}"
    )
    return compile_for_c(entry, SIGNATURE, cache_folder(function.__module__, __name__))


_compiled_entry = functools.cache(_entry_for)  # compiled code is never freed, so each is made once


def is_kernel(function: object) -> bool:
    return getattr(function, "is_kernel", False)


def compiled_call(function: Any, subject: object, argument: object = None) -> Call:
    """Bind the kernel `function(subject, argument)`. Raises Numba's errors, or TypeError for what has no layout."""
    if not COMPILING:
        return python_call(functools.partial(function, subject, argument), on_error=None)
    arguments = Arguments(subject, argument)
    kind = numba.typeof(arguments)
    handle = Handle(arguments, kind)
    return Call(_compiled_entry(function, kind).address, handle.address, handle)


def python_call(function: Callable[[], object], on_error: Callable[[BaseException], object] | None) -> Call:
    """Bind any Python. An exception cannot cross compiled code, so it goes to `on_error`."""

    def entry(address: int) -> int:
        try:
            function()
        except BaseException as error:
            if on_error is None:
                raise
            on_error(error)
            return 1
        return 0

    wrapped = uncompiled.CFunction(entry, SIGNATURE)
    return Call(wrapped.address, 0, wrapped)
