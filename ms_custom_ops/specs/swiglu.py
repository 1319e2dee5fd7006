"""The gated activations: SwiGLU, plain or clamped, on two tensors or on one packed tensor, and GeGLU."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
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


def _varied(result: Expected, z: Array, slope: Array | float, *factors: Array) -> Expected:
    """The variants round the sigmoid's argument z, which matters where the sigmoid is small."""
    rounding = Expected(result.value, result.bound * (1 + np.clip(-z, 0, 128) / 8))
    return _through_sigmoid(rounding, *np.broadcast_arrays(*factors, np.clip(slope, 1, 128) ** 2))


def _gated(g: Array, z: Array, slope: Array | float, *summands: Array | float) -> Expected:
    """g * sigmoid(z) * u, where u is the sum of `summands`, and `slope` is the derivative of z."""
    active, u = g * _sigmoid(z), np.asarray(sum(summands))
    return _varied(Expected(active * u, terms(*(active * x for x in summands)).bound), z, slope, g, u)


def _dgate(dy: Array, g: Array, z: Array, slope: Array | float, *summands: Array | float) -> Expected:
    parts, u = (_sigmoid(z), _sigmoid(z) * _sigmoid(-z) * g * slope), np.asarray(sum(summands))
    bound = terms(*(dy * part * x for part in parts for x in summands)).bound
    return _varied(Expected(dy * u * sum(parts), bound), z, slope, g, u, dy)


def swiglu_clamped(gate: Array, up: Array, alpha: float, limit: float, up_offset: float) -> list[Expected]:
    g = np.minimum(gate, limit)
    return [_gated(g, alpha * g, alpha, np.clip(up, -limit, limit), up_offset)]


def swiglu_clamped_grad(
    dy: Array, gate: Array, up: Array, alpha: float, limit: float, up_offset: float
) -> list[Expected]:
    g = np.minimum(gate, limit)
    to_gate, to_up = (dy * np.heaviside(float(np.float32(limit)) - x, 1) for x in (gate, np.abs(up)))
    dgate = _dgate(to_gate, g, alpha * g, alpha, np.clip(up, -limit, limit), up_offset)
    return [dgate, _gated(g, alpha * g, alpha, to_up)]


def _gelu(gate: Array) -> tuple[Array, Array, Array]:
    """g * (1 + tanh(t)) / 2 is g * sigmoid(2t), which float64 computes without cancelling."""
    scale = 2 * np.sqrt(2 / np.pi)
    return gate, scale * (gate + 0.044715 * gate**3), scale * (1 + 3 * 0.044715 * gate**2)


def geglu(gate: Array, up: Array) -> list[Expected]:
    return [_gated(*_gelu(gate), up)]


def geglu_grad(dy: Array, gate: Array, up: Array) -> list[Expected]:
    return [_dgate(dy, *_gelu(gate), up), *geglu(gate, dy)]


def unpack(x: Any, interleaved: bool) -> tuple[Any, Any]:
    half = x.shape[-1] // 2
    return (x[..., 0::2], x[..., 1::2]) if interleaved else (x[..., :half], x[..., half:])


def pack(a: Array, b: Array, interleaved: bool) -> Array:
    return np.stack([a, b], -1 if interleaved else -2).reshape(*a.shape[:-1], 2 * a.shape[-1])


Formula = Callable[..., list[Expected]]


def _packed_formula(formula: Formula, x: Array, interleaved: bool, *attrs: float) -> list[Expected]:
    return formula(*unpack(x, interleaved), *attrs)


def _packed_grad_formula(
    formula: Formula, dy: Array, x: Array, interleaved: bool, *attrs: float
) -> list[Expected]:
    a, b = formula(dy, *unpack(x, interleaved), *attrs)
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


class Geglu(Call):
    name = "geglu"

    def in_torch(self, *inputs: Any) -> Any:
        import torch

        return torch.nn.functional.gelu(inputs[0], approximate="tanh") * inputs[1]


