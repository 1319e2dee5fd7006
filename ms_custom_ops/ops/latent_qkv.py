"""From the projections of DeepSeek's latent attention to its q, k and v."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..backends.primitive import Bprop
from ..runtime.axes import Axes, broadcast, declare_axes
from ..runtime.dispatch import define, launch
from ..runtime.staging import narrow, no_grad, placeholder, widen
from .rope import for_tables, layout_code, rope_axes, table_grads, unfused_rope


def latent_qkv(
    q: Tensor,
    kv: Tensor,
    k_rope: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    *,
    interleaved: bool,
    layout: str = "BSHD",
    backend: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """q, k and v, from q with heads of N + R channels, kv with heads of N + V, and k_rope with one head of R.

    q's last R channels turn. k is kv's first N, followed in every head by the turned k_rope. v is kv's last V.
    The tables and `positions` are as for `rope`.
    """
    attrs = (layout_code("latent_qkv", layout), interleaved, positions is not None)
    rows = placeholder(ms.int32) if positions is None else positions
    return launch("latent_qkv", backend, attrs, q, kv, k_rope, cos, sin, rows)


def _make_bprop(backend: str, layout: int, interleaved: bool, lookup: bool) -> Bprop:
    attrs, rotation = (layout, interleaved, lookup), (layout, interleaved, lookup, False, True, False)

    def bprop(
        q: Tensor, _kv: Tensor, k_rope: Tensor, cos: Tensor, sin: Tensor, rows: Tensor, _y: Any, dy: Any
    ) -> Any:
        dq, dkv, dk_rope = launch("latent_qkv_grad", backend, attrs, dy[0], dy[1], dy[2], cos, sin, rows)
        dcos, dsin = table_grads((q, k_rope), (dy[0], dy[1]), cos, sin, rows, rotation)
        return dq, dkv, dk_rope, dcos, dsin, no_grad(rows)

    return bprop


def _unfused(
    q: Tensor,
    kv: Tensor,
    k_rope: Tensor,
    cos: Tensor,
    sin: Tensor,
    rows: Tensor,
    code: int,
    interleaved: bool,
    lookup: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    rotation = (cos, sin, rows, code, interleaved, lookup, False, True, False)
    wide, plain = widen(kv), q.shape[-1] - cos.shape[-1]
    k = unfused_rope(widen(k_rope), *rotation) * ops.ones_like(wide[..., :1])
    if plain:
        k = ops.concat((wide[..., :plain], k), -1)
    return unfused_rope(q, *rotation), narrow(k, q.dtype), narrow(wide[..., plain:], q.dtype)


define("latent_qkv", _unfused, _make_bprop, read_for=for_tables("q", "k_rope"))


def _axes(call: Mapping[str, Any]) -> Axes:
    rotation = rope_axes(call)
    heads, key = rotation.inputs["q"], broadcast(rotation.inputs["q"], call["k_rope"])
    return replace(rotation, inputs={**rotation.inputs, "kv": heads, "k_rope": key}, outputs=(heads,) * 3)


declare_axes(latent_qkv, _axes)
