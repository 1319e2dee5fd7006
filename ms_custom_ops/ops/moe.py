"""The router of a mixture of experts, and the statistics for its balancing losses."""

import numbers
from collections.abc import Mapping
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from .._mindspore import AtCompileTime
from ..backends.primitive import Bprop
from ..runtime.axes import Axes, declare_axes
from ..runtime.dispatch import define, launch
from ..runtime.staging import is_empty, no_grad, placeholder, widen

# As in tiling/moe_shape.h and moe_scores_tiling.h.
MOST_EXPERTS = 2048
SCORES = ("softmax", "sigmoid", "sqrtsoftplus")
_EPS, _HIGHEST_KEY, _EXCLUDED, _TAKEN = 1e-20, 1e37, -2e38, -3e38


def moe_route(
    logits: Tensor,
    top_k: int,
    *,
    score: str = "softmax",
    bias: Tensor | None = None,
    groups: int | None = None,
    top_groups: int | None = None,
    normalize: bool = True,
    scale: float = 1.0,
    backend: str | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """(weights, experts, counts): each token's `top_k` experts by score + bias, and each expert's tokens.

    With `groups`, only the `top_groups` with the largest sum of their two best take part. The weights are the
    scores without the bias, divided by their sum if `normalize`, times `scale`.
    """
    checked = _checked("moe_route", top_k, score, groups, top_groups)
    attrs = (checked[0], checked[1], bias is not None, checked[2], checked[3], normalize, scale)
    return launch("moe_route", backend, attrs, logits, placeholder(ms.float32) if bias is None else bias)


def moe_load(
    logits: Tensor, top_k: int, *, score: str = "softmax", backend: str | None = None
) -> tuple[Tensor, Tensor]:
    """(shares, counts), both summed over the first axis: the normalised scores, and each token's `top_k` of them."""
    checked = _checked("moe_load", top_k, score, None, None)
    return launch("moe_load", backend, (checked[0], checked[1]), logits)


def _check(caller: str, top_k: Any, score: Any, groups: Any, top_groups: Any) -> tuple[int, int, int, int]:
    """The same as the kernels take them."""
    if score not in SCORES:
        raise ValueError(f"{caller}: score is {score!r}, but needs one of: {', '.join(SCORES)}")
    if (groups is None) != (top_groups is None):
        raise ValueError(
            f"{caller}: groups is {groups} and top_groups is {top_groups}: pass both, or neither"
        )
    counts = {"top_k": top_k} | ({} if groups is None else {"groups": groups, "top_groups": top_groups})
    for name, count in counts.items():
        if isinstance(count, bool) or not isinstance(count, int | numbers.Integral):
            raise TypeError(f"{caller}: {name} is {count!r}, but needs to be a constant int")
        if count < 1:
            raise ValueError(f"{caller}: {name} is {count}, but needs to be at least 1")
    return int(top_k), SCORES.index(score), int(groups or 0), int(top_groups or 0)


_checked = AtCompileTime("moe_options", _check, lambda *given: _check(*(each["value"] for each in given)))


def _make_route_bprop(backend: str, top_k: int, score: int, *others: Any) -> Bprop:
    attrs = (top_k, score, *others[-2:])

    def bprop(logits: Tensor, bias: Tensor, out: Any, dout: Any) -> Any:
        return launch("moe_route_grad", backend, attrs, dout[0], logits, out[1]), no_grad(bias)

    return bprop


def _make_load_bprop(backend: str, _top_k: int, score: int) -> Bprop:
    def bprop(logits: Tensor, _out: Any, dout: Any) -> Any:
        return (launch("moe_load_grad", backend, (score,), dout[0], logits),)

    return bprop


def _scores(logits: Tensor, score: int) -> Tensor:
    x = widen(logits)
    if score == 0:
        exps = ops.exp(x - ops.stop_gradient(ops.amax(x, -1, True)))
        return exps / exps.sum(-1, keepdims=True)
    negative = x < 0
    small = ops.exp(ops.select(negative, x, -x))
    if score == 1:
        return ops.select(negative, small, ops.ones_like(x)) / (1 + small)
    softplus = ops.masked_fill(x, negative, 0.0) + ops.log1p(small)
    zero = softplus == 0  # where the root has no slope
    return ops.masked_fill(ops.sqrt(ops.masked_fill(softplus, zero, 1.0)), zero, 0.0)


def _keys(values: Tensor) -> Tensor:
    keys = ops.stop_gradient(values)
    return ops.clamp(ops.masked_fill(keys, keys != keys, _HIGHEST_KEY), -_HIGHEST_KEY, _HIGHEST_KEY)


def _take_best(keys: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Their places, and a mask of those. `ops.topk` leaves the order of equal keys open; `argmax` does not."""
    columns, places = ops.cast(ops.range(0, keys.shape[-1], 1), ms.int32), []
    for _ in range(count):
        places.append(ops.expand_dims(ops.cast(ops.argmax(keys, -1), ms.int32), -1))
        keys = ops.masked_fill(keys, columns == places[-1], _TAKEN)
    return ops.concat(places, -1), keys == _TAKEN


def _among_best_groups(keys: Tensor, groups: int, top_groups: int) -> Tensor:
    grouped = keys.reshape(-1, groups, keys.shape[-1] // groups)
    sums = ops.gather_elements(grouped, 2, _take_best(grouped, 2)[0]).sum(-1)
    excluded = ops.logical_not(_take_best(sums, top_groups)[1])
    return ops.masked_fill(grouped, ops.expand_dims(excluded, -1), _EXCLUDED).reshape(keys.shape)


def _count(taken: Tensor) -> Tensor:
    return ops.cast(ops.cast(taken, ms.int32).sum(0), ms.int32)


def _unfused_route(
    logits: Tensor,
    bias: Tensor,
    top_k: int,
    score: int,
    biased: bool,
    groups: int,
    top_groups: int,
    normalize: bool,
    scale: float,
) -> tuple[Tensor, Tensor, Tensor]:
    shape = logits.shape[:-1] + (top_k,)  # noqa: RUF005  (a graph cannot unpack here)
    if is_empty(logits):
        return (
            ops.zeros(shape, ms.float32),
            ops.zeros(shape, ms.int32),
            ops.zeros(logits.shape[-1:], ms.int32),
        )
    scores = _scores(logits, score).reshape(-1, logits.shape[-1])
    keys = _keys(scores + widen(bias) if biased else scores)
    experts, taken = _take_best(_among_best_groups(keys, groups, top_groups) if groups else keys, top_k)
    weights = ops.gather_elements(scores, 1, experts)
    if normalize:
        weights = weights / (weights.sum(-1, keepdims=True) + _EPS)
    return (weights * scale).reshape(shape), experts.reshape(shape), _count(taken)


def _unfused_load(logits: Tensor, top_k: int, score: int) -> tuple[Tensor, Tensor]:
    if is_empty(logits):
        return ops.zeros(logits.shape[1:], ms.float32), ops.zeros(logits.shape[1:], ms.int32)
    scores = _scores(logits, score)
    shares = scores / (scores.sum(-1, keepdims=True) + _EPS)
    return shares.sum(0), _count(_take_best(_keys(scores), top_k)[1])


define(
    "moe_route",
    _unfused_route,
    _make_route_bprop,
    differentiable=1,
    read_for={"bias": [], "weights": [], "counts": []},
)
define("moe_load", _unfused_load, _make_load_bprop, differentiable=1)

_EXPERTS, _TOKENS = "a token chooses among all experts", "the counts are those of all tokens"


def _load_axes(arguments: Mapping[str, Any]) -> Axes:
    kept = "abcdefgh"[: max(len(arguments["logits"]) - 2, 0)] + "E"
    return Axes({"logits": "T" + kept}, (kept, kept), {"E": _EXPERTS, "T": _TOKENS})


# The chosen experts' axis is whole, as that of all experts is.
declare_axes(
    moe_route, Axes({"logits": "...E", "bias": "E"}, ("...E", "...E", "E"), {"E": _EXPERTS, "...": _TOKENS})
)
declare_axes(moe_load, _load_axes)
