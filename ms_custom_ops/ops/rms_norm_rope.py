"""RoPE after the norms of q and k, as in Qwen3 and Gemma 3."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import mindspore as ms
from mindspore import Tensor

from ..backends.primitive import Bprop
from ..runtime.axes import Axes, declare_axes
from ..runtime.dispatch import define, launch
from ..runtime.staging import narrow, needs_grad, no_grad, placeholder, widen
from .rms_norm import rms_norm, unfused_rms_norm
from .rope import layout_code, rope_axes, table_grads, unfused_rope


def rms_norm_rope_qk(
    q: Tensor,
    k: Tensor,
    q_weight: Tensor,
    k_weight: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    *,
    eps: float = 1e-6,
    offset: float = 0.0,
    layout: str = "BSHD",
    interleaved: bool = False,
    tail: bool = False,
    backend: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`rope_qk` of `rms_norm(q, q_weight)` and `rms_norm(k, k_weight)`, in one launch and rounded once.

    The norm covers the whole head, also where only some of its channels turn.
    """
    attrs = (layout_code("rms_norm_rope_qk", layout), interleaved, positions is not None, eps, offset)
    rows = placeholder(ms.int32) if positions is None else positions
    if tail:
        return launch("rms_norm_rope_qk_tail", backend, attrs, q, k, q_weight, k_weight, cos, sin, rows)
    return launch("rms_norm_rope_qk", backend, attrs, q, k, q_weight, k_weight, cos, sin, rows)


def _make_bprop(
    tail: bool, backend: str, layout: int, interleaved: bool, lookup: bool, eps: float, offset: float
) -> Bprop:
    attrs, rotation = (
        (layout, interleaved, lookup, eps, offset),
        (layout, interleaved, lookup, False, tail, False),
    )
    kernel = "rms_norm_rope_qk_tail_grad" if tail else "rms_norm_rope_qk_grad"

    def normed(x: Tensor, weight: Tensor) -> Tensor:
        return rms_norm(widen(x), widen(weight), eps, offset=offset, backend=backend)

    def bprop(
        q: Tensor,
        k: Tensor,
        q_weight: Tensor,
        k_weight: Tensor,
        cos: Tensor,
        sin: Tensor,
        rows: Tensor,
        _y: Any,
        dy: Any,
    ) -> Any:
        dq, dk, dq_weight, dk_weight = launch(
            kernel, backend, attrs, dy[0], dy[1], q, k, q_weight, k_weight, cos, sin, rows
        )
        dcos = dsin = None
        if needs_grad(cos) or needs_grad(sin):
            dcos, dsin = table_grads((normed(q, q_weight), normed(k, k_weight)), dy, cos, sin, rows, rotation)
        return dq, dk, dq_weight, dk_weight, dcos, dsin, no_grad(rows)

    return bprop


def _make_unfused(tail: bool) -> Callable[..., tuple[Tensor, Tensor]]:
    def unfused(
        q: Tensor,
        k: Tensor,
        q_weight: Tensor,
        k_weight: Tensor,
        cos: Tensor,
        sin: Tensor,
        rows: Tensor,
        code: int,
        interleaved: bool,
        lookup: bool,
        eps: float,
        offset: float,
    ) -> tuple[Tensor, Tensor]:
        def one(x: Tensor, weight: Tensor) -> Tensor:
            normed = unfused_rms_norm(widen(x), widen(weight) + offset, eps)
            turned = unfused_rope(normed, cos, sin, rows, code, interleaved, lookup, False, tail, False)
            return narrow(turned, x.dtype)

        return one(q, q_weight), one(k, k_weight)

    return unfused


define("rms_norm_rope_qk", _make_unfused(False), partial(_make_bprop, False))
define(
    "rms_norm_rope_qk_tail", _make_unfused(True), partial(_make_bprop, True), variant_of="rms_norm_rope_qk"
)


def _axes(call: Mapping[str, Any]) -> Axes:
    rotation = rope_axes(call)
    return replace(rotation, inputs={**rotation.inputs, "q_weight": "D", "k_weight": "D"})


declare_axes(rms_norm_rope_qk, _axes)
