"""The embedding's lookup."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..verify.float64 import RELATIVE, Array, Expected, widened
from . import DTYPES, Call, Kernel, Spec, normal
from ._llama import random_length


def lookup(table: Array, ids: Array) -> list[Expected]:
    inside = (ids >= 0) & (ids < len(table))
    rows = np.where(inside[..., None], table[ids * inside], np.nan)
    return [Expected(rows, np.zeros_like(rows))]


class Lookup(Call):
    name = "lookup"
    returns = ("float32",)

    @property
    def function(self) -> Callable[..., Any]:
        from ..ops.lookup import lookup

        return lookup

    def gradient_launch(self, douts: list[Array], outputs: list[Array]) -> None:
        return None

    def expected_grads(self, douts: list[Array]) -> list[Expected]:
        dy, table, ids = widened([*douts, *self.launch().inputs])
        chosen = (ids[..., None] == np.arange(len(table))).reshape(-1, len(table)).T
        dy = dy.reshape(-1, table.shape[1])
        return [Expected(chosen @ dy, RELATIVE * (chosen @ np.abs(dy)))]

    def in_torch(self, *inputs: Any) -> Any:
        return inputs[0][inputs[1]]


def lookup_call(count: int, width: int, dtype: str, index: str = "int32") -> Call:
    return Lookup(
        [normal([11, width], dtype, 0), np.random.default_rng(1).integers(0, 11, [count, 2]).astype(index)]
    )


SPEC = Spec(
    kernels={"lookup": Kernel(lookup)},
    samples=lambda d: [lookup_call(67, 1001, d)],
    unusual=lambda: [Lookup([normal([3, 5], "bfloat16", 0), np.array([2, -1, 3, 2, 2**40])])],
    random=lambda random: lookup_call(
        random_length(random, 40, 97),
        random_length(random, 40, 531),
        random.choice(DTYPES),
        random.choice(["int32", "int64"]),
    ),
)
