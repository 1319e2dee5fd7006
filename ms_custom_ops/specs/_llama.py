"""Sizes that several families are measured and tested at."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from random import Random

from ._call import DTYPES
from ._spec import Model, Row, Target

TOKENS = (1, 128, 2048)

MODELS = {"7B": Model(11008, 32, 32000), "3-8B": Model(14336, 8, 128256)}


def random_length(random: Random, most: int, *special: int) -> int:
    return random.choice(special) if random.choice([False, True]) else random.randint(0, most)


def random_shape(random: Random) -> tuple[int, int, int]:
    width = random_length(random, 70, 127, 128, 129, 257, 1000, 4099, 20011)
    return random.randint(0, 3), random.randint(1, 9), width


def grid_rows(first: Row, forms: list[str]) -> Iterator[Row]:
    """`first` at every size and dtype, then other forms of its operator against unfused MindSpore only."""
    defaults = {(2048, "float32", True), (128, "float32", False)}
    studies = {
        (2048, "float32", True): ("memory", "scaling"),
        (2048, "float32", False): ("busy_core", "pynative"),
    }
    for model, tokens, dtype, backward in itertools.product(MODELS, TOKENS, DTYPES, (False, True)):
        row = replace(first, model=model, tokens=tokens, dtype=dtype, backward=backward)
        key = (tokens, dtype, backward)
        yield replace(row, default=key in defaults, studies=studies.get(key, ())) if model == "7B" else row
    for form, tokens, backward in itertools.product(forms, TOKENS, (False, True)):
        yield Row(
            first.build, first.operator, "3-8B", tokens, "float32", backward, form, ("stream", "unfused")
        )


def grid_targets(name: str, over_unfused: float, over_compile: float) -> list[Target]:
    def main(row: Row, tokens: int = 2048) -> bool:
        return not row.form and row.tokens == tokens

    def plain(row: Row) -> bool:
        return main(row) and not row.backward and row.dtype != "bfloat16"

    def limited(row: Row) -> bool:
        return main(row) and row.dtype == "float32"

    def first(row: Row) -> bool:
        return plain(row) and limited(row) and row.model == "7B"

    return [
        Target(f"{name} over unfused, 7B, 2048, float32, fwd", over_unfused, "unfused", first),
        Target(f"{name} over torch.compile, 2048, float32 and float16, fwd", over_compile, "compile", plain),
        Target("The same for fwd+bwd, and for bfloat16", 1, "compile", lambda r: main(r) and not plain(r)),
        Target("Share of the streaming limit, 2048, float32: graph call", 0.85, "stream", limited),
        Target("The same for the kernel alone", 0.85, "stream", limited, "kernel"),
        Target("Kernel over torch.compile, 128 tokens", 1.5, "compile", lambda r: main(r, 128), "kernel"),
    ]
