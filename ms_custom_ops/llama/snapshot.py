"""Whether a model is still the one that filled a cache: its make-up at each step, and its values on request."""

import functools
import hashlib
import operator
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn

from .._mindspore import cells
from ..backends import choice
from ..layers.base import is_as_built
from ..layers.rope import RotaryEmbedding
from ..ops.matmul import matmul


class Snapshot:
    """A model's cells with their classes, attributes and hooks, and the address of every tensor that they hold.

    It compares objects by identity, and reads no value.
    """

    def __init__(self, model: Any) -> None:
        self.model, self.cells = model, list(cells.descendants(model).values())
        self.is_as_built = min(map(is_as_built, self.cells))  # unlike `all`, it asks every cell
        self.rotary = next((cell for cell in self.cells if isinstance(cell, RotaryEmbedding)), None)

        registries = [each for cell in (model, *self.cells) for each in cells.registries(cell)]
        attributes: list[Any] = list(map(vars, self.cells))
        self._sized = registries + attributes  # the model itself gains attributes as it is used
        ignored = cells.bookkeeping()
        entries: list[tuple[Any, Any]] = [(each, key) for each in registries for key in each]
        entries += [(each, key) for each in (vars(model), *attributes) for key in each.keys() - ignored]
        self._dicts, self._keys = zip(*entries, strict=True)
        self._values = list(map(dict.get, self._dicts, self._keys))
        self._kinds = {type(cell) for cell in self.cells}
        self.tensors = [x for x in self._values if isinstance(x, Tensor)]
        self._outline = self._outline_now()

    def holds(self) -> bool:
        values = map(dict.get, self._dicts, self._keys)
        return all(map(operator.is_, values, self._values)) and self._outline_now() == self._outline

    def _outline_now(self) -> tuple[Any, ...]:
        return (
            list(map(len, self._sized)),
            list(map(type, self.cells)),
            [kind.construct for kind in self._kinds],
            [x.data_ptr() for x in self.tensors],
            choice.requested(None),
        )


def checksum(model: nn.Cell) -> bytes:
    """Of all weights, which an optimiser changes in place. A matrix is read where it lies, as one product."""
    on_cpu = ms.get_context("device_target") == "CPU"
    results = [
        matmul(_probe(x.shape[1], ms.float32 if on_cpu else x.dtype), x, b_transposed=True)
        if x.ndim == 2 and x.dtype in (ms.float32, ms.float16, ms.bfloat16)
        else x
        for x in model.get_parameters()
    ]
    return hashlib.sha256(b"".join(x.asnumpy().tobytes() for x in results)).digest()


@functools.lru_cache(maxsize=16)
def _probe(width: int, dtype: Any) -> Tensor:
    return Tensor(np.random.default_rng(0).uniform(1, 2, (1, width)).astype(np.float32), dtype)
