"""The square of the gradients' norm, also where semi_auto_parallel leaves each device a slice of them."""

import math
from collections.abc import Sequence
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops
from mindspore.communication import get_group_size

from .._mindspore import AtCompileTime, splits_graphs
from ..ops.adam_w import sum_of_squares
from ..runtime.lists import Description, Indices, Tensors, batches, describe_eagerly, describe_in_graph, pick
from ..runtime.spelled_out import spell_out

Sizes = tuple[int | None, ...]


def global_squares(
    gradients: Tensors, counted: Indices, lists: tuple[Indices, ...], whole_sizes: Sizes, backend: str | None
) -> Tensor:
    """Of the gradients at `counted`. `lists` divides those among launches, for a device that has whole ones.

    `whole_sizes` has each weight's elements before it was split over devices, or None if that is unknown.
    """
    if not counted:
        return ops.zeros((), ms.float32)
    over_devices = _over_devices(whole_sizes, counted, backend)
    if over_devices is not None:
        return over_devices(*pick(gradients, counted))
    total = sum_of_squares(pick(gradients, lists[0]), backend)
    for indices in lists[1:]:
        total = total + sum_of_squares(pick(gradients, indices), backend)
    return total


def _own_share(gradients: Tensors, whole_sizes: Sizes, backend: str | None) -> Tensor:
    total = None
    for indices, copies in _plan(gradients, whole_sizes):
        part = sum_of_squares(pick(gradients, indices), backend)
        part = part if copies == 1 else part / copies
        total = part if total is None else total + part
    return total


def _launches(gradients: Sequence[Description], whole_sizes: Any) -> tuple[tuple[Indices, int], ...]:
    """The gradients of each launch, and how many devices hold the same slices of them."""
    devices, sizes = get_group_size(), zip(gradients, whole_sizes, strict=True)
    copies = [devices * math.prod(shape) // whole for (shape, _), whole in sizes]
    keys = zip([dtype for _, dtype in gradients], copies, strict=True)
    return tuple((indices, copies[indices[0]]) for indices in batches(keys))


_plan = AtCompileTime(
    "plan_gradient_norm",
    lambda gradients, sizes: _launches(describe_eagerly(gradients), sizes),
    lambda gradients, sizes: _launches(describe_in_graph(gradients), sizes["value"]),
)


def _summation(whole_sizes: Sizes, backend: str | None) -> Any:
    """A function of the gradients that sums over all devices, or None if MindSpore splits no weight."""
    if not splits_graphs():
        return None
    if ms.get_auto_parallel_context("pipeline_stages") > 1:
        raise RuntimeError("AdamW: pipeline stages are not supported. Use one of MindSpore's optimisers.")
    if None in whole_sizes:
        raise RuntimeError(
            "AdamW: the weights were already split over devices when the optimiser was made, so it cannot "
            "know how many devices hold each slice. Make it before the model is first compiled."
        )
    all_reduce = ops.AllReduce()

    def summed(gradients: Tensors) -> Tensor:
        return all_reduce(_own_share(gradients, whole_sizes, backend).reshape(1))

    def shape(*_: Any) -> Any:
        return [1]

    def dtype(*_: Any) -> Any:
        return ms.dtype.TensorType(ms.float32)

    # A Morph is expanded after the graph is split, so its function sees the shapes of the slices.
    return ops.Morph(spell_out(summed, len(whole_sizes)), shape, dtype)


def _refuse_eager_splits(*_: Any) -> None:
    if splits_graphs():
        raise RuntimeError(
            "AdamW: under semi_auto_parallel a step must be part of a graph, or the devices' weights would drift "
            "apart. For an eager job, reset the parallel mode, and reduce the gradients or pass group."
        )


_over_devices = AtCompileTime(
    "sum_over_devices",
    _refuse_eager_splits,
    lambda sizes, counted, backend: _summation(
        tuple(sizes["value"][i] for i in counted["value"]), backend["value"]
    ),
)
