"""SwiGLU, on two tensors or on one packed tensor."""

from typing import Any

from mindspore import Tensor, ops

from ..backends.primitive import Bprop
from .dispatch import define, launch
from .staging import narrow, widen


def swiglu(gate: Tensor, up: Tensor, *, backend: str | None = None) -> Tensor:
    """silu(gate) * up, for two tensors of one shape and float dtype."""
    return launch("swiglu", backend, (), gate, up)


def swiglu_packed(x: Tensor, *, interleaved: bool = False, backend: str | None = None) -> Tensor:
    """SwiGLU of a last axis that is [gate | up], or with `interleaved` g0, u0, g1, u1, ..."""
    return launch("swiglu_packed", backend, (interleaved,), x)


def _make_bprop(backend: str) -> Bprop:
    def bprop(gate: Tensor, up: Tensor, _y: Tensor, dy: Tensor) -> tuple[Any, ...]:
        dgate, dup = launch("swiglu_grad", backend, (), dy, gate, up)
        return dgate, dup

    return bprop


def _make_packed_bprop(backend: str, interleaved: bool) -> Bprop:
    def bprop(x: Tensor, _y: Tensor, dy: Tensor) -> tuple[Any, ...]:
        return (launch("swiglu_packed_grad", backend, (interleaved,), dy, x),)

    return bprop


def unfused(gate: Tensor, up: Tensor) -> Tensor:
    return narrow(ops.silu(widen(gate)) * widen(up), gate.dtype)


def _unfused_packed(x: Tensor, interleaved: bool) -> Tensor:
    wide, width = widen(x), x.shape[-1] // 2
    gate, up = (wide[..., 0::2], wide[..., 1::2]) if interleaved else (wide[..., :width], wide[..., width:])
    return narrow(unfused(gate, up), x.dtype)


define("swiglu", unfused, _make_bprop)
define("swiglu_packed", _unfused_packed, _make_packed_bprop)
