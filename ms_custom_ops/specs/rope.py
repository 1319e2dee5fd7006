"""Rotary position embedding, of one tensor or of q and k."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from random import Random
from typing import Any

import numpy as np

from ..verify.float64 import RELATIVE, Array, Expected, terms, widened
from . import (
    DTYPES,
    Call,
    Kernel,
    Launch,
    Modelled,
    Option,
    Profiled,
    Row,
    Spec,
    Target,
    Tensor,
    expected,
    normal,
)
from ._llama import MODELS, Model, grid_rows, grid_targets
from .swiglu import INTERLEAVED, pack, unpack

LAYOUTS = ("BSHD", "BHSD", "SBHD", "THD")  # in the order of tiling/head_layouts.h


def rotate(x: Array, interleaved: bool) -> Array:
    a, b = unpack(x, interleaved)
    return pack(-b, a, interleaved)


def _table_rows(x: Array, cos: Array, positions: Array, layout: int, lookup: bool) -> Array:
    """The row of the flattened table for each head of x."""
    rows = positions if lookup else np.arange(np.prod(cos.shape[:-1], dtype=int)).reshape(cos.shape[:-1])
    if rows.ndim != x.ndim - 1:
        rows = np.atleast_2d(rows)
        rows = [rows[:, :, None], rows[:, None, :], rows.T[:, :, None], rows.T][layout]
    return np.broadcast_to(rows, x.shape[:-1])


def rope(
    x: Array,
    cos: Array,
    sin: Array,
    positions: Array,
    layout: int,
    interleaved: bool,
    lookup: bool,
    backward: bool,
    tail: bool = False,
    inverse: bool = False,
) -> list[Expected]:
    sin = -sin if inverse else sin
    width, count = cos.shape[-1], np.prod(cos.shape[:-1], dtype=int)
    rows = _table_rows(x, cos, positions, layout, lookup)
    valid = (rows >= 0) & (rows < count)
    spare = np.zeros((1, width))
    c, s = (np.vstack([t.reshape(count, width), spare])[np.where(valid, rows, count)] for t in (cos, sin))
    turned, rest = np.split(np.roll(x, width * tail, -1), [width], -1)
    y = terms(turned * c, -rotate(turned * s, interleaved) if backward else rotate(turned, interleaved) * s)
    value = np.where(valid[..., None], np.concatenate([y.value, rest], -1), np.nan)
    bound = np.concatenate([y.bound, np.zeros_like(rest)], -1)
    return [Expected(np.roll(value, -width * tail, -1), np.roll(bound, -width * tail, -1))]


def rope_qk(q: Array, k: Array, *rest: Any) -> list[Expected]:
    return rope(q, *rest) + rope(k, *rest)


def _extended(launch: Launch, tail: bool, inverse: bool) -> Launch:
    kernel, inputs, attrs = launch
    return Launch(f"{kernel}_extended", inputs, (*attrs, tail, inverse)) if tail or inverse else launch


class Rope(Call):
    name = "rope"

    @property
    def trained_inputs(self) -> tuple[int, ...]:
        return self.float_inputs[:-2]

    @property
    def extension(self) -> tuple[bool, bool]:
        return self.options.get("tail", False), self.options.get("inverse", False)

    def launch(self) -> Launch:
        layout, lookup = LAYOUTS.index(self.options["layout"]), self.inputs[-1] is not None
        attrs = (layout, self.options["interleaved"], lookup, False)
        return _extended(Launch(self.name, self.filled("int32"), attrs), *self.extension)

    def gradient_launch(self, douts: list[Array], outputs: list[Array]) -> Launch:
        kernel, inputs, attrs = self.launch()
        return Launch(kernel, [*douts, *inputs[-3:]], (*attrs[:3], True, *attrs[4:]))

    def expected_grads(self, douts: list[Array]) -> list[Expected]:
        _, inputs, (layout, interleaved, lookup, *_) = self.launch()
        tail, inverse = self.extension
        *xs, cos, _, positions = widened(inputs)
        width, count = cos.shape[-1], np.prod(cos.shape[:-1], dtype=int)
        sums, sizes = np.zeros((2, count, width)), np.zeros((2, count, width))
        for x, dy in zip(xs, widened(douts), strict=True):
            rows = _table_rows(x, cos, positions, layout, lookup)
            valid = (rows >= 0) & (rows < count)
            channels = slice(-width, None) if tail else slice(width)
            crossed = rotate(x[..., channels], interleaved) * (-1 if inverse else 1)
            for table, factor in enumerate([x[..., channels], crossed]):
                products = (dy[..., channels] * factor)[valid]
                np.add.at(sums[table], rows[valid], products)
                np.add.at(sizes[table], rows[valid], np.abs(products))
        tables = [
            Expected(sums[i].reshape(cos.shape), RELATIVE * sizes[i].reshape(cos.shape)) for i in (0, 1)
        ]
        return expected(*self.gradient_launch(douts, [])) + tables

    def in_torch(self, *inputs: Any) -> Any:
        """The formula as LLaMA models write it, for BSHD and BHSD."""
        import torch

        *xs, cos, sin, positions = inputs
        if positions is not None:
            cos, sin = cos[positions], sin[positions]
        heads, width = self.options["layout"].index("H") - 4, cos.shape[-1]
        cos, sin = cos.unsqueeze(heads), sin.unsqueeze(heads)
        tail, inverse = self.extension
        sin = -sin if inverse else sin

        def turn(x: Any) -> Any:
            if x.shape[-1] > width and tail:
                return torch.cat((x[..., :-width], turn(x[..., -width:])), -1)
            if x.shape[-1] > width:
                return torch.cat((turn(x[..., :width]), x[..., width:]), -1)
            if self.options["interleaved"]:
                return x * cos + torch.stack((-x[..., 1::2], x[..., 0::2]), -1).flatten(-2) * sin
            first, second = x.chunk(2, -1)
            return x * cos + torch.cat((-second, first), -1) * sin

        return tuple(turn(x) for x in xs)


class RopeQk(Rope):
    name = "rope_qk"
    returns = (None, None)

    def in_torch_rewritten(self, *inputs: Any) -> Any:
        """By halves, so that the compiler needs no masked loads."""
        import torch

        q, k, cos, sin, _ = inputs
        (cos_a, cos_b), (sin_a, sin_b) = cos[:, None].chunk(2, -1), sin[:, None].chunk(2, -1)

        def turn(x: Any) -> Any:
            a, b = x.chunk(2, -1)
            return torch.cat((a * cos_a - b * sin_a, b * cos_b + a * sin_b), -1)

        return turn(q), turn(k)

    def in_mindspore(self, backend: str) -> dict[str, Callable[..., Any]]:
        from mindspore import ops

        def built_in(q: Any, k: Any, cos: Any, sin: Any, _positions: None) -> Any:
            cos, sin = cos[None, :, None], sin[None, :, None]
            return ops.rotary_position_embedding(q, cos, sin), ops.rotary_position_embedding(k, cos, sin)

        return {"built-in": built_in} if backend == "ascend" else {}


class MultiAxis(RopeQk):
    """RotaryEmbedding with Qwen2-VL's sections, of q, k and positions. Its launch leaves out the lookup."""

    SECTIONS, BASE = (16, 24, 24), 1e6

    @property
    def function(self) -> Callable[..., Any]:
        from .. import RotaryEmbedding
        from ..backends import BACKENDS

        sizes = 2 * sum(self.SECTIONS), np.asarray(self.inputs[2]).shape[-1], self.BASE
        layers = {name: RotaryEmbedding(*sizes, sections=self.SECTIONS, backend=name) for name in BACKENDS}

        def turn(q: Any, k: Any, positions: Any, backend: str) -> Any:
            return layers[backend](q, k, positions)

        return turn

    @property
    def trained_inputs(self) -> tuple[int, ...]:
        return (0, 1)

    def launch(self) -> Launch:
        q, k, positions = self.inputs
        pairs = sum(self.SECTIONS)
        angles = np.moveaxis(np.repeat(np.asarray(positions), self.SECTIONS, 0), 0, -1)
        angles = np.tile(angles * self.BASE ** (-np.arange(pairs) / pairs), 2)
        tables = [wave(angles).astype(np.float32) for wave in (np.cos, np.sin)]
        return Launch(self.name, [q, k, *tables, np.zeros(1, np.int32)], (0, False, False, False))

    def in_torch(self, *inputs: Any) -> Any:
        import torch

        q, k, positions = inputs
        pairs = sum(self.SECTIONS)
        angles = positions[..., None] * self.BASE ** (-torch.arange(pairs) / pairs)
        parts = [part[axis] for axis, part in enumerate(angles.split(self.SECTIONS, -1))]
        angles = torch.cat(parts * 2, -1)
        plain = RopeQk([], {"layout": "BSHD", "interleaved": False})
        return plain.in_torch(q, k, angles.cos().to(q.dtype), angles.sin().to(q.dtype), None)


