"""Teaches Numba the vector types of lanes.py, by emitting LLVM vector instructions."""

import functools
import operator
from collections.abc import Callable
from typing import Any, ClassVar

import llvmlite.binding
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, make_attribute_wrapper, models, overload, register_model

from rtsep.runtime import uncompiled
from rtsep.runtime.jit import COMPILING
from rtsep.runtime.native import instruction
from rtsep.runtime.parts import PartCompiler

FEATURES = numba.config.CPU_FEATURES
FEATURES = llvmlite.binding.get_host_cpu_features().flatten() if FEATURES is None else FEATURES
LANES: int = (16 if "+avx512f" in FEATURES else 8) if COMPILING else uncompiled.LANES

FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTEGERS = ir.VectorType(ir.IntType(32), LANES)


class Vector(types.Type):
    pass


REAL, COMPLEX, MASK, SPAN = (Vector(f"rtsep.{name}") for name in ("real", "complex", "mask", "span"))


class _ComplexModel(models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, [("real", REAL), ("imag", REAL)])


@register_model(Vector)
def _model(manager: Any, kind: Any) -> Any:
    if kind == COMPLEX:
        return _ComplexModel(manager, kind)
    machine = {REAL: FLOATS, MASK: ir.VectorType(ir.IntType(1), LANES), SPAN: cgutils.intp_t}[kind]
    return models.PrimitiveModel(manager, kind, machine)


make_attribute_wrapper(Vector, "real", "real")
make_attribute_wrapper(Vector, "imag", "imag")


