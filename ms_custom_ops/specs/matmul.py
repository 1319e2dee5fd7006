"""The CPU kernels' matrix product."""

import math
from collections.abc import Callable
from random import Random
from typing import Any

import numpy as np

from ..verify.float64 import RELATIVE, Array, Expected, widened
from . import DTYPES, Call, Kernel, Row, Spec, normal
from ._llama import MODELS, random_length


def _rows(x: Array) -> Array:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def matmul(a: Array, b: Array, a_transposed: bool, b_transposed: bool) -> list[Expected]:
    a, b = _rows(a).T if a_transposed else a, b.T if b_transposed else _rows(b)
    return [Expected(a @ b, RELATIVE * (np.abs(a) @ np.abs(b)))]


class Matmul(Call):
    name = "matmul"

    @property
    def function(self) -> Callable[..., Any]:
        from ..ops.matmul import matmul

        return matmul

    def gradient_launch(self, douts: list[Array], outputs: list[Array]) -> None:
        return None

    def expected_grads(self, douts: list[Array]) -> list[Expected]:
        (dy, a, b), (flip_a, flip_b) = widened([*douts, *self.launch().inputs]), self.options.values()
        da = matmul(b, dy, flip_b, True) if flip_a else matmul(dy, b, False, not flip_b)
        db = matmul(dy, a, True, flip_a) if flip_b else matmul(a, dy, not flip_a, False)
        return da + db

    def in_torch(self, *inputs: Any) -> Any:
        a, b = (x.T if flip else x for x, flip in zip(inputs, self.options.values(), strict=True))
        return a @ b


def matmul_call(
    rows: int, columns: int, depth: int, dtype: str, flip_a: bool = False, flip_b: bool = True
) -> Call:
    a = normal([depth, rows] if flip_a else [rows, depth], dtype, 0)
    b = normal([columns, depth] if flip_b else [depth, columns], dtype, 1, max(depth, 1) ** -0.5)
    return Matmul([a, b], {"a_transposed": flip_a, "b_transposed": flip_b})


def _random(random: Random) -> Call:
    rows, columns, depth = (random_length(random, 40, 1, 97, 289, 800) for _ in range(3))
    flip_a, flip_b = (random.choice([False, True]) for _ in range(2))
    return matmul_call(rows, columns, depth, random.choice(DTYPES), flip_a, flip_b)


def _row(row: Row) -> Call:
    model = MODELS[row.model]
    return matmul_call(row.tokens, model.hidden, model.hidden, row.dtype)


SPEC = Spec(
    kernels={"matmul": Kernel(matmul, summed=(0,))},
    samples=lambda d: [matmul_call(67, 301, 333, d)],
    small={"matmul": lambda d, n: matmul_call(n, 23, 40, d)},
    unusual=lambda: [
        matmul_call(5, 3, 7, "float32", True, False),
        Matmul(
            [normal(shape, "float32", 0) for shape in ([2, 3, 7], [4, 7])],
            {"a_transposed": False, "b_transposed": True},
        ),
    ],
    large={"matmul": lambda d, n: matmul_call(n, 400, 530, d)},
    random=_random,
    rows=[
        Row(_row, "matmul", tokens=tokens, backward=tokens > 1, peers=("unfused", "torch"))
        for tokens in (1, 128, 2048)
    ],
)
