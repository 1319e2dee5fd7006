"""The CPU kernels' matrix product, for the LLaMA's projections. It is not public."""

from typing import Any

from mindspore import Tensor, ops

from ..backends.primitive import Bprop
from .dispatch import Instead, define, launch
from .staging import is_empty, narrow, needs_grad, widen


def matmul(
    a: Tensor,
    b: Tensor,
    *,
    a_transposed: bool = False,
    b_transposed: bool = False,
    backend: str | None = None,
) -> Tensor:
    """a b, in one dtype. A flag says that an operand is stored as its transpose; if a is not, it is [..., K]."""
    return launch("matmul", backend, (a_transposed, b_transposed), a, b)


def _make_bprop(backend: str, a_transposed: bool, b_transposed: bool) -> Bprop:
    def bprop(a: Tensor, b: Tensor, _y: Tensor, dy: Tensor) -> Any:
        da = db = None
        if needs_grad(a) and a_transposed:
            da = launch("matmul", backend, (b_transposed, True), b, dy)
        elif needs_grad(a):
            da = launch("matmul", backend, (False, not b_transposed), dy, b)
        if needs_grad(b) and b_transposed:
            db = launch("matmul", backend, (True, a_transposed), dy, a)
        elif needs_grad(b):
            db = launch("matmul", backend, (not a_transposed, False), a, dy)
        return da, db

    return bprop


def _built_in(a: Tensor, b: Tensor, a_transposed: bool, b_transposed: bool) -> Tensor:
    shape = (a.shape[1:] if a_transposed else a.shape[:-1]) + (b.shape[0 if b_transposed else 1],)
    if is_empty(a) or is_empty(b):
        return ops.zeros(shape, a.dtype)
    return ops.MatMul(a_transposed, b_transposed)(a.reshape(-1, a.shape[-1]), b).reshape(shape)


def _unfused(a: Tensor, b: Tensor, a_transposed: bool, b_transposed: bool) -> Tensor:
    return narrow(_built_in(widen(a), widen(b), a_transposed, b_transposed), a.dtype)


_INSTEAD = {
    "emulator": Instead("the CPU kernel", "cpu"),
    "ascend": Instead("MindSpore's `MatMul`", lambda _backend: _built_in),
}

define("matmul", _unfused, _make_bprop, instead=_INSTEAD)