def rope_call(
    batch: int,
    seq: int,
    heads: Sequence[int],
    head_dim: int,
    dtype: str,
    *,
    layout: str = "BSHD",
    interleaved: bool = False,
    rotary_dim: int | None = None,
    tables: str = "SR",
    positions: str | None = None,
    table_dtype: str = "float32",
    position_dtype: str = "int32",
    **extension: bool,
) -> Call:
    """rope or rope_qk, by the number of `heads`. `tables` and `positions` spell their axes, as in "1SR".

    The tables are random, so that a kernel that takes their halves to be equal fails. `extension` is `tail` and
    `inverse`.
    """
    sizes = {"B": batch, "S": seq, "T": seq, "D": head_dim, "R": rotary_dim or head_dim, "P": seq + 5, "1": 1}
    inputs: list[Array | None] = [
        normal([{**sizes, "H": count}[axis] for axis in layout], dtype, i) for i, count in enumerate(heads)
    ]
    table_shape = [sizes[axis] for axis in ("PR" if positions else tables)]
    inputs += [normal(table_shape, table_dtype, seed) for seed in (3, 4)]
    rows = np.random.default_rng(5).integers(0, sizes["P"], [sizes[axis] for axis in positions or ""])
    inputs.append(rows.astype(position_dtype) if positions else None)
    options = {"layout": layout, "interleaved": interleaved, **extension}
    return (Rope if len(heads) == 1 else RopeQk)(inputs, options)


