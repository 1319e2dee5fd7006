"""SwiGLU, on two tensors or on one packed tensor."""

from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import Any

import numpy as np

from ..verify.float64 import UNDERFLOW, Array, Expected, terms
from . import DTYPES, Call, Kernel, Launch, Modelled, Option, Profiled, Row, Spec, Target, Tensor, normal
from ._llama import MODELS, Model, grid_rows, grid_targets, random_shape


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _through_sigmoid(result: Expected, gate: Array, *factors: Array) -> Expected:
    """Allow for a sigmoid, or a partial product, that underflows before the other factors multiply it."""
    scale = np.prod([np.clip(np.abs(gate), 1, 128), *[np.maximum(np.abs(x), 1) for x in factors]], axis=0)
    return Expected(result.value, result.bound + UNDERFLOW * scale)


def swiglu(gate: Array, up: Array) -> list[Expected]:
    return [_through_sigmoid(terms(gate * _sigmoid(gate) * up), gate, up)]


def swiglu_grad(dy: Array, gate: Array, up: Array) -> list[Expected]:
    s = _sigmoid(gate)
    dgate = terms(dy * up * s, dy * up * s * gate * _sigmoid(-gate))
    return [_through_sigmoid(dgate, gate, up, dy), *swiglu(gate, dy)]


def unpack(x: Any, interleaved: bool) -> tuple[Any, Any]:
    half = x.shape[-1] // 2
    return (x[..., 0::2], x[..., 1::2]) if interleaved else (x[..., :half], x[..., half:])


def pack(a: Array, b: Array, interleaved: bool) -> Array:
    return np.stack([a, b], -1 if interleaved else -2).reshape(*a.shape[:-1], 2 * a.shape[-1])


def swiglu_packed(x: Array, interleaved: bool) -> list[Expected]:
    return swiglu(*unpack(x, interleaved))


def swiglu_packed_grad(dy: Array, x: Array, interleaved: bool) -> list[Expected]:
    a, b = swiglu_grad(dy, *unpack(x, interleaved))
    return [Expected(pack(a.value, b.value, interleaved), pack(a.bound, b.bound, interleaved))]


def torch_swiglu(gate: Any, up: Any) -> Any:
    import torch

    return torch.nn.functional.silu(gate) * up


class Swiglu(Call):
    name = "swiglu"

    def in_torch(self, *inputs: Any) -> Any:
        return torch_swiglu(*inputs)


class SwigluPacked(Call):
    name = "swiglu_packed"

    def in_torch(self, *inputs: Any) -> Any:
        return torch_swiglu(*unpack(inputs[0], self.options["interleaved"]))

    def in_mindspore(self, backend: str) -> dict[str, Callable[..., Any]]:
        from mindspore import ops

        return {"built-in": ops.swiglu} if backend == "ascend" else {}  # which takes only packed halves


def swiglu_call(shape: Sequence[int], dtype: str) -> Call:
    return Swiglu([normal(shape, dtype, 1, 3), normal(shape, dtype, 2)])


def swiglu_packed_call(shape: Sequence[int], dtype: str, interleaved: bool = False) -> Call:
    """`shape` is the output's."""
    return SwigluPacked([normal([*shape[:-1], 2 * shape[-1]], dtype, 1, 3)], {"interleaved": interleaved})


def _random(random: Random) -> Call:
    shape, dtype = random_shape(random), random.choice(DTYPES)
    if random.choice([False, True]):
        return swiglu_packed_call(shape, dtype, random.choice([False, True]))
    return swiglu_call(shape, dtype)


def _row(row: Row) -> Call:
    shape = [1, row.tokens, MODELS[row.model].features]
    if row.form:
        return swiglu_packed_call(shape, row.dtype, row.form == "interleaved")
    return swiglu_call(shape, row.dtype)


def _packed(x: Tensor, interleaved: bool) -> list[Launch]:
    return [Launch("swiglu_packed", [x], [interleaved])]


def _packed_grad(x: Tensor, interleaved: bool) -> list[Launch]:
    dy = Tensor((*x.shape[:-1], x.shape[-1] // 2), x.dtype)
    return [Launch("swiglu_packed_grad", [dy, x], [interleaved])]


def _unfused(x: Tensor, warm_l2: bool) -> list[Launch]:
    return [Launch("sigmoid", [x]), *[Launch("multiply", [x, x])] * 2]


def _modelled(model: Model, tokens: int) -> Iterator[Modelled]:
    for grad in ("", "_grad"):
        packed = f"swiglu_packed{grad}", (1, tokens, 2 * model.features)
        yield Modelled(f"swiglu{grad}", (1, tokens, model.features), share=0.9, swept=True)
        yield Modelled(*packed, share=0.9, swept=not grad)
        yield Modelled(*packed, {"interleaved": True}, share=0.75)


INTERLEAVED = Option("interleaved", "pair neighbouring channels")

SPEC = Spec(
    kernels={
        "swiglu": Kernel(swiglu),
        "swiglu_grad": Kernel(swiglu_grad),
        "swiglu_packed": Kernel(swiglu_packed),
        "swiglu_packed_grad": Kernel(swiglu_packed_grad),
    },
    samples=lambda d: [
        swiglu_call([2, 53, 1001], d),
        swiglu_packed_call([67, 92], d),
        swiglu_packed_call([67, 92], d, interleaved=True),
    ],
    small={
        "swiglu": lambda d, n: swiglu_call([2, n, 92], d),
        "packed": lambda d, n: swiglu_packed_call([2, n, 37], d),
        "packed_interleaved": lambda d, n: swiglu_packed_call([n, 37], d, interleaved=True),
    },
    unusual=lambda: [
        swiglu_call([], "float32"),
        swiglu_call([2, 1, 3, 1, 2, 3], "float32"),
        swiglu_packed_call([3, 0], "float32"),
    ],
    large={
        "swiglu": lambda d, n: swiglu_call([n, 4099], d),
        "packed": lambda d, n: swiglu_packed_call([n, 4099], d),
        "packed_interleaved": lambda d, n: swiglu_packed_call([n, 4099], d, interleaved=True),
    },
    random=_random,
    streams=True,
    rows=list(grid_rows(Row(_row, "swiglu"), ["packed", "interleaved"])),
    targets=grid_targets("SwiGLU", over_unfused=3, over_compile=1.25),
    memory_targets=[Target("SwiGLU's memory over unfused, fwd+bwd", 0.66, "unfused")],
    profiled={
        "swiglu": Profiled(lambda x: [Launch("swiglu", [x] * 2)]),
        "swiglu_grad": Profiled(lambda x: [Launch("swiglu_grad", [x] * 3)]),
        "swiglu_packed": Profiled(_packed, [INTERLEAVED]),
        "swiglu_packed_grad": Profiled(_packed_grad, [INTERLEAVED]),
        "swiglu_unfused": Profiled(
            _unfused, [Option("warm_l2", "each kernel finds the last one's data in L2")]
        ),
    },
    modelled=_modelled,
)
