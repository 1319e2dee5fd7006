"""Keeps a compiled graph on an NPU from reading a tensor with the strides of an earlier view.

MindSpore describes an operator's inputs to CANN anew only while one of them is a view. A plain tensor that
follows a view just gets its address swapped in. So once a graph has been given a view, plain tensors of that
shape and dtype enter graphs as views of themselves, which copies nothing.

Until that guard is installed, our kernels refuse views (op_impl/common/aot/unguarded_views.h).
"""

import functools
import operator
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import mindspore as ms
from mindspore import Parameter, Tensor, nn

from .. import _mindspore
from .._mindspore import npu
from .._mindspore.names import MissingNameError
from . import library

_viewed: set[tuple[tuple[int, ...], int]] = set()  # shapes, with the size of an element


def is_view(x: Tensor) -> bool:
    """Whether x is a part of its storage, or out of order. MindSpore cannot tell a reshaped whole tensor."""
    return x.nbytes > 0 and (not x.is_contiguous() or x.untyped_storage().size() > x.nbytes)


def guard_against_views() -> None:
    """On an NPU, let this process's graphs take views. Elsewhere it does nothing.

    Compiling one of our operators calls it. A process that only loads a MindIR file has to call it itself.
    """
    if ms.get_context("device_target") == "Ascend":
        _install()


def refuse_bytecode_capture() -> None:
    """That mode starts its graphs past the guard. It catches the error, and runs our code eagerly."""
    if ms.get_context("device_target") == "Ascend" and npu.end_bytecode_capture():
        reason = (
            'ms_custom_ops: on an NPU, the graphs of capture_mode="bytecode" misread a tensor that follows a '
            'view, so from now on such functions run eagerly. capture_mode="ast" compiles them.'
        )
        warnings.warn(reason, stacklevel=1)
        _mindspore.keep_from_bytecode_capture(str(library.NATIVE_DIR.parent), *_our_constructs(nn.Cell))
        raise RuntimeError(reason)


def _our_constructs(kind: Any) -> Iterator[Callable[..., Any]]:
    if kind.__module__.startswith("ms_custom_ops.") and "construct" in vars(kind):
        yield vars(kind)["construct"]
    for subclass in kind.__subclasses__():
        yield from _our_constructs(subclass)


@functools.cache
def _install() -> None:
    try:
        npu.around_graphs(_as_given_before, _with_plain_gradients)
    except MissingNameError as error:
        warnings.warn(str(error), stacklevel=3)
    else:
        library.load("cpu").dll.mco_admit_views()


def _as_given_before(value: Any) -> Any:
    if isinstance(value, tuple | list | dict):
        return _with_items_as_given_before(value)
    if not isinstance(value, Tensor) or isinstance(value, Parameter):
        return value
    kind = value.shape, value.itemsize
    if is_view(value):
        _viewed.add(kind)
    elif kind in _viewed:
        return value.view(value.shape)
    return value


def _with_items_as_given_before(container: Any) -> Any:
    """The same object if no item changes: a graph may write to a list."""
    items = container.values() if isinstance(container, dict) else container
    given = [_as_given_before(item) for item in items]
    if all(map(operator.is_, given, items)):
        return container
    if isinstance(container, dict):
        return dict(zip(container, given, strict=True))
    return given if isinstance(container, list) else tuple(given)


def _with_plain_gradients(result: Any) -> None:
    """A backward graph gets plain zeros for a result that nothing uses, so its views are copied instead."""
    if isinstance(result, tuple | list | dict):
        for item in result.values() if isinstance(result, dict) else result:
            _with_plain_gradients(item)
    elif isinstance(result, Tensor) and _mindspore.requires_grad(result):
        result.register_hook(_plain)


def _plain(gradient: Tensor | None) -> Tensor | None:
    return gradient.clone() if gradient is not None and is_view(gradient) else gradient
