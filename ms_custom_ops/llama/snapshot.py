"""Whether a model is still the one that filled a cache: its make-up at each step, and its values on request."""

import hashlib
import math
import operator
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint

from .._mindspore import cells
from ..backends import choice
from ..layers.base import is_as_built
from ..layers.rope import RotaryEmbedding

_FIXED_POINT = 2.0**40  # on an NPU, a weight counts in steps of 1e-12
_PIECE = 2**24  # elements that are widened at a time


class Snapshot:
    """A model's cells with their classes, attributes and hooks, and the address of every tensor that they hold.

    `holds` compares objects by identity, and reads no value.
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

    def checksum(self) -> bytes:
        """Of the tensors' values, which an optimiser changes in place."""
        digest = hashlib.sha256()
        for x in self.tensors:
            for part in _summary(x):
                digest.update(part.tobytes())
        return digest.digest()


def _summary(x: Tensor) -> list[np.ndarray]:
    """Hashing a matrix is slow, so it gives the sums of its rows and its columns, as integers, which do not round."""
    if x.ndim != 2 or not x.size or x.dtype not in (ms.float32, ms.float16, ms.bfloat16):
        return [x.asnumpy()]
    if ms.get_context("device_target") == "CPU":
        values = np.ascontiguousarray(x.asnumpy())
        bits = values.view(f"u{math.gcd(values[0].nbytes, 8)}")
        return [bits.sum(axis, np.uint64) for axis in (0, 1)]
    sums, rows = [], max(_PIECE // x.shape[1], 1)
    for start in range(0, x.shape[0], rows):  # MindSpore 2.7.1 cannot view a float's bits
        fixed = (x[start : start + rows].to(ms.float32) * _FIXED_POINT).to(ms.int64)
        sums += [mint.sum(fixed, axis) for axis in (0, 1)]
    return [mint.cat(sums).asnumpy()]
