"""Attention: softmax(q k^T scale) v, with grouped heads and a mask that is never built."""

import numbers
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ...backends.primitive import Bprop
from ...runtime.axes import Axes, declare_axes
from ...runtime.dispatch import Fallback, check, define, launch
from ...runtime.staging import no_grad, placeholder
from ..rope import layout_code
from . import built_in, npu
from .documents import document_ids, documents_of, ids_of, runs_flash_attention
from .npu_cache import cached_on_npu


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    causal: bool = True,
    scale: float | None = None,
    window: int | None = None,
    softcap: float | None = None,
    segments: Tensor | None = None,
    layout: str = "BSHD",
    backend: str | None = None,
) -> Tensor:
    """softmax(q k^T scale) v, shaped like q but with v's head size. The heads of k and v divide q's.

    `scale` defaults to D^-1/2, for q's head size D.
    With fewer queries than keys, the queries are the last tokens. `window` W lets token i see the keys
    i - W < j <= i. `softcap` c turns a score s into c tanh(s / c). `segments` is an integer id for each key,
    [B, keys]: a token sees only its own id, and a negative one is padding. A row that sees nothing gives zeros.
    """
    attrs = _attributes(
        layout_code("attention", layout), causal, window, scale, softcap, segments is not None
    )
    ids = placeholder(ms.int32) if segments is None else ids_of(segments)
    return launch("attention", backend, attrs, q, k, v, ids)[0]


def self_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    positions: Tensor | None = None,
    segments: Any = None,
    *,
    scale: float | None = None,
    window: int | None = None,
    backend: str | None = None,
) -> Tensor:
    """Causal BSHD `attention` with a key for each query, for the model. It is not public.

    Without `segments`, a position that is not greater than the one before it starts a new document. An NPU
    then moves no tokens, and with dynamic shapes it builds no mask. A model gets its `segments` from
    `find_documents`, so that its layers do not each look for them.
    """
    attrs = _attributes(0, True, window, scale, None, segments is not None)
    rule = npu.flash_rule(q, k, v, attrs) if runs_flash_attention(backend) else None
    if rule is None:
        ids = document_ids(positions) if segments is None and positions is not None else segments
        return attention(q, k, v, scale=scale, window=window, segments=ids, backend=backend)
    check(
        "attention", backend, attrs, q, k, v, placeholder(ms.int32) if segments is None else ids_of(segments)
    )
    if positions is None and segments is None:
        return npu.flash(q, k, v, rule)
    return npu.by_documents(q, k, v, documents_of(q, positions, segments), rule)


def cached_attention(
    q: Tensor,
    keys: Tensor,
    values: Tensor,
    segments: Tensor,
    length: Tensor,
    slots: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    scale: float | None = None,
    window: int | None = None,
    backend: str | None = None,
) -> Tensor:
    """Writes k and v into a BSHD cache, then attends over its first `length` slots. It is not public.

    `slots` is int32 [B, S, 2], each new token's sequence and slot. `length` is int32 [1]. Those slots are
    overwritten, and the ones past `length` may hold anything.
    """
    attrs = cached_attention_attrs(scale, window)
    return launch("cached_attention", backend, attrs, q, keys, values, segments, length, slots, k, v)


def cached_attention_attrs(scale: float | None, window: int | None) -> Any:
    return _attributes(0, True, window, scale, None, True)


@ops.constexpr(reuse_result=False)
def _attributes(order: int, causal: Any, window: Any, scale: Any, softcap: Any, segmented: bool) -> Any:
    """As tiling/attention_shape.h lists them."""
    _require("window", window, numbers.Integral, 1, "a whole number from 1 up")
    _require("scale", scale, numbers.Real, -3e38, "a finite number")
    _require("softcap", softcap, numbers.Real, 2e-38, "a positive finite number")
    return (
        order,
        causal,
        min(window or 0, 2**31 - 1),
        scale is not None,
        scale or 0.0,
        softcap or 0.0,
        segmented,
    )


def _require(name: str, value: Any, kind: Any, least: float, needs: str) -> None:
    if value is None:
        return
    message = f"attention: {name} is {value!r}, but needs to be None or {needs}"
    if isinstance(value, bool) or not isinstance(value, kind):
        raise TypeError(message)
    if not least <= value <= 3e38:
        raise ValueError(message)


def _make_bprop(backend: str, *attrs: Any) -> Bprop:
    def bprop(q: Tensor, k: Tensor, v: Tensor, segments: Tensor, out: Any, dout: Any) -> Any:
        dq, dk, dv = launch("attention_grad", backend, attrs, dout[0], q, k, v, segments, out[0], out[1])
        return dq, dk, dv, no_grad(segments)

    return bprop


def _axes(call: Any) -> Axes:
    letters = call.get("layout", "BSHD").replace("T", "S")
    of_values = letters.replace("D", "V")
    inputs = {"q": letters, "k": letters, "v": of_values}
    for name in ("positions", "segments"):
        if (shape := call.get(name)) is not None:
            inputs[name] = "S" if len(shape) == 1 else "BS" if shape[0] > 1 else "1S"
    whole = {
        "S": "each query needs the keys of the whole sequence",
        "D": "a score sums over a head's channels",
        "V": "the gradient of a score sums over a value's channels",
    }
    return Axes(inputs, (of_values,), whole)


_ON_HOST = Fallback("the CPU kernel", "cpu")
_FLASH = "MindSpore's `flash_attention_score`, or unfused operators where that refuses the case"
_DECODING = "MindSpore's `fused_infer_attention_score` and `flash_attention_score`"

define(
    "attention",
    built_in.unfused,
    _make_bprop,
    differentiable=1,
    fallbacks={"emulator": _ON_HOST, "ascend": Fallback(_FLASH, lambda _backend: npu.on_npu)},
)
define(
    "cached_attention",
    built_in.unfused_cached,
    fallbacks={"emulator": _ON_HOST, "ascend": Fallback(_DECODING, lambda _backend: cached_on_npu)},
)
declare_axes(attention, _axes)
declare_axes(self_attention, _axes)
