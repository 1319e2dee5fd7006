"""The gated activations: SwiGLU, plain or clamped, on two tensors or on one packed tensor, and GeGLU."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

from mindspore import Tensor, ops

from ..backends.primitive import Bprop
from ..runtime.axes import Axes, declare_axes
from ..runtime.dispatch import define, launch
from ..runtime.staging import narrow, widen

_NO_LIMIT = math.inf


def swiglu(
    gate: Tensor,
    up: Tensor,
    *,
    alpha: float = 1.0,
    limit: float | None = None,
    up_offset: float = 0.0,
    backend: str | None = None,
) -> Tensor:
    """silu(gate) * up, for two tensors of one shape and float dtype.

    In full, g * sigmoid(alpha * g) * (u + up_offset), with g = min(gate, limit) and u = clip(up, -limit, limit).
    """
    clamping = _clamping(alpha, limit, up_offset)
    return launch("swiglu_clamped" if clamping else "swiglu", backend, clamping, gate, up)


def swiglu_packed(
    x: Tensor,
    *,
    interleaved: bool = False,
    alpha: float = 1.0,
    limit: float | None = None,
    up_offset: float = 0.0,
    backend: str | None = None,
) -> Tensor:
    """`swiglu` of a last axis that is [gate | up], or with `interleaved` g0, u0, g1, u1, ..."""
    clamping = _clamping(alpha, limit, up_offset)
    attrs = (interleaved,) + clamping  # noqa: RUF005  (strict graph syntax has no *)
    return launch("swiglu_clamped_packed" if clamping else "swiglu_packed", backend, attrs, x)


def geglu(gate: Tensor, up: Tensor, *, backend: str | None = None) -> Tensor:
    """gelu(gate) * up, with GELU in its tanh form."""
    return launch("geglu", backend, (), gate, up)


def _clamping(alpha: float, limit: float | None, up_offset: float) -> tuple[float, ...]:
    """The attributes of the clamped kernels, or none for plain SwiGLU."""
    if limit is None and alpha == 1 and up_offset == 0:
        return ()
    return alpha, _NO_LIMIT if limit is None else limit, up_offset


def _make_bprop(kernel: str, backend: str, *attrs: Any) -> Bprop:
    def bprop(gate: Tensor, up: Tensor, _y: Tensor, dy: Tensor) -> tuple[Any, ...]:
        dgate, dup = launch(kernel, backend, attrs, dy, gate, up)
        return dgate, dup

    return bprop


def _make_packed_bprop(kernel: str, backend: str, *attrs: Any) -> Bprop:
    def bprop(x: Tensor, _y: Tensor, dy: Tensor) -> tuple[Any, ...]:
        return (launch(kernel, backend, attrs, dy, x),)

    return bprop


def unfused(gate: Tensor, up: Tensor) -> Tensor:
    return narrow(ops.silu(widen(gate)) * widen(up), gate.dtype)


def _unfused_clamped(gate: Tensor, up: Tensor, alpha: float, limit: float, up_offset: float) -> Tensor:
    g, u = _at_most(widen(gate), limit), -_at_most(-_at_most(widen(up), limit), limit)
    return narrow(g * ops.sigmoid(g * alpha) * (u + up_offset), gate.dtype)


def _at_most(x: Tensor, limit: float) -> Tensor:
    """Keeps NaN, and passes the whole gradient at the limit itself."""
    return ops.masked_fill(x, x > limit, limit)


def _unfused_geglu(gate: Tensor, up: Tensor) -> Tensor:
    return narrow(ops.gelu(widen(gate), approximate="tanh") * widen(up), gate.dtype)


def _unpacked(x: Tensor, interleaved: bool) -> tuple[Tensor, Tensor]:
    wide, width = widen(x), x.shape[-1] // 2
    return (wide[..., 0::2], wide[..., 1::2]) if interleaved else (wide[..., :width], wide[..., width:])


def _unfused_packed(x: Tensor, interleaved: bool) -> Tensor:
    gate, up = _unpacked(x, interleaved)
    return narrow(unfused(gate, up), x.dtype)


def _unfused_clamped_packed(
    x: Tensor, interleaved: bool, alpha: float, limit: float, up_offset: float
) -> Tensor:
    gate, up = _unpacked(x, interleaved)
    return narrow(_unfused_clamped(gate, up, alpha, limit, up_offset), x.dtype)


define("swiglu", unfused, partial(_make_bprop, "swiglu_grad"))
define("swiglu_packed", _unfused_packed, partial(_make_packed_bprop, "swiglu_packed_grad"))
define("swiglu_clamped", _unfused_clamped, partial(_make_bprop, "swiglu_clamped_grad"), variant_of="swiglu")
define(
    "swiglu_clamped_packed",
    _unfused_clamped_packed,
    partial(_make_packed_bprop, "swiglu_clamped_packed_grad"),
    variant_of="swiglu_packed",
)
define("geglu", _unfused_geglu, partial(_make_bprop, "geglu_grad"))


def _packed_axes(call: Mapping[str, Any]) -> Axes:
    halves = {"F": "it is [gate | up], and a part needs both. Interleave them, or pass two tensors to swiglu"}
    return Axes({"x": "...F"}, ("...F",), {} if call["interleaved"] else halves)


_ELEMENTWISE = Axes({"gate": "...", "up": "..."}, ("...",))
declare_axes(swiglu, _ELEMENTWISE)
declare_axes(geglu, _ELEMENTWISE)
declare_axes(swiglu_packed, _packed_axes)