def random_rope_call(
    random: Random,
    tensors: int = 0,
    extensions: Sequence[str] = ("tail", "inverse"),
    sizes: Sequence[int] = (64, 128, 256, 1030),
) -> Call:
    dtype, layout = random.choice(DTYPES), random.choice(LAYOUTS)
    head_dim = random.choice([random.randint(2, 70), random.choice(sizes)])
    like_x, batched = layout.replace("H", "1").replace("D", "R"), layout != "THD"
    return rope_call(
        random.randint(1, 3),
        random.randint(0, 37),
        [random.randint(1, 9) for _ in range(tensors or random.randint(1, 2))],
        head_dim,
        dtype,
        layout=layout,
        interleaved=random.choice([False, True]),
        rotary_dim=2
        * random.choice([head_dim // 2, random.randint(1, head_dim // 2), min(head_dim // 2, 16)]),
        tables=random.choice(["SR", like_x] + ["BSR"] * batched),
        positions=random.choice([None, "S"] + [None, "BS"] * batched),
        table_dtype=random.choice(["float32", dtype]),
        position_dtype=random.choice(["int32", "int64"]),
        **{name: random.choice([False, True]) for name in extensions},
    )


_FORMS: dict[str, dict[str, Any]] = {
    **{layout: {"layout": layout} for layout in LAYOUTS[1:]},
    "interleaved": {"interleaved": True},
    "positions": {"positions": "S"},
    "partial": {"rotary_dim": 64},
    "tail": {"rotary_dim": 64, "interleaved": True, "tail": True},
}
_PEERS = ("stream", "unfused", "built-in", "torch", "compile", "compile*")


def _row(row: Row) -> Call:
    model, options = MODELS[row.model], _FORMS.get(row.form, {})
    heads = [model.heads, model.kv_heads]
    return rope_call(1, row.tokens, heads, model.head_dim, row.dtype, table_dtype=row.dtype, **options)


def _multi_axis_row(row: Row) -> Call:
    positions = np.random.default_rng(5).integers(0, row.tokens, (3, 1, row.tokens))
    return MultiAxis([*_row(row).inputs[:2], positions])


def _multi_axis_lookup(x: Tensor) -> list[Launch]:
    """What RotaryEmbedding launches for cos, and again for sin, before it rotates an x of this BSHD shape."""
    count = 3 * math.prod(x.shape[:2])
    return rope_launches("rope", False, Tensor((count, 1, x.shape[-1]), "float32"), False, "THD", None, True)


def rope_launches(
    kernel: str,
    backward: bool,
    x: Tensor,
    interleaved: bool,
    layout: str,
    rotary_dim: int | None,
    positions: bool,
    kv_heads: int | None = None,
    tail: bool = False,
) -> list[Launch]:
    if len(x.shape) != len(layout):
        raise ValueError(f"the shape is {list(x.shape)}, but layout {layout} has {len(layout)} axes")
    k = [kv_heads or length if axis == "H" else length for axis, length in zip(layout, x.shape, strict=True)]
    tensors = [x, Tensor(tuple(k), x.dtype)] if kernel == "rope_qk" else [x]
    tokens = x.shape[layout.replace("T", "S").index("S")]
    table = Tensor((tokens, rotary_dim or x.shape[-1]), "float32")  # as RotaryEmbedding keeps them
    rows = np.arange(tokens if positions else 1, dtype=np.int32)
    attrs = [LAYOUTS.index(layout), interleaved, positions, backward]
    inputs = [*tensors, table, table, Tensor(rows.shape, "int32", rows)]
    return [_extended(Launch(kernel, inputs, attrs), tail, False)]


DEEPSEEK = {"interleaved": True, "rotary_dim": 64}


def _modelled(model: Model, tokens: int) -> Iterator[Modelled]:
    lengths = {"B": 1, "S": tokens, "T": tokens, "H": model.heads, "D": model.head_dim}
    for layout in LAYOUTS[:2]:  # the others have the memory order of BSHD
        shape, options = (
            tuple(lengths[axis] for axis in layout),
            {"layout": layout, "kv_heads": model.kv_heads},
        )
        lower = {"Ascend910B1": 0.875} if layout == "BHSD" and model.kv_heads < model.heads else {}
        yield Modelled("rope_qk", shape, options, 0.9, lower, swept=True)
        yield Modelled("rope_qk_grad", shape, options, 0.9, lower)
        for name in ("rope_qk", "rope_qk_grad"):
            yield Modelled(name, shape, {**options, "interleaved": True}, 0.8)
    yield Modelled("rope", (1, tokens, model.heads, model.head_dim), {"layout": "BSHD"})
    yield Modelled("rope_extended", (1, tokens, 64, 512), DEEPSEEK, 0.8)  # DeepSeek-V4's q


OPTIONS = [
    INTERLEAVED,
    Option("layout", "default: BSHD", "BSHD", LAYOUTS),
    Option("rotary_dim", "default: the head size", None),
    Option("positions", "look the rows of cos and sin up"),
]
QK_OPTIONS = [*OPTIONS, Option("kv_heads", "heads of k; default: those of q", None)]

SPEC = Spec(
    kernels={
        "rope": Kernel(rope),
        "rope_qk": Kernel(rope_qk),
        "rope_extended": Kernel(rope),
        "rope_qk_extended": Kernel(rope_qk),
    },
    samples=lambda d: [
        rope_call(2, 53, [9], 128, d),
        rope_call(2, 19, [5, 3], 46, d, layout="BHSD", interleaved=True, rotary_dim=20, positions="BS"),
        rope_call(2, 19, [5, 1], 192, d, interleaved=True, rotary_dim=64, tail=True, inverse=True),
    ],
    small={
        "rope": lambda d, n: rope_call(2, n, [3], 20, d, table_dtype=d),
        "rope_tail": lambda d, n: rope_call(2, n, [3], 20, d, rotary_dim=6, tail=True, inverse=True),
        "rope_qk": lambda d, n: rope_call(2, n, [4, 2], 22, d, layout="BHSD", positions="BS", rotary_dim=12),
    },
    unusual=lambda: [rope_call(2, 3, [0, 2], 8, "float32"), rope_call(2, 3, [2], 7, "float32", rotary_dim=6)],
    large={
        "rope": lambda d, n: rope_call(1, n, [32, 8], 128, d, layout="THD"),
        "rope_tail": lambda d, n: rope_call(1, n, [20, 1], 192, d, layout="THD", rotary_dim=64, tail=True),
        "rope_odd": lambda d, n: rope_call(n, 31, [9], 21, d, layout="BHSD", rotary_dim=10, positions="S"),
    },
    random=random_rope_call,
    streams=True,
    rows=[
        *grid_rows(Row(_row, "rope", peers=_PEERS), list(_FORMS)),
        *(
            Row(_multi_axis_row, "rope", "3-8B", 2048, dtype, True, "multi-axis")
            for dtype in ("float32", "bfloat16")
        ),
    ],
    targets=[
        *grid_targets("RoPE", over_unfused=8, over_compile=2),
        Target(
            "Multi-axis RoPE over torch.compile, 2048, fwd+bwd",
            1.25,
            "compile",
            lambda row: row.form == "multi-axis",
        ),
    ],
    profiled={
        "rope": Profiled(partial(rope_launches, "rope", False), OPTIONS),
        "rope_grad": Profiled(partial(rope_launches, "rope", True), OPTIONS),
        "rope_qk": Profiled(partial(rope_launches, "rope_qk", False), QK_OPTIONS),
        "rope_qk_grad": Profiled(partial(rope_launches, "rope_qk", True), QK_OPTIONS),
        "rope_extended": Profiled(partial(rope_launches, "rope", False, tail=True), OPTIONS),
        "rope_qk_extended": Profiled(partial(rope_launches, "rope_qk", False, tail=True), QK_OPTIONS),
        "rope_multi_axis_lookup": Profiled(_multi_axis_lookup),
    },
    modelled=_modelled,
)
