"""From the projections of DeepSeek's latent attention to its q, k and v."""

from collections.abc import Iterator
from functools import partial
from random import Random
from typing import Any

import numpy as np

from ..verify.float64 import Array, Expected
from . import DTYPES, Call, Kernel, Launch, Modelled, Profiled, Row, Spec, Target, Tensor, expected, normal
from ._llama import Model
from .rope import DEEPSEEK, LAYOUTS, OPTIONS, Rope, RopeQk, random_rope_call, rope, rope_call, rope_launches


def _head_axis(layout: int) -> int:
    return LAYOUTS[layout].index("H")


def _exact(x: Array) -> Expected:
    return Expected(x, np.zeros_like(x))


def _turn_tail(x: Array, rotation: list[Any]) -> Expected:
    with_tail: list[Any] = [*rotation, True]
    return rope(x, *with_tail)[0]


def latent_qkv(q: Array, kv: Array, k_rope: Array, *rest: Any) -> list[Expected]:
    rotation: list[Any] = [*rest, False]  # forward
    plain, v = np.split(kv, [q.shape[-1] - k_rope.shape[-1]], -1)
    (key,) = rope(k_rope, *rotation)

    def joined(first: Array, shared: Array) -> Array:
        return np.concatenate([first, np.broadcast_to(shared, (*kv.shape[:-1], shared.shape[-1]))], -1)

    k = Expected(joined(plain, key.value), joined(np.zeros_like(plain), key.bound))
    return [_turn_tail(q, rotation), k, _exact(v)]


def latent_qkv_grad(dq: Array, dk: Array, dv: Array, *rest: Any) -> list[Expected]:
    rotation: list[Any] = [*rest, True]  # backward
    cos, _, _, layout, *_ = rest
    plain, shared = np.split(dk, [-cos.shape[-1]], -1)
    (key,), (sizes,) = (
        rope(x.sum(_head_axis(layout), keepdims=True), *rotation) for x in (shared, np.abs(shared))
    )
    dkv = _exact(np.concatenate([plain, dv], -1))
    return [_turn_tail(dq, rotation), dkv, Expected(key.value, sizes.bound)]


class LatentQkv(Call):
    name = "latent_qkv"
    returns = (None, None, None)

    @property
    def trained_inputs(self) -> tuple[int, ...]:
        return (0, 1, 2)

    def launch(self) -> Launch:
        attrs = (
            LAYOUTS.index(self.options["layout"]),
            self.options["interleaved"],
            self.inputs[-1] is not None,
        )
        return Launch(self.name, self.filled("int32"), attrs)

    def gradient_launch(self, douts: list[Array], outputs: list[Array]) -> Launch:
        _, inputs, attrs = self.launch()
        return Launch("latent_qkv_grad", [*douts, *inputs[3:]], attrs)

    def expected_grads(self, douts: list[Array]) -> list[Expected]:
        q, _, k_rope = self.launch().inputs[:3]
        keys = np.zeros_like(q)
        keys[..., -k_rope.shape[-1] :] = k_rope
        rotation = RopeQk([q, keys, *self.inputs[3:]], {**self.options, "tail": True})
        return expected(*self.gradient_launch(douts, [])) + rotation.expected_grads(douts[:2])[2:]

    def in_torch(self, *inputs: Any) -> Any:
        import torch

        q, kv, k_rope, *tables = inputs
        q, key = Rope([], {**self.options, "tail": True}).in_torch(q, k_rope, *tables)
        plain, v = kv.tensor_split([q.shape[-1] - key.shape[-1]], -1)
        return q, torch.cat((plain, key.expand(*kv.shape[:-1], -1)), -1), v.contiguous()

    def in_torch_rewritten(self, *inputs: Any) -> Any:
        """Adjacent pairs as DeepSeek's own code turns them: into halves, so that the compiler joins none."""
        import torch

        q, kv, k_rope, cos, sin, _ = inputs
        cos, sin, width = cos[:, None, ::2], sin[:, None, ::2], cos.shape[-1]

        def turn(x: Any) -> list[Any]:
            a, b = x[..., ::2], x[..., 1::2]
            return [a * cos - b * sin, b * cos + a * sin]

        (q_plain, q_rope), (plain, v) = (
            x.split([q.shape[-1] - width, x.shape[-1] - q.shape[-1] + width], -1) for x in (q, kv)
        )
        key = torch.cat(turn(k_rope), -1).expand(*kv.shape[:-1], -1)
        return torch.cat([q_plain, *turn(q_rope)], -1), torch.cat((plain, key), -1), v.contiguous()


