"""Checks a call's arguments by the operator's schema."""

import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import mindspore as ms
import numpy as np
from mindspore import Tensor

from ..backends import library
from .definitions import public_name

Attrs = tuple[Any, ...]
Spec = tuple[tuple[int, ...], str] | str  # a tensor's shape and dtype, or the type of anything else

_DISTRIBUTED = "DTensor"


class Call(NamedTuple):
    """One that has passed."""

    schema: library.Schema
    attrs: Attrs  # as plain values
    shapes: Sequence[Sequence[int]]
    dtypes: Sequence[str]
    out_shapes: Sequence[Sequence[int]]
    out_dtypes: Sequence[str]


def specs_of(tensors: Iterable[Any]) -> tuple[Spec, ...]:
    return tuple(map(_spec_of, tensors))


def _spec_of(x: Any) -> Spec:
    if hasattr(type(x), "to_local"):
        return _DISTRIBUTED
    return (x.shape, str(x.dtype)) if isinstance(x, Tensor) else type(x).__name__


def specs_in_graph(*tensors: Any) -> tuple[Spec, ...]:
    return tuple(
        (tuple(x["shape"]), str(x["dtype"].element_type()))
        if isinstance(x["dtype"], ms.dtype.TensorType)
        else type(x["value"]).__name__
        for x in tensors
    )


def specs_in_text(text: str) -> tuple[Spec, ...]:
    """Of what the eager module's `describe` gives."""
    return tuple((tuple(map(int, shape)), dtype) for dtype, *shape in map(str.split, text.split(";")[:-1]))


def checked(name: str, attrs: Attrs, specs: Sequence[Spec]) -> Call:
    """Apply the operator's C++ rule."""
    rules = library.load("cpu")
    schema, caller = rules.schemas[name], public_name(name)
    shapes, dtypes = [], []
    for argument, spec in zip(schema.arguments(len(specs)), specs, strict=True):
        if spec == _DISTRIBUTED:
            raise TypeError(
                f"{caller}: {argument} is a DTensor, of which a kernel sees only this device's part. "
                "If the operator may work on each part alone, pass its to_local()."
            )
        if isinstance(spec, str):
            raise TypeError(f"{caller}: {argument} has type {spec}, but needs to be a mindspore.Tensor")
        shapes.append(spec[0])
        dtypes.append(spec[1].lower())
    values = tuple(_attribute(caller, attr, value) for attr, value in zip(schema.attrs, attrs, strict=True))
    try:
        return Call(schema, values, shapes, dtypes, *rules.check(name, shapes, dtypes, values))
    except (TypeError, ValueError) as error:
        raise type(error)(str(error).replace(f"{name}:", f"{caller}:", 1)) from None


def _attribute(name: str, attr: list[str], value: Any) -> bool | int | float:
    argument, kind = attr
    if not isinstance(value, numbers.Real | np.bool_) or (kind == "bool" and value not in (True, False)):
        raise TypeError(f"{name}: {argument} is {value!r}, but needs to be a constant {kind}")
    converters: dict[str, Callable[[Any], bool | int | float]] = {"bool": bool, "int": int, "float": float}
    return converters[kind](value)
