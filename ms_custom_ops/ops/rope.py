"""Rotary position embedding: y = x * cos + rotate(x) * sin on the first or last R channels of each head."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..backends.primitive import Bprop
from ..runtime.axes import Axes, broadcast, declare_axes
from ..runtime.dispatch import define, launch
from ..runtime.staging import is_empty, narrow, needs_grad, no_grad, placeholder, widen

LAYOUTS = ("BSHD", "BHSD", "SBHD", "THD")  # in the order of tiling/head_layouts.h


def rope(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    *,
    layout: str = "BSHD",
    interleaved: bool = False,
    tail: bool = False,
    inverse: bool = False,
    backend: str | None = None,
) -> Tensor:
    """Rotate each head of x.

    The tables' last axis is R, any even number up to the head size. Without `positions` they hold a row
    per token: [S, R], [1 or B, S, R], or x's layout with a head axis of 1. With `positions`, which is [S]
    or [1 or B, S], they are [P, R], and a position outside 0..P-1 makes its token NaN.

    The first R channels turn, or with `tail` the last. `inverse` negates the sine.
    """
    attrs = (layout_code("rope", layout), interleaved, positions is not None, False)
    rows = placeholder(ms.int32) if positions is None else positions
    if tail or inverse:
        return launch("rope_extended", backend, attrs + (tail, inverse), x, cos, sin, rows)  # noqa: RUF005
    return launch("rope", backend, attrs, x, cos, sin, rows)


def rope_qk(
    q: Tensor,
    k: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor | None = None,
    *,
    layout: str = "BSHD",
    interleaved: bool = False,
    tail: bool = False,
    inverse: bool = False,
    backend: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`rope` of q and k in one launch. They may differ in head count."""
    attrs = (layout_code("rope_qk", layout), interleaved, positions is not None, False)
    rows = placeholder(ms.int32) if positions is None else positions
    if tail or inverse:
        return launch("rope_qk_extended", backend, attrs + (tail, inverse), q, k, cos, sin, rows)  # noqa: RUF005
    return launch("rope_qk", backend, attrs, q, k, cos, sin, rows)


@ops.constexpr(reuse_result=False)
def layout_code(caller: str, layout: str) -> int:
    if layout not in LAYOUTS:
        raise ValueError(f"{caller}: layout is {layout!r}, but needs one of: {', '.join(LAYOUTS)}")
    return LAYOUTS.index(layout)


