"""From a call to the kernel that serves it: one check, then a cached primitive."""

import functools
import numbers
import threading
from collections.abc import Callable, Iterable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor

from .._mindspore import AtCompileTime
from ..backends import ascend, choice, library, primitive
from . import amp
from .ascend_bprop import with_attribute_arguments
from .definitions import Fallback, define, definitions, fallback_of
from .interception import interceptor
from .spelled_out import spell_out, spread
from .storage import check_storage

Attrs = tuple[Any, ...]
Spec = tuple[tuple[int, ...], str] | str  # a tensor's shape and dtype, or the type of anything else

__all__ = ["Fallback", "check", "define", "forget_kernels", "launch"]


def launch(name: str, backend: str | None, attrs: Attrs, *tensors: Any) -> Any:
    """Check the arguments and run the operator, in any mode.

    A graph finds what to recompute, and what is a gradient, by its nodes' scopes. A call with `*` loses the
    scope, so neither the kernel nor `_select`, from which the kernel inherits it, may be called that way.
    """
    kernel, extra = _select(name, backend, attrs, _describe(*tensors))
    return kernel(tensors + extra)


def check(name: str, backend: str | None, attrs: Attrs, *tensors: Any) -> Any:
    """Make `launch`'s checks, and launch nothing."""
    return _select(name, backend, attrs, _describe(*tensors))


# MindSpore's eager route to a custom operator gives wrong results, or crashes, with two threads in it.
# It only queues the launch, so the lock is not held while a kernel runs.
_one_caller = threading.RLock()


def _select_eagerly(name: str, backend: str | None, attrs: Attrs, tensors: Any) -> tuple[Any, Attrs]:
    if (intercept := interceptor.get()) and (kernel := intercept(name, backend, attrs)):
        return lambda args: kernel(*args), ()
    dtype = None
    try:
        kernel, extra = _find(name, backend, attrs, _specs(tensors))
    except TypeError:  # dtypes that differ are no fault where AMP is there to cast them
        if (dtype := amp.active_dtype()) is None:
            raise
        kernel, extra = _find(name, backend, attrs, _specs(amp.cast_floats(tensors, dtype)))

    check_storage(name, tensors)

    def call(args: tuple[Any, ...]) -> Any:
        with _one_caller:
            return amp.call_uncast(kernel, args, dtype)

    return call, extra


# Hashing or printing a dtype would be a quarter of our time in an eager call.
_DTYPE_NAMES = {id(dtype): str(dtype) for dtype in (ms.float32, ms.float16, ms.bfloat16, ms.int32, ms.int64)}


def _specs(tensors: Iterable[Any]) -> list[Spec]:
    return [
        (x.shape, _DTYPE_NAMES.get(id(x.dtype)) or str(x.dtype))
        if isinstance(x, Tensor)
        else type(x).__name__
        for x in tensors
    ]


def _specs_in_graph(*tensors: Any) -> tuple[Spec, ...]:
    return tuple(
        (tuple(x["shape"]), str(x["dtype"].element_type()))
        if isinstance(x["dtype"], ms.dtype.TensorType)
        else type(x["value"]).__name__
        for x in tensors
    )


def _select_in_graph(name: Any, backend: Any, attrs: Any, specs: Any) -> tuple[Any, Attrs]:
    kernel, extra = _find(name["value"], backend["value"], attrs["value"], specs["value"])
    return spread(kernel, len(specs["value"]) + len(extra)), extra


_describe = AtCompileTime("describe_tensors", lambda *tensors: tensors, _specs_in_graph)
_select = AtCompileTime("select_kernel", _select_eagerly, _select_in_graph)


def _find(name: str, backend: str | None, attrs: Attrs, specs: list[Spec]) -> tuple[Any, Attrs]:
    key: Any = (name, backend, choice.requested(backend), attrs, *specs)
    try:
        return _cached_kernel(*key)
    except TypeError:
        pass  # perhaps only that an argument cannot be hashed; the check names the real fault
    return _kernel(*key)


def _kernel(name: str, backend: str | None, _requested: str, attrs: Attrs, *specs: Spec) -> tuple[Any, Attrs]:
    """What to call, and the arguments that follow the tensors."""
    attrs, out_dtypes = _check(name, attrs, specs)
    try:
        backend = choice.resolve(backend)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    if backend == "reference":
        reference, has_lists = definitions[name].reference, library.load("cpu").schemas[name].lists
        return spell_out(reference, len(specs) + len(attrs)) if has_lists else reference, attrs
    if fallback := fallback_of(name, backend):
        if fallback.run != "cpu":
            return fallback.run(backend), attrs
        backend = choice.resolve("cpu")
    return _primitive(name, backend, attrs, out_dtypes), attrs if backend == "ascend" else ()


_cached_kernel = functools.lru_cache(maxsize=4096)(_kernel)
forget_kernels = _cached_kernel.cache_clear


def _check(name: str, attrs: Attrs, specs: tuple[Spec, ...]) -> tuple[Attrs, tuple[str, ...]]:
    """Apply the operator's C++ rule. Returns the attributes as plain values, and dtypes to give the outputs.

    The library infers those itself, unless an output is 0-d: MindSpore would then make it a scalar.
    """
    rules = library.load("cpu")
    schema = rules.schemas[name]
    shapes, dtypes = [], []
    for argument, spec in zip(schema.arguments(len(specs)), specs, strict=True):
        if isinstance(spec, str):
            raise TypeError(f"{name}: {argument} has type {spec}, but needs to be a mindspore.Tensor")
        shapes.append(spec[0])
        dtypes.append(spec[1].lower())
    values = tuple(_attribute(name, attr, value) for attr, value in zip(schema.attrs, attrs, strict=True))
    out_shapes, out_dtypes = rules.check(name, shapes, dtypes, values)
    return values, () if all(out_shapes) else tuple(out_dtypes)


def _attribute(name: str, attr: list[str], value: Any) -> bool | int | float:
    argument, kind = attr
    if not isinstance(value, numbers.Real | np.bool_) or (kind == "bool" and value not in (True, False)):
        raise TypeError(f"{name}: {argument} is {value!r}, but needs to be a constant {kind}")
    converters: dict[str, Callable[[Any], bool | int | float]] = {"bool": bool, "int": int, "float": float}
    return converters[kind](value)


@functools.cache
def _primitive(name: str, backend: str, attrs: Attrs, out_dtypes: tuple[str, ...]) -> Any:
    schema = library.load("cpu").schemas[name]
    dtypes = [ms.dtype.TensorType(getattr(ms, dtype)) for dtype in out_dtypes]
    make_bprop = definitions[name].make_bprop if name in definitions else None
    bprop = make_bprop(backend, *attrs) if make_bprop else None
    if backend != "ascend":
        return primitive.make_primitive(backend, schema, attrs, dtypes, bprop)
    if bprop is not None and attrs:
        bprop = with_attribute_arguments(bprop, len(schema.inputs), attrs)
    return ascend.make_primitive(schema, attrs, dtypes, bprop)
