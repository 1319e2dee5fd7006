"""The rows of the benchmark."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..verify import calls

TOKENS = (1, 128, 2048)
HIDDEN, HEAD_DIM = 4096, 128
MODELS = {"7B": (11008, (32, 32)), "3-8B": (14336, (32, 8))}  # MLP width; heads of q and k

# Other forms of an operator, timed against unfused MindSpore only.
FORMS: dict[str, dict[str, dict[str, Any]]] = {
    "swiglu": {"packed": {"interleaved": False}, "interleaved": {"interleaved": True}},
    "rope": {
        "BHSD": {"layout": "BHSD"},
        "SBHD": {"layout": "SBHD"},
        "THD": {"layout": "THD"},
        "interleaved": {"interleaved": True},
        "positions": {"positions": "S"},
        "partial": {"rotary_dim": HEAD_DIM // 2},
    },
}


@dataclass(frozen=True)
class Case:
    operator: str
    model: str = "7B"
    tokens: int = 2048
    dtype: str = "float32"
    backward: bool = False  # forward plus backward
    form: str = ""

    def __str__(self) -> str:
        passes = "fwd+bwd" if self.backward else "fwd"
        return " ".join(
            filter(None, [self.operator, self.form, self.model, str(self.tokens), self.dtype, passes])
        )

    def call(self) -> calls.Call:
        width, heads = MODELS[self.model]
        options = FORMS[self.operator][self.form] if self.form else {}
        wide, narrow = [1, self.tokens, width], [1, self.tokens, HIDDEN]
        if self.operator == "swiglu":
            return (calls.swiglu_packed_call if self.form else calls.swiglu_call)(wide, self.dtype, **options)
        if self.operator == "rope":
            return calls.rope_call(
                1, self.tokens, heads, HEAD_DIM, self.dtype, table_dtype=self.dtype, **options
            )
        if self.operator == "swiglu_quant":
            return calls.swiglu_quant_call(wide, self.dtype)
        if self.operator == "linear_swiglu":
            return calls.linear_swiglu_call(narrow, width, self.dtype)
        return calls.rms_norm_call(narrow, self.dtype, residual=self.operator == "add_rms_norm")

    def trained_inputs(self, call: calls.Call) -> tuple[int, ...]:
        return (0, 1) if self.operator == "rope" else call.float_inputs


def all_cases() -> Iterator[Case]:
    both = (False, True)
    for operator in ("swiglu", "rope"):
        for model, tokens, dtype, backward in itertools.product(MODELS, TOKENS, calls.DTYPES, both):
            yield Case(operator, model, tokens, dtype, backward)
        for form, tokens, backward in itertools.product(FORMS[operator], TOKENS, both):
            yield Case(operator, "3-8B", tokens, "float32", backward, form)
    for operator, dtype, backward in itertools.product(("rms_norm", "add_rms_norm"), calls.DTYPES, both):
        yield Case(operator, dtype=dtype, backward=backward)
    for dtype in calls.DTYPES:
        yield Case("swiglu_quant", dtype=dtype)
    for tokens in TOKENS:
        yield Case("linear_swiglu", tokens=tokens)
    yield Case("linear_swiglu", tokens=128, backward=True)