def _parts(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    """One vector, or two if complex. A scalar is repeated in every lane."""
    if kind == COMPLEX:
        return [builder.extract_value(value, part) for part in range(2)]
    if isinstance(kind, Vector):
        return [value]
    first = builder.insert_element(FLOATS(None), context.cast(builder, value, kind, types.float32), ir.IntType(32)(0))
    return [builder.shuffle_vector(first, first, INTEGERS(None))]


def _whole(builder: Any, parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else cgutils.make_anonymous_struct(builder, parts)


def _lowering(emit: Callable[..., list[Any]]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = [_parts(context, builder, kind, value) for kind, value in zip(signature.args, values, strict=True)]
        return _whole(builder, emit(builder, *arguments))

    return lower


def primitive(result: Any, emit: Callable[..., list[Any]], in_numpy: Callable[..., Any]) -> Callable[..., Any]:
    """A function for kernels to call. `emit` takes the builder and each argument's parts; Python gets `in_numpy`."""

    def function(*arguments: Any) -> Any:
        value = in_numpy(*arguments)
        return uncompiled.register(value) if isinstance(result, Vector) else value

    _register(function, emit, lambda kinds: result, [(types.VarArg(types.Any),)])
    return function


def _declare(function: Any, result: Callable[[Any], Any]) -> None:
    class Template(AbstractTemplate):
        key = function
        metadata: ClassVar = {"target": "cpu"}  # so that it is tried before Numba's own, which are slow to refuse

        def generic(self, kinds: Any, _: Any) -> Any:
            kind = result(kinds)
            return kind and kind(*map(types.unliteral, kinds))

    infer_global(function, types.Function(Template))


def _register(function: Any, emit: Callable[..., list[Any]], result: Callable[[Any], Any], patterns: Any) -> None:
    _declare(function, result)
    for pattern in patterns:
        lower_builtin(function, *pattern)(_lowering(emit))


def _operator(function: Any, emit: Callable[..., list[Any]], fixed: Any = None) -> None:
    def result(kinds: Any) -> Any:
        if any(isinstance(kind, Vector) for kind in kinds):
            return fixed or (COMPLEX if COMPLEX in kinds else REAL)
        return None

    _register(function, emit, result, [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)])


def _each(instruction: str) -> Callable[..., list[Any]]:
    def emit(builder: Any, left: list[Any], right: list[Any]) -> list[Any]:
        return [getattr(builder, instruction)(a, b) for a, b in zip(left, right, strict=True)]

    return emit


def _multiply(builder: Any, left: list[Any], right: list[Any]) -> list[Any]:
    products = [builder.fmul(a, b) for a in left for b in right]
    if len(products) < 4:
        return products
    return [builder.fsub(products[0], products[3]), builder.fadd(products[1], products[2])]


for _functions, _emit in {
    (operator.add, operator.iadd): _each("fadd"),
    (operator.sub, operator.isub): _each("fsub"),
    (operator.mul, operator.imul): _multiply,
    (operator.truediv, operator.itruediv): lambda builder, left, right: [builder.fdiv(a, *right) for a in left],
}.items():
    for _function in _functions:
        _operator(_function, _emit)
_operator(operator.gt, lambda builder, a, b: [builder.fcmp_ordered(">", *a, *b)], MASK)
_operator(operator.lt, lambda builder, a, b: [builder.fcmp_ordered("<", *a, *b)], MASK)


def llvm(name: str, *leading: float) -> Callable[..., list[Any]]:
    """The emitter of LLVM's intrinsic `name`, which may take `leading` numbers before the register."""

    def emit(builder: Any, value: list[Any]) -> list[Any]:
        arguments = [*map(ir.FloatType(), leading), *value]
        kind = ir.FunctionType(
            ir.FloatType() if "reduce" in name else FLOATS, [argument.type for argument in arguments]
        )
        return [
            builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32"), arguments)
        ]

    return emit


@instruction(uncompiled.Span)
def span(_: Any, start: Any) -> Any:
    return SPAN(types.intp), lambda context, builder, signature, values: values[0]


def _element(index: Any) -> Any:
    """What indexing with `index` yields, or None if it holds no span."""
    kinds = list(index) if isinstance(index, types.BaseTuple) else [index]
    if kinds[-1:] != [SPAN]:
        return None
    return COMPLEX if any(isinstance(kind, types.SliceType) for kind in kinds) else REAL


def _pointers(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The address of the span, or of its real and imaginary parts."""
    array_kind, index_kind = signature.args[:2]
    array = context.make_array(array_kind)(context, builder, values[0])
    several = isinstance(index_kind, types.BaseTuple)
    index = (
        list(zip(index_kind, cgutils.unpack_tuple(builder, values[1]), strict=True)) if several else [(SPAN, values[1])]
    )
    pointers = []
    for part in range(2 if _element(index_kind) == COMPLEX else 1):
        at = [
            cgutils.intp_t(part)
            if isinstance(kind, types.SliceType)
            else context.cast(builder, value, kind, types.intp)
            for kind, value in index[:-1]
        ]
        if context.enable_boundscheck:
            last = builder.add(index[-1][1], cgutils.intp_t(LANES - 1))
            cgutils.get_item_pointer(context, builder, array_kind, array, [*at, last], boundscheck=True)
        first = cgutils.get_item_pointer(context, builder, array_kind, array, [*at, index[-1][1]])
        pointers.append(
            builder.bitcast(first, ir.VectorType(context.get_data_type(array_kind.dtype), LANES).as_pointer())
        )
    return pointers


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    parts = [builder.load(pointer, align=2) for pointer in _pointers(context, builder, signature, values)]
    is_real = signature.args[0].dtype == types.float32
    return _whole(builder, parts if is_real else [builder.sitofp(part, FLOATS) for part in parts])


def _store(context: Any, builder: Any, signature: Any, values: Any) -> None:
    parts = _parts(context, builder, signature.args[2], values[2])
    for part, pointer in zip(parts, _pointers(context, builder, signature, values), strict=True):
        builder.store(part, pointer, align=4)


def _indexable(array: Any, index: Any) -> bool:
    rank = len(index) if isinstance(index, types.BaseTuple) else 1
    return bool(isinstance(array, types.Array) and array.layout == "C" and array.ndim == rank and _element(index))


def _index_by_spans(function: Any, lower: Callable[..., Any], result: Callable[[Any], Any], *rest: Any) -> None:
    """Each kind of index is registered as it is first met, since Numba has its own rule for tuples in general."""

    @functools.cache
    def teach(index: Any) -> None:
        cpu_target.target_context.insert_func_defn([(lower, function, (types.Array, index, *rest))])

    def typed(kinds: Any) -> Any:
        if not _indexable(*kinds[:2]):
            return None
        teach(types.unliteral(kinds[1]))
        return result(kinds[1])

    _declare(function, typed)


_index_by_spans(operator.getitem, _load, _element)
_index_by_spans(operator.setitem, _store, lambda index: types.void, types.Any)


def nearest(value: Any) -> Any:
    """The nearest whole number to a scalar, or to each of a register's or an array's values."""
    return np.rint(value)


_round = primitive(REAL, llvm("rint"), np.rint)


@overload(nearest, jit_options={"forceinline": True, "pipeline_class": PartCompiler}, strict=False)
def _nearest(value: Any) -> Any:
    return (lambda value: _round(value)) if isinstance(value, Vector) else (lambda value: np.rint(value))
