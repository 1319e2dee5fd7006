"""Tuples of tensors, for the operators that take lists."""

from collections.abc import Hashable, Iterable
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from .staging import in_graph

LONGEST_LIST = 192  # as in tiling/adam_w_tiling.h

Tensors = tuple[Tensor, ...]
Indices = tuple[int, ...]
Description = tuple[tuple[int, ...], Any]  # a shape and a dtype, which is None for anything but a tensor


def batches(keys: Iterable[Hashable]) -> tuple[Indices, ...]:
    """The positions of equal keys, in lists that one launch takes."""
    alike: dict[Hashable, list[int]] = {}
    for index, key in enumerate(keys):
        alike.setdefault(key, []).append(index)
    return tuple(
        tuple(indices[start : start + LONGEST_LIST])
        for indices in alike.values()
        for start in range(0, len(indices), LONGEST_LIST)
    )


def pick(tensors: Tensors, indices: Indices) -> Tensors:
    """A comprehension would take a graph a minute to compile for a few hundred tensors."""
    if indices[-1] - indices[0] < len(indices):
        return tensors[indices[0] : indices[-1] + 1]
    if in_graph():
        return _map(ops.partial(_item, tensors), indices)
    return tuple([tensors[index] for index in indices])


_map = ops.HyperMap()


def _item(tensors: Tensors, index: int) -> Tensor:
    return tensors[index]


def describe_eagerly(tensors: Iterable[Any]) -> list[Description]:
    return [(x.shape, x.dtype) if isinstance(x, Tensor) else ((), None) for x in tensors]


def describe_in_graph(tensors: dict[str, Any]) -> list[Description]:
    """Of a tuple, as a `AtCompileTime` function receives it."""
    return [
        (tuple(shape), dtype.element_type()) if isinstance(dtype, ms.dtype.TensorType) else ((), None)
        for shape, dtype in zip(tensors["shape"], tensors["dtype"], strict=True)
    ]
