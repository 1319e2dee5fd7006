"""The residual sum as a launch of ours, so that decoding can record it. It is not public."""

from typing import Any

from mindspore import Tensor

from ..backends.primitive import Bprop
from ..runtime.dispatch import Fallback, define, launch
from ..runtime.staging import narrow, widen


def add(a: Tensor, b: Tensor, *, backend: str | None = None) -> Tensor:
    """a + b, of one shape. Their dtypes differ only under AMP, and MindSpore then promotes them."""
    if a.dtype != b.dtype:
        return a + b
    return launch("residual_add", backend, (), a, b)


def _make_bprop(_backend: str) -> Bprop:
    def bprop(_a: Tensor, _b: Tensor, _y: Tensor, dy: Tensor) -> Any:
        return dy, dy

    return bprop


def _built_in(a: Tensor, b: Tensor) -> Tensor:
    return a + b


def _unfused(a: Tensor, b: Tensor) -> Tensor:
    return narrow(widen(a) + widen(b), a.dtype)


_FALLBACKS = {
    "emulator": Fallback("the CPU kernel", "cpu"),
    "ascend": Fallback("MindSpore's `Add`", lambda _backend: _built_in),
}

define("residual_add", _unfused, _make_bprop, fallbacks=_FALLBACKS)
