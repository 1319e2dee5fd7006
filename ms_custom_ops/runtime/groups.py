"""The devices that share a vocabulary, each with an equal run of its entries."""

import functools
from typing import Any, NamedTuple

import mindspore as ms
from mindspore import Tensor, communication, ops

from .._mindspore import AtCompileTime, splits_graphs


class Group(NamedTuple):
    name: str  # of a communication group
    place: int  # of this device's share, among all
    size: int
    # Under semi_auto_parallel, the gradient of a tensor that several devices hold is the sum of theirs.
    # Elsewhere, each device has all of it.
    partial_gradients: bool = False


def _find(caller: str, group: Any, partial_gradients: bool) -> tuple[Any, ...] | None:
    if group is None or isinstance(group, tuple):  # from `sharded`
        return group
    if not isinstance(group, str):
        raise TypeError(f"{caller}: group is {group!r}, but needs to be the name of a communication group")
    size = communication.get_group_size(group)
    return (group, communication.get_rank(group), size, partial_gradients) if size > 1 else None


def _find_eagerly(caller: str, group: Any, shared: Any, axis: int) -> tuple[Any, ...] | None:
    found = _find(caller, group, False)
    if found and isinstance(shared, Tensor) and shared.ndim > 0:
        _require_equal_shares(caller, found[0], shared.shape[axis])
    return found


@functools.cache
def _require_equal_shares(caller: str, group: str, length: int) -> None:
    lengths = [int(each) for each in ops.AllGather(group)(Tensor([length], ms.float32)).asnumpy()]
    if len(set(lengths)) > 1:
        raise ValueError(
            f"{caller}: the ranks of group {group!r} hold {lengths} entries of the vocabulary, but need equal "
            "shares. Pad the vocabulary to a multiple of their number."
        )


# Of the caller's name, its `group`, and the tensor whose `axis` is shared. Returns the fields of a Group as a
# plain tuple, which a graph can pass on, or None for a device on its own.
find_group = AtCompileTime(
    "find_group",
    _find_eagerly,
    lambda caller, group, _shared, _axis: _find(caller["value"], group["value"], splits_graphs()),
)