def _bprop_attrs(attrs: tuple[Any, ...]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Those of the gradient's launch, and those for `table_grads`."""
    return (*attrs[:3], not attrs[3], *attrs[4:]), (*attrs, False, False)[:6]


def _make_bprop(kernel: str, backend: str, *forward: Any) -> Bprop:
    transposed, attrs = _bprop_attrs(forward)

    def bprop(x: Tensor, cos: Tensor, sin: Tensor, positions: Tensor, _y: Tensor, dy: Tensor) -> Any:
        dx = launch(kernel, backend, transposed, dy, cos, sin, positions)
        dcos, dsin = table_grads((x,), (dy,), cos, sin, positions, attrs)
        return dx, dcos, dsin, no_grad(positions)

    return bprop


def _make_qk_bprop(kernel: str, backend: str, *forward: Any) -> Bprop:
    transposed, attrs = _bprop_attrs(forward)

    def bprop(q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, positions: Tensor, _y: Any, dy: Any) -> Any:
        dq, dk = launch(kernel, backend, transposed, dy[0], dy[1], cos, sin, positions)
        dcos, dsin = table_grads((q, k), dy, cos, sin, positions, attrs)
        return dq, dk, dcos, dsin, no_grad(positions)

    return bprop


def table_grads(xs: Any, dys: Any, cos: Tensor, sin: Tensor, positions: Tensor, attrs: Any) -> Any:
    """Unfused, since few models learn their tables. Sums in float32 over all heads and tokens that used a row.

    `attrs` are those of rope_extended. An x may have one head that all heads of its dy share.
    """
    if not (needs_grad(cos) or needs_grad(sin)):
        return None, None
    layout, interleaved, lookup, backward = LAYOUTS[attrs[0]], attrs[1], attrs[2], attrs[3]
    tail, inverse = attrs[4], attrs[5]
    dcos = dsin = ops.zeros_like(widen(cos))
    for x, dy in zip(xs, dys):  # noqa: B905  (a graph's zip has no `strict`)
        if not (is_empty(dy) or is_empty(cos)):
            width = ops.shape(dcos)[-1]
            count = ops.shape(dcos.reshape(-1, width))[0]
            x = _turning_channels(widen(x), width, layout, tail)
            dy = _turning_channels(widen(dy), width, layout, tail)
            rows = ops.cast(positions, ms.int64) if lookup else ops.range(0, count, 1)
            rows = _per_token(rows.reshape(-1, 1), x, layout, None if lookup else cos)
            crossed = x * _rotate(dy, interleaved) if backward else dy * _rotate(x, interleaved)
            dcos = dcos + _sum_into_rows(dy * x, rows, count, layout).reshape(dcos.shape)
            dsin = dsin + _sum_into_rows(crossed, rows, count, layout).reshape(dcos.shape)
    return narrow(dcos, cos.dtype), narrow(-dsin if inverse else dsin, sin.dtype)


def _turning_channels(x: Tensor, width: int, layout: str, tail: bool) -> Tensor:
    """Also where a graph knows x's rank only from the layout."""
    shape = ops.shape(x)
    x = x.reshape([shape[axis] for axis in range(_axis(layout, "D") + 1)])
    return x[..., -width:] if tail else x[..., :width]


def _sum_into_rows(terms: Tensor, rows: Tensor, count: int, layout: str) -> Tensor:
    sums = terms.sum(_axis(layout, "H"), keepdims=True)
    rows = (rows + ops.zeros_like(sums[..., :1], dtype=ms.int64)).reshape(-1)
    sums, valid = sums.reshape(-1, sums.shape[-1]), _in_range(rows, count)
    sums = ops.masked_fill(sums, ops.logical_not(valid).reshape(-1, 1), 0.0)
    return ops.unsorted_segment_sum(
        sums, ops.select(valid, rows, ops.zeros_like(rows)), ops.scalar_to_tensor(count, ms.int64)
    )


@ops.constexpr
def _axis(layout: str, letter: str) -> int:
    return layout.replace("T", "S").index(letter)


def _in_range(rows: Tensor, count: int) -> Tensor:
    return ops.logical_and(rows >= 0, rows < count)


def _per_token(values: Tensor, x: Tensor, layout: str, table: Tensor | None) -> Tensor:
    """Arrange rows of values, ordered as in `table` or else as [1 or B, S], to broadcast against x."""
    seq, width = x.shape[_axis(layout, "S")], values.shape[-1]
    if layout == "THD":
        return values.reshape(seq, 1, width)
    if layout == "BSHD":
        return values.reshape(-1, seq, 1, width)
    if layout == "BHSD":
        return values.reshape(-1, 1, seq, width)
    if table is not None and table.ndim == 4:
        return values.reshape(seq, -1, 1, width)
    return values.reshape(-1, seq, 1, width).transpose(1, 0, 2, 3)


def _rotate(x: Tensor, interleaved: bool) -> Tensor:
    if interleaved:
        return ops.stack((-x[..., 1::2], x[..., 0::2]), -1).reshape(x.shape)
    first, second = ops.Split(-1, 2)(x)
    return ops.concat((-second, first), -1)


def unfused_rope(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    positions: Tensor,
    code: int,
    interleaved: bool,
    lookup: bool,
    _backward: bool,
    tail: bool,
    inverse: bool,
) -> Tensor:
    layout, wide, width = LAYOUTS[code], widen(x), cos.shape[-1]
    cos, sin, table, scale = widen(cos), -widen(sin) if inverse else widen(sin), cos, 1.0
    if lookup:
        rows = positions.reshape(-1)
        valid = _in_range(rows, cos.shape[0])
        rows = ops.select(valid, rows, ops.zeros_like(rows))
        scale = ops.masked_fill(ops.ones_like(rows, dtype=ms.float32), ops.logical_not(valid), float("nan"))
        scale = scale.reshape(-1, 1)
        cos, sin, table = ops.gather(cos, rows, 0) + (scale - 1), ops.gather(sin, rows, 0), None
    cos, sin = _per_token(cos, wide, layout, table), _per_token(sin, wide, layout, table)
    if width == x.shape[-1]:
        return narrow(wide * cos + _rotate(wide, interleaved) * sin, x.dtype)
    turned, rest = (
        (wide[..., -width:], wide[..., :-width]) if tail else (wide[..., :width], wide[..., width:])
    )
    if lookup:
        rest = rest * _per_token(scale, wide, layout, None)
    turned = turned * cos + _rotate(turned, interleaved) * sin
    return narrow(ops.concat((rest, turned) if tail else (turned, rest), -1), x.dtype)


def _unfused(
    x: Tensor,
    cos: Tensor,
    sin: Tensor,
    rows: Tensor,
    code: int,
    interleaved: bool,
    lookup: bool,
    backward: bool,
) -> Tensor:
    return unfused_rope(x, cos, sin, rows, code, interleaved, lookup, backward, False, False)


def _unfused_qk(
    q: Tensor,
    k: Tensor,
    cos: Tensor,
    sin: Tensor,
    rows: Tensor,
    code: int,
    interleaved: bool,
    lookup: bool,
    backward: bool,
) -> tuple[Tensor, Tensor]:
    return _unfused_qk_extended(q, k, cos, sin, rows, code, interleaved, lookup, backward, False, False)


def _unfused_qk_extended(
    q: Tensor,
    k: Tensor,
    cos: Tensor,
    sin: Tensor,
    rows: Tensor,
    code: int,
    interleaved: bool,
    lookup: bool,
    backward: bool,
    tail: bool,
    inverse: bool,
) -> tuple[Tensor, Tensor]:
    rest = (cos, sin, rows, code, interleaved, lookup, backward, tail, inverse)
    return unfused_rope(q, *rest), unfused_rope(k, *rest)


def for_tables(*heads: str) -> dict[str, list[str]]:
    """A `read_for`: RoPE is linear in these, so only the tables' gradients need them."""
    return {name: ["cos", "sin"] for name in heads}


define("rope", _unfused, partial(_make_bprop, "rope"), read_for=for_tables("x"))
define("rope_qk", _unfused_qk, partial(_make_qk_bprop, "rope_qk"), read_for=for_tables("q", "k"))
define(
    "rope_extended",
    unfused_rope,
    partial(_make_bprop, "rope_extended"),
    read_for=for_tables("x"),
    variant_of="rope",
)
define(
    "rope_qk_extended",
    _unfused_qk_extended,
    partial(_make_qk_bprop, "rope_qk_extended"),
    read_for=for_tables("q", "k"),
    variant_of="rope_qk",
)


def rope_axes(call: Mapping[str, Any]) -> Axes:
    layout, rank = call["layout"].replace("T", "S"), len(call["cos"])
    heads = {name: broadcast(layout, call[name]) for name in ("x", "q", "k") if name in call}
    whole = {"D": "a head's channels are rotated in pairs", "P": "each part needs all rows of the tables"}
    if call["positions"] is None:
        whole["S"] = "every part would start at position 0. Pass `positions`, split in the same way"
        rows = {}
    else:
        rows = {"positions": broadcast("BS"[-len(call["positions"]) :], call["positions"])}
    batch = {3: 0, 4: layout.find("B")}.get(rank) if "B" in layout else None
    table = broadcast("".join("B" if axis == batch else "P" for axis in range(rank)), call["cos"])
    return Axes({**heads, "cos": table, "sin": table, **rows}, tuple(heads.values()), whole)


declare_axes(rope, rope_axes)
declare_axes(rope_qk, rope_axes)
