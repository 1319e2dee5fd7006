"""Dropout whose masks come from MindSpore's default generator, which recomputation rewinds. It is not public.

An NPU has that built in. On a CPU, every random operator of MindSpore's keeps a state of its own, so the
backward pass of a recomputed cell would see another mask. There NumPy draws it, from the generator's state.
"""

import functools
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, ops

from .._mindspore import AtCompileTime
from .._mindspore.training import advance, default_generator, default_generator_in_graph
from ..runtime.staging import narrow

_ONE = Tensor(1, ms.int64)


def dropout(x: Tensor, p: float) -> Tensor:
    """Zeroes each element with probability p, and divides the others by 1 - p."""
    generator = _generator()  # for `mint` too, which a recomputed graph would have step it twice
    if not _on_cpu():
        return mint.nn.functional.dropout(x, p)
    seed, offset = advance(generator, _ONE)
    factors = _drawer(p)(ops.stop_gradient(x), seed, offset)
    return x * narrow(ops.stop_gradient(factors), x.dtype)


def _draw(p: float, like: Any, seed: Any, offset: Any) -> np.ndarray:
    random = np.random.default_rng([seed.item() % 2**64, offset.item()])
    return (random.random(like.shape, np.float32) >= p) * np.float32(1 / (1 - p))


@functools.cache
def _draw_in_graph(p: float) -> ops.Custom:
    def draw(like: np.ndarray, seed: np.ndarray, offset: np.ndarray) -> np.ndarray:
        return _draw(p, like, seed, offset)

    return ops.Custom(draw, lambda like, *_: like, ms.float32, "pyfunc")


_on_cpu = AtCompileTime("on_cpu", *[lambda: ms.get_context("device_target") == "CPU"] * 2)
_generator = AtCompileTime("default_generator", default_generator, default_generator_in_graph)
_drawer = AtCompileTime(
    "dropout_factors",
    lambda p: lambda *tensors: Tensor(_draw(p, *tensors)),
    lambda p: _draw_in_graph(p["value"]),
)