class Clamped(Call):
    """Its options end in alpha, limit and up_offset."""

    name = "swiglu"

    def launch(self) -> Launch:
        attrs = tuple(np.inf if value is None else value for value in self.options.values())
        return Launch(self.name.replace("swiglu", "swiglu_clamped"), self.inputs, attrs)

    def in_torch(self, *inputs: Any) -> Any:
        gate, up = inputs if len(inputs) == 2 else unpack(inputs[0], self.options["interleaved"])
        alpha, limit, up_offset = self.launch().attrs[-3:]
        gate = gate.clamp(max=limit)
        return gate * (alpha * gate).sigmoid() * (up.clamp(-limit, limit) + up_offset)


class ClampedPacked(Clamped):
    name = "swiglu_packed"


GPT_OSS = {"alpha": 1.702, "limit": 7.0, "up_offset": 1.0}
_TIGHT = {**GPT_OSS, "limit": 1.5}  # so that many of both inputs are clamped


def geglu_call(shape: Sequence[int], dtype: str, spread: float = 3) -> Call:
    """PyTorch's and MindSpore's 1 + tanh cancels for gates below -3, so calls for them need a small `spread`."""
    return Geglu([normal(shape, dtype, 1, spread), normal(shape, dtype, 2)])


def clamped(plain: Call, clamping: Mapping[str, Any] = _TIGHT) -> Call:
    return (Clamped if len(plain.inputs) == 2 else ClampedPacked)(plain.inputs, {**plain.options, **clamping})


def swiglu_call(shape: Sequence[int], dtype: str) -> Call:
    return Swiglu([normal(shape, dtype, 1, 3), normal(shape, dtype, 2)])


def swiglu_packed_call(shape: Sequence[int], dtype: str, interleaved: bool = False) -> Call:
    """`shape` is the output's."""
    return SwigluPacked([normal([*shape[:-1], 2 * shape[-1]], dtype, 1, 3)], {"interleaved": interleaved})


def _random(random: Random) -> Call:
    shape, dtype = random_shape(random), random.choice(DTYPES)
    if random.choice([False, True]):
        plain = swiglu_packed_call(shape, dtype, random.choice([False, True]))
    else:
        plain = swiglu_call(shape, dtype)
    clamping = {
        "alpha": random.choice([0.3, 1.702]),
        "limit": random.choice([None, 0.7, 3.0]),
        "up_offset": random.choice([0.0, -0.3, 1.0]),
    }
    return random.choice([plain, plain, clamped(plain, clamping), geglu_call(shape, dtype)])


def _row(row: Row) -> Call:
    shape = [1, row.tokens, MODELS[row.model].features]
    if row.operator == "geglu":
        return geglu_call(shape, row.dtype)
    if row.form:
        plain = swiglu_packed_call(shape, row.dtype, row.form == "interleaved")
    else:
        plain = swiglu_call(shape, row.dtype)
    return clamped(plain, GPT_OSS) if row.operator == "swiglu_clamped" else plain


def _variant_rows() -> Iterator[Row]:
    forms = [("geglu", ""), *(("swiglu_clamped", form) for form in ("", "packed", "interleaved"))]
    for (operator, form), dtype in itertools.product(forms, ("float32", "bfloat16")):
        default = dtype == "float32" and not form
        yield Row(_row, operator, dtype=dtype, backward=True, form=form, default=default)


def _profiled(kernel: str, *attrs: float) -> dict[str, Profiled]:
    return {
        kernel: Profiled(lambda x: [Launch(kernel, [x] * 2, attrs)]),
        f"{kernel}_grad": Profiled(lambda x: [Launch(f"{kernel}_grad", [x] * 3, attrs)]),
    }


