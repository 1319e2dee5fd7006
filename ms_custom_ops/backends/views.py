"""Keeps a compiled graph on an NPU from reading a tensor with the strides of an earlier view.

MindSpore describes an operator's inputs to CANN anew only while one of them is a view. A plain tensor that
follows a view just gets its address swapped in. So once a graph has been given a view, plain tensors of that
shape and dtype enter graphs as views of themselves, which copies nothing.
"""

import functools
import operator
from typing import Any

from mindspore import Parameter, Tensor

from .. import _mindspore
from .._mindspore import npu

_viewed: set[tuple[tuple[int, ...], int]] = set()  # shapes, with the size of an element


def is_view(x: Tensor) -> bool:
    """Whether x is a part of its storage, or out of order. MindSpore cannot tell a reshaped whole tensor."""
    return x.nbytes > 0 and (not x.is_contiguous() or x.untyped_storage().size() > x.nbytes)


@functools.cache
def guard_against_views() -> None:
    """Call it on an NPU, before a graph with one of our operators first runs. It lasts for the process."""
    npu.around_graphs(_as_given_before, _with_plain_gradients)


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
