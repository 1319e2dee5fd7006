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
from .._mindspore.training import advance, generator_for_graphs, npu_dropout
from ..runtime.staging import in_graph, narrow

_ONE = Tensor(1, ms.int64)
_NPU_STEP = Tensor(12, ms.int64)  # how far `mint`'s dropout moves the generator


def dropout(x: Tensor, p: float) -> Tensor:
    """Zeroes each element with probability p, and divides the others by 1 - p."""
    if not _on_cpu():
        if not in_graph():
            return mint.nn.functional.dropout(x, p)
        seed, offset = advance(_generator(), _NPU_STEP)
        return _npu_dropout()(x, p, seed, offset)[0]
    if in_graph():
        seed, offset = advance(_generator(), _ONE)
        factors = ops.stop_gradient(_drawer(p)(ops.stop_gradient(x), seed, offset))
    else:
        factors = _draw_eagerly(p, x)
    return x * narrow(factors, x.dtype)


def _draw(p: float, like: Any, seed: Any, offset: Any) -> np.ndarray:
    random = np.random.default_rng([seed.item() % 2**64, offset.item()])
    return (random.random(like.shape, np.float32) >= p) * np.float32(1 / (1 - p))


def _draw_eagerly(p: float, like: Tensor) -> Tensor:
    """On a CPU, MindSpore 2.7.1 does not step its generator eagerly, so this sets the state."""
    seed, offset = ms.get_rng_state().asnumpy().view(np.int64)
    ms.set_rng_state(Tensor(np.array([seed, offset + 1]).view(np.uint8)))
    return Tensor(_draw(p, like, seed, offset))


@functools.cache
def _draw_in_graph(p: float) -> ops.Custom:
    def draw(like: np.ndarray, seed: np.ndarray, offset: np.ndarray) -> np.ndarray:
        return _draw(p, like, seed, offset)

    return ops.Custom(draw, lambda like, *_: like, ms.float32, "pyfunc")


def _device_is_cpu() -> bool:
    return ms.get_context("device_target") == "CPU"


_on_cpu = AtCompileTime("on_cpu", _device_is_cpu, _device_is_cpu)
_generator = AtCompileTime("dropout_generator", generator_for_graphs, generator_for_graphs)
_npu_dropout = AtCompileTime("npu_dropout", npu_dropout, npu_dropout)
_drawer = AtCompileTime("dropout_factors", _draw_in_graph, lambda p: _draw_in_graph(p["value"]))