def with_keys(rotation: Call, values: int) -> Call:
    """From a call of rope on q."""
    q, cos, sin, _ = rotation.launch().inputs
    key = [
        1 if axis == "H" else length for axis, length in zip(rotation.options["layout"], q.shape, strict=True)
    ]
    kv = normal([*q.shape[:-1], q.shape[-1] - cos.shape[-1] + values], rotation.dtype, 6)
    k_rope = normal([*key[:-1], cos.shape[-1]], rotation.dtype, 7)
    return LatentQkv([q, kv, k_rope, cos, sin, rotation.inputs[-1]], rotation.options)


def latent_call(
    batch: int, seq: int, heads: int, sizes: tuple[int, int, int], dtype: str, **form: Any
) -> Call:
    """`sizes` are N, R and V."""
    plain, shared, values = sizes
    return with_keys(rope_call(batch, seq, [heads], plain + shared, dtype, rotary_dim=shared, **form), values)


def _random(random: Random) -> Call:
    rotation = random_rope_call(random, tensors=1, extensions=[], sizes=(64, 128, 192, 1024))
    return with_keys(rotation, random.choice([random.randint(1, 70), 128]))


_V3 = (128, 64, 128)  # with 128 heads


def _row(row: Row) -> Call:
    return latent_call(1, row.tokens, 128, _V3, row.dtype, interleaved=True, table_dtype=row.dtype)


def _launches(backward: bool, x: Tensor, rotary_dim: int | None, **options: Any) -> list[Launch]:
    """x is q. As in DeepSeek-V3, R is by default a third of its head, and V is N."""
    shared = rotary_dim or x.shape[-1] // 6 * 2
    ((_, (_, *tables), attrs),) = rope_launches("rope", backward, x, rotary_dim=shared, **options)
    rows, plain = x.shape[:-1], max(x.shape[-1] - shared, 0)
    if backward:
        return [Launch("latent_qkv_grad", [x, x, Tensor((*rows, plain), x.dtype), *tables], attrs[:3])]
    key = [1 if axis == "H" else length for axis, length in zip(options["layout"], rows, strict=False)]
    kv, k_rope = Tensor((*rows, 2 * plain), x.dtype), Tensor((*key, shared), x.dtype)
    return [Launch("latent_qkv", [x, kv, k_rope, *tables], attrs[:3])]


def _modelled(_model: Model, tokens: int) -> Iterator[Modelled]:
    for name in ("latent_qkv", "latent_qkv_grad"):
        yield Modelled(name, (1, tokens, 128, 192), DEEPSEEK, 0.8)  # DeepSeek-V3


SPEC = Spec(
    kernels={"latent_qkv": Kernel(latent_qkv), "latent_qkv_grad": Kernel(latent_qkv_grad)},
    samples=lambda d: [
        latent_call(2, 23, 11, _V3, d, interleaved=True),
        latent_call(2, 19, 5, (21, 20, 13), d, layout="BHSD", positions="BS"),
    ],
    small={"latent_qkv": lambda d, n: latent_call(2, n, 3, (10, 6, 7), d, interleaved=True, positions="BS")},
    unusual=lambda: [latent_call(2, 3, 0, (4, 2, 3), "float32"), latent_call(2, 3, 2, (0, 4, 1), "float32")],
    large={"latent_qkv": lambda d, n: latent_call(1, n, 12, _V3, d, layout="THD", interleaved=True)},
    random=_random,
    streams=True,
    rows=[
        Row(
            _row,
            "latent_qkv",
            "V3",
            512,
            dtype,
            backward,
            peers=("unfused", "torch", "compile", "compile*"),
        )
        for dtype in DTYPES
        for backward in (False, True)
    ],
    targets=[
        Target("latent_qkv over torch.compile, fwd+bwd", 1.3, "compile", lambda row: row.backward),
        Target("latent_qkv over its rewritten form, fwd+bwd", 1.3, "compile*", lambda row: row.backward),
    ],
    profiled={
        "latent_qkv": Profiled(partial(_launches, False), OPTIONS, "--shape 2,50,8,192"),
        "latent_qkv_grad": Profiled(partial(_launches, True), OPTIONS, "--shape 2,50,8,192"),
    },
    modelled=_modelled,
)
