"""The residual sum."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..verify.float64 import RELATIVE, Array, Expected, widened
from . import DTYPES, Call, Kernel, Spec, normal
from ._llama import random_length


def residual_add(a: Array, b: Array) -> list[Expected]:
    return [Expected(a + b, RELATIVE * np.abs(a + b))]


class ResidualAdd(Call):
    name = "residual_add"

    @property
    def function(self) -> Callable[..., Any]:
        from ..ops.add import add

        return add

    def gradient_launch(self, douts: list[Array], outputs: list[Array]) -> None:
        return None

    def expected_grads(self, douts: list[Array]) -> list[Expected]:
        return [Expected(dy, np.zeros_like(dy)) for dy in widened(douts * 2)]

    def in_torch(self, *inputs: Any) -> Any:
        return inputs[0] + inputs[1]


def residual_add_call(shape: Sequence[int], dtype: str) -> Call:
    return ResidualAdd([normal(shape, dtype, seed) for seed in (0, 1)])


SPEC = Spec(
    kernels={"residual_add": Kernel(residual_add)},
    samples=lambda d: [residual_add_call([67, 3001], d)],
    unusual=lambda: [residual_add_call([2, 9], "float32")],
    large={"residual_add": lambda d, n: residual_add_call([n, 4001], d)},
    random=lambda random: residual_add_call([random_length(random, 40, 97, 9001)], random.choice(DTYPES)),
)
