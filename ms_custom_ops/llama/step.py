"""One step of decoding, through the model's own cells: more tokens into the cache, and the next token's logits out.

There are at most two graphs for a batch size. One takes any number of tokens and any cache. MindSpore infers
its shapes again at each call, which on a CPU costs as much as a small model's arithmetic. So the other takes
one token and a cache of FIXED_SLOTS.
"""

import functools
import math
import mmap
import weakref
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from .. import _mindspore
from ..backends import choice
from ..layers.base import OwnPrecision
from ..layers.dense import is_altered, runs_on_host
from ..ops.attention import cached_attention
from ..ops.staging import narrow, widen
from .head import tied_logits

FIXED_SLOTS, MOST_FIXED_ROWS = 8192, 16


class Cache:
    """Each layer's keys and values, [B, slots, key-value heads, D], of which `length` slots are written.

    `real` is false for the slots that padding will take.
    """

    def __init__(self, model: Any, real: np.ndarray) -> None:
        # Only our own kernel's time is independent of the slots that are still empty.
        self.is_fixed = (
            runs_on_host(model.backend) and len(real) <= MOST_FIXED_ROWS and real.shape[1] <= FIXED_SLOTS
        )
        if self.is_fixed:
            real = np.pad(real, ((0, 0), (0, FIXED_SLOTS - real.shape[1])))
        config, dtype = model.config, next(model.get_parameters()).dtype
        shape = (*real.shape, config.num_key_value_heads, config.head_dim)
        self.buffers = ms.mutable(tuple(_zeros(shape, dtype) for _ in range(2 * len(model.model.layers))))
        self.segments, self.length, self.step = _int32(real - 1), 0, _stepper(model)

    def extend(self, ids: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Adds these tokens, and gives the logits after the last, [B, vocab]."""
        return self.step(ids, positions, self)

    def inputs(self, ids: np.ndarray, positions: np.ndarray) -> tuple[Any, ...]:
        """The arguments of the step that adds these tokens."""
        end = self.length + ids.shape[1]
        slots = np.moveaxis(np.mgrid[: len(ids), self.length : end], 0, -1)
        return *map(_int32, (ids, positions, slots, [end])), self.segments, self.buffers

    def any_inputs(self) -> tuple[Any, ...]:
        batch, _, *heads = self.buffers[0].shape
        ids, slots = (Tensor(shape=[batch, None, *rest], dtype=ms.int32) for rest in ([], [2]))
        buffer = Tensor(shape=[batch, None, *heads], dtype=self.buffers[0].dtype)
        return ids, ids, slots, _int32([0]), ids, ms.mutable((buffer,) * len(self.buffers))


def _zeros(shape: tuple[int, ...], dtype: Any) -> Tensor:
    if ms.get_context("device_target") != "CPU":
        return ops.zeros(shape, dtype)
    element = np.dtype(str(dtype).lower())
    pages = mmap.mmap(-1, math.prod(shape) * element.itemsize, mmap.MAP_PRIVATE)  # no memory until written
    return Tensor.from_numpy(np.frombuffer(pages, element).reshape(shape))


def _int32(values: Any) -> Tensor:
    return Tensor.from_numpy(np.array(values, np.int32, order="C"))


class _StoreAndAttend(OwnPrecision):
    def construct(
        self,
        keys: Tensor,
        values: Tensor,
        slots: Tensor,
        segments: Tensor,
        length: Tensor,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        scale: float,
        window: int | None,
        backend: str | None,
    ) -> Tensor:
        dtype = keys.dtype
        new = slots, narrow(k, dtype), narrow(v, dtype)
        mixed = cached_attention(
            narrow(q, dtype),
            keys,
            values,
            segments,
            length,
            *new,
            scale=scale,
            window=window,
            backend=backend,
        )
        return narrow(mixed, q.dtype)


class _Step(nn.Cell):
    def __init__(self, model: Any) -> None:
        super().__init__(auto_prefix=False)
        # Not as children: each call of a graph sets an attribute on every cell below it, which takes milliseconds.
        self.__dict__.update(trunk=model.model, head=getattr(model, "lm_head", None))
        self.store_and_attend = _StoreAndAttend()

    def construct(
        self, ids: Tensor, positions: Tensor, slots: Tensor, length: Tensor, segments: Tensor, buffers: Any
    ) -> Tensor:
        # Layers get functions: `to_float` would cast tensors on their way in, and the copies be written.
        caches = [
            ops.partial(self.store_and_attend, buffers[index], buffers[index + 1], slots, segments, length)
            for index in range(0, len(buffers), 2)
        ]
        last = self.trunk(ids, positions, None, caches)[:, -1:]
        if self.head is None:
            return widen(tied_logits(last, self.trunk.embed_tokens.weight, self.trunk.norm.backend))
        return widen(self.head(last))


class _Stepper:
    """Compiled in PyNative mode too, unless the model has a hook or a cell whose Python must run."""

    def __init__(self, model: Any, eager: bool) -> None:
        self.any_shapes, self.fixed_shapes, self.eager = _Step(model), _Step(model), eager

    def __call__(self, ids: np.ndarray, positions: np.ndarray, cache: Cache) -> np.ndarray:
        inputs = cache.inputs(ids, positions)
        if self.eager:
            logits = self.any_shapes(*inputs)
        elif cache.is_fixed and ids.shape[1] == 1 and cache.length:
            logits = self.fixed_shapes.compile_and_run(*inputs)
        else:
            if cache.is_fixed:  # now, so that no later call has to
                self.fixed_shapes.compile(*cache.inputs(ids[:, :1], positions[:, :1]))
            self.any_shapes.set_inputs(*cache.any_inputs())
            logits = self.any_shapes.compile_and_run(*inputs)
        cache.length += ids.shape[1]
        return logits.asnumpy()[:, 0]


_steppers: weakref.WeakKeyDictionary[nn.Cell, tuple[Any, ...]] = weakref.WeakKeyDictionary()


def _stepper(model: Any) -> Callable[[np.ndarray, np.ndarray, Cache], np.ndarray]:
    """The model's own, made anew whenever something has changed that a graph would hold as a constant."""
    model.check_names_and_refresh_name()  # an adapter's parameters have the same names in every layer
    cells = [cell for _, cell in model.cells_and_names() if cell is not model]
    eager = ms.get_context("mode") == ms.PYNATIVE_MODE and any(map(_is_foreign, cells))
    parts = [part for cell in cells for part in _parts(cell)]
    state = [eager, choice.requested(None), *(part if _is_scalar(part) else id(part) for part in parts)]
    if model not in _steppers or _steppers[model][0] != state:
        model.init_parameters_data()
        _steppers[model] = state, _Stepper(model, eager), parts  # the parts are kept, so no id is used again
    return _steppers[model][1]


def _is_foreign(cell: nn.Cell) -> bool:
    ours = type(cell).__module__.startswith("ms_custom_ops.")
    return is_altered(cell) or not (ours or type(cell) in (nn.Dense, nn.CellList))


def _is_scalar(value: Any) -> bool:
    return isinstance(value, bool | int | float | str)


def _parts(cell: nn.Cell) -> list[Any]:
    own = [vars(cell)[name] for name in sorted(vars(cell).keys() - _names_in_every_cell())]
    constants = [value for value in own if _is_scalar(value) or isinstance(value, Tensor) or callable(value)]
    training = cell.training and _is_foreign(cell)
    return [cell, training, *cell.get_parameters(False), *_mindspore.hooks(cell), *constants]


@functools.cache
def _names_in_every_cell() -> set[str]:
    return set(vars(nn.Cell()))