def _profiled_packed(kernel: str, *attrs: float) -> dict[str, Profiled]:
    def forward(x: Tensor, interleaved: bool) -> list[Launch]:
        return [Launch(kernel, [x], [interleaved, *attrs])]

    def backward(x: Tensor, interleaved: bool) -> list[Launch]:
        dy = Tensor((*x.shape[:-1], x.shape[-1] // 2), x.dtype)
        return [Launch(f"{kernel}_grad", [dy, x], [interleaved, *attrs])]

    return {kernel: Profiled(forward, [INTERLEAVED]), f"{kernel}_grad": Profiled(backward, [INTERLEAVED])}


def _unfused(x: Tensor, warm_l2: bool) -> list[Launch]:
    return [Launch("sigmoid", [x]), *[Launch("multiply", [x, x])] * 2]


def _modelled(model: Model, tokens: int) -> Iterator[Modelled]:
    for grad in ("", "_grad"):
        packed = f"swiglu_packed{grad}", (1, tokens, 2 * model.features)
        yield Modelled(f"swiglu{grad}", (1, tokens, model.features), share=0.9, swept=True)
        yield Modelled(*packed, share=0.9, swept=not grad)
        yield Modelled(*packed, {"interleaved": True}, share=0.85)
        # The variants' gradients are limited by the vector pipe, not by memory.
        for variant, of_grad in (("swiglu_clamped", 0.75), ("geglu", 0.65)):
            yield Modelled(f"{variant}{grad}", (1, tokens, model.features), share=of_grad if grad else 0.9)


def _targets() -> list[Target]:
    def of_plain(target: Target) -> Target:
        return replace(target, applies=lambda row: row.operator == "swiglu" and target.applies(row))

    text = "Clamped SwiGLU and GeGLU over torch.compile, 2048, fwd+bwd"
    variants = Target(text, 1.25, "compile", lambda row: row.operator != "swiglu")
    narrow = Target(
        "16-bit SwiGLU's share of streaming, 2048, the kernel alone",
        0.65,
        "stream",
        lambda row: not row.form and row.tokens == 2048 and row.dtype != "float32",
        "kernel",
    )
    return [*map(of_plain, [*grid_targets("SwiGLU", over_unfused=3, over_compile=1.25), narrow]), variants]


INTERLEAVED = Option("interleaved", "pair neighbouring channels")

SPEC = Spec(
    kernels={
        "swiglu": Kernel(swiglu),
        "swiglu_grad": Kernel(swiglu_grad),
        "swiglu_packed": Kernel(partial(_packed_formula, swiglu)),
        "swiglu_packed_grad": Kernel(partial(_packed_grad_formula, swiglu_grad)),
        "swiglu_clamped": Kernel(swiglu_clamped),
        "swiglu_clamped_grad": Kernel(swiglu_clamped_grad),
        "swiglu_clamped_packed": Kernel(partial(_packed_formula, swiglu_clamped)),
        "swiglu_clamped_packed_grad": Kernel(partial(_packed_grad_formula, swiglu_clamped_grad)),
        "geglu": Kernel(geglu),
        "geglu_grad": Kernel(geglu_grad),
    },
    samples=lambda d: [
        swiglu_call([2, 53, 1001], d),
        swiglu_packed_call([67, 92], d),
        swiglu_packed_call([67, 92], d, interleaved=True),
        clamped(swiglu_call([67, 92], d)),
        clamped(swiglu_packed_call([67, 92], d, interleaved=True)),
        geglu_call([67, 92], d, spread=0.6),
    ],
    small={
        "swiglu": lambda d, n: swiglu_call([2, n, 92], d),
        "packed": lambda d, n: swiglu_packed_call([2, n, 37], d),
        "packed_interleaved": lambda d, n: swiglu_packed_call([n, 37], d, interleaved=True),
        "clamped": lambda d, n: clamped(swiglu_call([n, 37], d)),
        "clamped_packed": lambda d, n: clamped(swiglu_packed_call([n, 37], d)),
        "geglu": lambda d, n: geglu_call([n, 37], d, spread=0.6),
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
        "clamped": lambda d, n: clamped(swiglu_packed_call([n, 4099], d, interleaved=True)),
        "geglu": lambda d, n: geglu_call([n, 4099], d),
    },
    random=_random,
    streams=True,
    rows=[*grid_rows(Row(_row, "swiglu"), ["packed", "interleaved"]), *_variant_rows()],
    targets=_targets(),
    memory_targets=[Target("SwiGLU's memory over unfused, fwd+bwd", 0.66, "unfused")],
    profiled={
        **_profiled("swiglu"),
        **_profiled_packed("swiglu_packed"),
        **_profiled("swiglu_clamped", *GPT_OSS.values()),
        **_profiled_packed("swiglu_clamped_packed", *GPT_OSS.values()),
        **_profiled("geglu"),
        "swiglu_unfused": Profiled(
            _unfused, [Option("warm_l2", "each kernel finds the last one's data in L2")]
        ),
    },
    modelled=_modelled,
)
