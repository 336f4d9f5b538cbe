"""Raw memory, atomics and function pointers: what lets C code run a state with no Python."""

from collections.abc import Callable
from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from rtsep.runtime import uncompiled
from rtsep.runtime.jit import COMPILING

_WORD = ir.IntType(64)


def instruction(stand_in: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Define a function for kernels by the machine code that it emits. Uncompiled kernels call `stand_in`."""
    return intrinsic if COMPILING else lambda emitter: stand_in


def _start_of(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """A pointer to the first float of an array, of a record, or at an address."""
    if isinstance(kind, types.Integer):
        return builder.inttoptr(value, ir.FloatType().as_pointer())
    start = context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
    return builder.bitcast(start, ir.FloatType().as_pointer())


@instruction(uncompiled.address_of)
def address_of(_: Any, memory: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(_start_of(context, builder, memory, values[0]), cgutils.intp_t)

    return types.intp(memory), lower


@instruction(uncompiled.shaped)
def shaped(_: Any, memory: Any, shape: Any) -> Any:
    """View an array, a record or an address as float32 of `shape`. Numba's reshape and carray need its allocator."""
    result = types.Array(types.float32, len(shape), "C")

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = _start_of(context, builder, memory, values[0])
        sizes = cgutils.unpack_tuple(builder, values[1])
        strides = [cgutils.intp_t(4)]
        for size in reversed(sizes[1:]):
            strides.insert(0, builder.mul(strides[0], size))
        view = context.make_array(result)(context, builder)
        populate_array(view, data=data, shape=sizes, strides=strides, itemsize=4, meminfo=None)
        return view._getvalue()

    return result(memory, types.UniTuple(types.intp, len(shape))), lower


@instruction(uncompiled.call)
def call(_: Any, function: Any, arguments: Any) -> Any:
    """Call the C function at an address, with whole-number arguments. The result means nothing if it returns none."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(cgutils.intp_t, [cgutils.intp_t] * len(arguments))
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), cgutils.unpack_tuple(builder, values[1]))

    return types.intp(types.intp, types.UniTuple(types.intp, len(arguments))), lower


@instruction(lambda counter: counter.value)
def load_acquire(_: Any, counter: Any) -> Any:
    """Read a Counter, and see everything that was written before the store_release that set it."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load_atomic(builder.bitcast(values[0], _WORD.as_pointer()), "acquire", 8, typ=_WORD)

    return types.int64(counter), lower


@instruction(lambda counter, value: setattr(counter, "value", value))
def store_release(_: Any, counter: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store_atomic(values[1], builder.bitcast(values[0], _WORD.as_pointer()), "release", 8)

    return types.void(counter, types.int64), lower


# LLVM's target, not the machine's: x64 Python also runs, emulated, on ARM laptops.
_ON_ARM = llvmlite.binding.get_process_triple().startswith(("aarch64", "arm64"))
FLUSH_DENORMALS = 1 << 24 if _ON_ARM else 0x8040  # decaying state would otherwise crawl on some CPUs


def _call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), arguments)


@instruction(lambda: 0)
def float_mode(_: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if _ON_ARM:
            return _call_llvm(builder, "aarch64.get.fpcr", _WORD)
        slot = cgutils.alloca_once(builder, ir.IntType(32))
        _call_llvm(builder, "x86.sse.stmxcsr", ir.VoidType(), slot)
        return builder.zext(builder.load(slot), _WORD)

    return types.int64(), lower


@instruction(lambda mode: None)
def set_float_mode(_: Any, mode: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        if _ON_ARM:
            _call_llvm(builder, "aarch64.set.fpcr", ir.VoidType(), values[0])
        else:
            slot = cgutils.alloca_once_value(builder, builder.trunc(values[0], ir.IntType(32)))
            _call_llvm(builder, "x86.sse.ldmxcsr", ir.VoidType(), slot)

    return types.void(types.int64), lower
