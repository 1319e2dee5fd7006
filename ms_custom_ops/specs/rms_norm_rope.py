"""RoPE after the norms of q and k."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from random import Random
from typing import Any

import numpy as np

from ..verify.float64 import RELATIVE, Array, Expected, widened
from . import DTYPES, Call, Kernel, Launch, Modelled, Profiled, Row, Spec, Target, Tensor, expected, normal
from ._llama import MODELS, Model
from .rms_norm import rms_norm, rms_norm_grad, torch_rms_norm
from .rope import LAYOUTS, QK_OPTIONS, RopeQk, random_rope_call, rope, rope_call, rope_launches


def rms_norm_rope_qk(
    q: Array, k: Array, q_weight: Array, k_weight: Array, *rest: Any, tail: bool = False
) -> list[Expected]:
    *rotation, eps, offset = rest
    rotation += [False, tail]  # forward
    results = []
    for x, weight in ((q, q_weight), (k, k_weight)):
        (y,) = rope(rms_norm(x, offset + weight, eps)[0].value, *rotation)
        results.append(Expected(y.value, np.maximum(y.bound, RELATIVE * np.abs(y.value))))
    return results


def rms_norm_rope_qk_grad(dq: Array, dk: Array, *rest: Any, tail: bool = False) -> list[Expected]:
    q, k, q_weight, k_weight, *rotation, eps, offset = rest
    rotation += [True, tail]  # backward
    results = []
    for dy, x, weight in ((dq, q, q_weight), (dk, k, k_weight)):
        (turned,) = rope(dy, *rotation)
        sizes = np.maximum(turned.bound / RELATIVE, np.abs(turned.value))  # its two terms may cancel
        values, bounds = (rms_norm_grad(d, x, offset + weight, eps) for d in (turned.value, sizes))
        results.append([Expected(a.value, b.bound) for a, b in zip(values, bounds, strict=True)])
    return [each for pair in zip(*results, strict=True) for each in pair]


class RmsNormRopeQk(Call):
    name = "rms_norm_rope_qk"
    returns = (None, None)

    @property
    def trained_inputs(self) -> tuple[int, ...]:
        return (0, 1, 2, 3)

    def _rotation(self, *inputs: Any) -> RopeQk:
        return RopeQk(
            list(inputs),
            {name: value for name, value in self.options.items() if name not in ("eps", "offset")},
        )

    def launch(self) -> Launch:
        layout, interleaved, eps, offset = (
            self.options[name] for name in ("layout", "interleaved", "eps", "offset")
        )
        attrs = (LAYOUTS.index(layout), interleaved, self.inputs[-1] is not None, eps, offset)
        return Launch(self.name + "_tail" * self.options.get("tail", False), self.filled("int32"), attrs)

    def expected_grads(self, douts: list[Array]) -> list[Expected]:
        q, k, q_weight, k_weight = widened(self.launch().inputs[:4])
        settings = self.options["eps"], self.options["offset"]
        normed = [
            expected("rms_norm_offset", pair, settings)[0].value for pair in ((q, q_weight), (k, k_weight))
        ]
        tables = self._rotation(*normed, *self.inputs[4:]).expected_grads(douts)[2:]
        return super().expected_grads(douts) + tables

    def _normed_in_torch(self, q: Any, k: Any, q_weight: Any, k_weight: Any, *rest: Any) -> list[Any]:
        settings = self.options["eps"], self.options["offset"]
        return [torch_rms_norm(q, q_weight, *settings), torch_rms_norm(k, k_weight, *settings), *rest]

    def in_torch(self, *inputs: Any) -> Any:
        return self._rotation().in_torch(*self._normed_in_torch(*inputs))

    def in_torch_rewritten(self, *inputs: Any) -> Any:
        return self._rotation().in_torch_rewritten(*self._normed_in_torch(*inputs))

    def in_mindspore(self, backend: str) -> dict[str, Callable[..., Any]]:
        """The column `unfused` is our own three operators."""
        from .. import rms_norm, rope_qk

        eps = self.options["eps"]

        def separate(
            q: Any, k: Any, q_weight: Any, k_weight: Any, cos: Any, sin: Any, _positions: None
        ) -> Any:
            q, k = rms_norm(q, q_weight, eps, backend=backend), rms_norm(k, k_weight, eps, backend=backend)
            return rope_qk(q, k, cos, sin, backend=backend)

        return {"unfused": separate}


def with_norms(rotation: Call, weight_dtype: str | None = None, offset: float = 0.0) -> Call:
    """From a call of rope_qk."""
    q, k, *rest = rotation.inputs
    weights = [normal(np.asarray(q).shape[-1:], weight_dtype or rotation.dtype, seed) for seed in (6, 7)]
    return RmsNormRopeQk([q, k, *weights, *rest], {**rotation.options, "eps": 1e-2, "offset": offset})


def _random(random: Random) -> Call:
    rotation = random_rope_call(random, tensors=2, extensions=["tail"])
    return with_norms(rotation, random.choice([None, "float32"]), random.choice([0.0, 1.0]))


def _row(row: Row) -> Call:
    model = MODELS[row.model]
    return with_norms(
        rope_call(
            1, row.tokens, [model.heads, model.kv_heads], model.head_dim, row.dtype, table_dtype=row.dtype
        )
    )


def _launches(backward: bool, x: Tensor, tail: bool = False, **options: Any) -> list[Launch]:
    ((_, (q, k, *tables), attrs),) = rope_launches("rope_qk", backward, x, **options)
    inputs = [q, k, *[Tensor(x.shape[-1:], x.dtype)] * 2, *tables]
    name = "rms_norm_rope_qk" + "_tail" * tail + "_grad" * backward
    return [Launch(name, [q, k, *inputs] if backward else inputs, [*attrs[:3], 1e-6, 0.0])]


def _separate_launches(backward: bool, x: Tensor, **options: Any) -> list[Launch]:
    (rotation,) = rope_launches("rope_qk", backward, x, **options)
    weight, heads = Tensor(x.shape[-1:], x.dtype), rotation.inputs[:2]
    if backward:
        return [rotation, *(Launch("rms_norm_grad", [each, each, weight], [1e-6]) for each in heads)]
    return [*(Launch("rms_norm", [each, weight], [1e-6]) for each in heads), rotation]


def _modelled(model: Model, tokens: int) -> Iterator[Modelled]:
    shape, options = (1, tokens, model.heads, model.head_dim), {"kv_heads": model.kv_heads}
    for name, share in (("rms_norm_rope_qk", 0.7), ("rms_norm_rope_qk_grad", 0.62)):
        yield Modelled(name, shape, options, share)
        yield Modelled(f"{name}_unfused", shape, options)


def _call(batch: int, seq: int, heads: Sequence[int], head_dim: int, dtype: str, **form: Any) -> Call:
    return with_norms(rope_call(batch, seq, heads, head_dim, dtype, **form))


SPEC = Spec(
    kernels={
        "rms_norm_rope_qk": Kernel(rms_norm_rope_qk),
        "rms_norm_rope_qk_grad": Kernel(rms_norm_rope_qk_grad, summed=(2, 3)),
        "rms_norm_rope_qk_tail": Kernel(partial(rms_norm_rope_qk, tail=True)),
        "rms_norm_rope_qk_tail_grad": Kernel(partial(rms_norm_rope_qk_grad, tail=True), summed=(2, 3)),
    },
    samples=lambda d: [
        _call(2, 53, [9, 3], 128, d),
        _call(2, 7, [3, 1], 512, d, interleaved=True, rotary_dim=64, tail=True),
        with_norms(
            rope_call(2, 19, [5, 3], 46, d, layout="BHSD", interleaved=True, rotary_dim=20), "float32", 1.0
        ),
    ],
    small={
        "rms_norm_rope_qk": lambda d, n: with_norms(
            rope_call(2, n, [4, 2], 22, d, layout="BHSD", positions="BS", rotary_dim=12), offset=1.0
        )
    },
    unusual=lambda: [_call(2, 3, [0, 2], 7, "float32", rotary_dim=6)],
    large={
        "rms_norm_rope_qk": lambda d, n: _call(1, n, [32, 8], 128, d, layout="THD"),
        "rms_norm_rope_qk_tail": lambda d, n: _call(
            1, n, [7, 1], 512, d, layout="THD", rotary_dim=64, tail=True
        ),
    },
    random=_random,
    streams=True,
    rows=[
        Row(
            _row,
            "rms_norm_rope_qk",
            "3-8B",
            2048,
            dtype,
            backward,
            peers=("unfused", "torch", "compile", "compile*"),
            default=backward and dtype == "float32",
        )
        for dtype in DTYPES
        for backward in (False, True)
    ],
    targets=[
        Target(
            "Norms and RoPE over our separate operators, fwd+bwd", 1.6, "unfused", lambda row: row.backward
        ),
        Target("The same over torch.compile", 1.5, "compile", lambda row: row.backward),
        Target("The same over its rewritten form", 1.5, "compile*", lambda row: row.backward),
    ],
    profiled={
        "rms_norm_rope_qk": Profiled(partial(_launches, False), QK_OPTIONS),
        "rms_norm_rope_qk_grad": Profiled(partial(_launches, True), QK_OPTIONS),
        "rms_norm_rope_qk_tail": Profiled(partial(_launches, False, tail=True), QK_OPTIONS),
        "rms_norm_rope_qk_tail_grad": Profiled(partial(_launches, True, tail=True), QK_OPTIONS),
        "rms_norm_rope_qk_unfused": Profiled(partial(_separate_launches, False), QK_OPTIONS),
        "rms_norm_rope_qk_grad_unfused": Profiled(partial(_separate_launches, True), QK_OPTIONS),
    },
    modelled=_modelled,
)
