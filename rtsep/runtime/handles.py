"""Lay a state out in memory as Numba would, so that a C function reaches all of it through one address."""

import typing
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import models, register_model

from rtsep.runtime import uncompiled
from rtsep.runtime.jit import zeros
from rtsep.runtime.native import instruction
from rtsep.runtime.records import Record, dtype_of


def machine_type(annotation: Any) -> Any:
    """The Numba type of a state, from its annotations."""
    if annotation in (int, float, bool):
        return numba.typeof(annotation())
    if typing.get_origin(annotation) is typing.Annotated:
        _, element, rank = typing.get_args(annotation)
        return types.Array(numba.from_dtype(element), rank, "C")
    if issubclass(annotation, Record):
        return numba.from_dtype(dtype_of(annotation))
    fields = typing.get_type_hints(annotation, include_extras=True).values()
    return types.BaseTuple.from_types([machine_type(field) for field in fields], annotation)


def _layout(kind: Any) -> np.dtype[Any]:
    """A C struct of the fields. An array is described by a few words, and a record by its address."""
    if isinstance(kind, types.BaseTuple):
        return np.dtype([("", _layout(field)) for field in kind], align=True)
    if isinstance(kind, types.Array):
        return np.dtype((np.intp, 5 + 2 * kind.ndim))
    if isinstance(kind, types.Record | types.NoneType):
        return np.dtype(np.intp)
    if isinstance(kind, types.Number | types.Boolean):
        return np.dtype(kind.name)
    raise TypeError(f"it holds a {kind}")


def _fields(state: Any, kind: Any) -> Iterator[Any]:
    for value, field in zip(state, kind, strict=True):
        if isinstance(field, types.BaseTuple):
            yield tuple(_fields(value, field))
        elif isinstance(field, types.Array):
            is_laid_out = value.flags.c_contiguous or field.layout != "C"
            if not (is_laid_out and value.ndim == field.ndim and numba.from_dtype(value.dtype) == field.dtype):
                raise TypeError(f"expected {field}, got {value.dtype} {value.shape}")
            yield [0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides]  # with no owner
        elif isinstance(field, types.Record):
            yield uncompiled.address_of(getattr(value, "record", value))
        else:
            yield 0 if value is None else value


class Handle:
    """A state that compiled code can reach at `address`, for as long as this object lives."""

    def __init__(self, state: Any, kind: Any) -> None:
        self.state, self._memory = state, zeros(1, dtype=_layout(kind))
        self._memory[0] = tuple(_fields(state, kind))
        self.address: int = self._memory.ctypes.data
        uncompiled.handles[self.address] = self


class Reference(types.Type):
    """A state left where it lies, whose fields are read on use. Copying whole states would triple the compile time."""

    def __init__(self, kind: Any) -> None:
        self.kind = kind
        super().__init__(f"rtsep.{kind.instance_class.__name__}")

    @property
    def key(self) -> Any:
        return self.kind


@register_model(Reference)
class _ReferenceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: Reference) -> None:
        super().__init__(manager, reference, manager[reference.kind].get_value_type().as_pointer())


@infer_getattr
class _ReferenceFields(AttributeTemplate):
    key = Reference

    def generic_resolve(self, reference: Reference, name: str) -> Any:
        field = dict(zip(reference.kind.fields, reference.kind, strict=True)).get(name)
        return Reference(field) if isinstance(field, types.BaseNamedTuple) else field


@lower_getattr_generic(Reference)
def _read_field(context: Any, builder: Any, reference: Reference, pointer: Any, name: str) -> Any:
    index = reference.kind.fields.index(name)
    field = cgutils.gep_inbounds(builder, pointer, 0, index)
    if isinstance(reference.kind[index], types.BaseNamedTuple):
        return field
    value = builder.load(field)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))  # so that loops need not read it again
    return value


def _look_up(address: int, kind: Any) -> Any:
    return uncompiled.handles[address].state


@instruction(_look_up)
def state_at(_: Any, address: Any, kind: Any) -> Any:
    """The state of a Handle. Kernels read its fields just as they read the tuple's."""
    reference = Reference(kind.instance_type)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(reference))

    return reference(types.intp, kind), lower


@instruction(_look_up)
def tuple_at(_: Any, address: Any, kind: Any) -> Any:
    """The state of a Handle as a real tuple, which a user's code may also unpack or index."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(builder.inttoptr(values[0], context.get_value_type(kind.instance_type).as_pointer()))

    return kind.instance_type(types.intp, kind), lower
