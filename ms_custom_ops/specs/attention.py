"""Attention. The formulas work on [B, heads, tokens, D], with a copy of k and v for each query head."""

import functools
from collections.abc import Callable
from random import Random
from typing import Any, NamedTuple

import numpy as np

from ..verify.float64 import FORMATS, RELATIVE, Array, Expected, widened
from . import DTYPES, Call, Kernel, Launch, Row, Spec, Target, normal
from ._llama import random_length
from .rope import LAYOUTS

_TO_BHSD = {"BSHD": (0, 2, 1, 3), "BHSD": (0, 1, 2, 3), "SBHD": (1, 2, 0, 3), "THD": (0, 2, 1, 3)}


class Options(NamedTuple):
    """The kernels' attributes."""

    order: int
    causal: bool
    window: int
    scaled: bool
    scale: float
    softcap: float
    segmented: bool

    def heads_first(self, x: Any) -> Any:
        layout = LAYOUTS[self.order]
        x = x[None] if layout == "THD" else x
        return x.transpose(_TO_BHSD[layout]) if isinstance(x, np.ndarray) else x.permute(_TO_BHSD[layout])

    def restored(self, x: Any) -> Any:
        layout = LAYOUTS[self.order]
        axes = np.argsort(_TO_BHSD[layout]).tolist()
        x = x.transpose(axes) if isinstance(x, np.ndarray) else x.permute(axes)
        return x[0] if layout == "THD" else x

    def expected(self, value: Array, bound: Array) -> Expected:
        return Expected(self.restored(value), self.restored(np.nan_to_num(bound, nan=np.inf)))

    def visible(self, queries: int, keys: int, segments: Array) -> Array:
        """[1 or B, 1, queries, keys]"""
        token, key = np.arange(keys - queries, keys)[:, None], np.arange(keys)
        seen = (key <= token) | (not self.causal and not self.window)
        seen = (seen & (key > token - (self.window or np.inf)))[None, None]
        if not self.segmented or keys == 0:
            return seen
        ids = segments.reshape(-1, 1, 1, keys)
        own = ids[:, :, 0, np.maximum(token, 0)]
        return seen & (ids == own) & (ids >= 0) & (token >= 0)


class _Softmax:
    """The weights, and `error`, their relative bound: a score's own error is an absolute one in the exponent."""

    def __init__(self, q: Array, k: Array, v: Array, segments: Array, o: Options) -> None:
        q, k, v = map(o.heads_first, (q, k, v))
        self.group = q.shape[1] // max(k.shape[1], 1)
        visible = o.visible(q.shape[2], k.shape[2], segments)
        self.sees = visible.any(3, keepdims=True)
        real = segments.reshape(-1, 1, k.shape[2], 1) >= 0 if o.segmented and k.size else True
        self.scale = np.float64(np.float32(o.scale)) if o.scaled else max(q.shape[3], 1) ** -0.5
        self.q = np.where(self.sees, q, 0)
        self.k, self.v = (np.repeat(np.where(real, x, 0), self.group, 1) for x in (k, v))
        scores = self.q @ self.k.swapaxes(2, 3) * self.scale
        self.tanh = np.tanh(scores / o.softcap) if o.softcap else np.zeros(())
        scores = np.where(visible, o.softcap * self.tanh if o.softcap else scores, -np.inf)
        self.peak = np.where(self.sees, scores.max(3, keepdims=True, initial=-np.inf), 0)
        powers = np.exp(scores - self.peak)
        self.share = np.where(self.sees, 1 / powers.sum(3, keepdims=True), 0)
        self.weights = powers * self.share
        sizes = np.where(visible, np.abs(self.q) @ np.abs(self.k).swapaxes(2, 3) * abs(self.scale), 0)
        self.error = RELATIVE * (1 + sizes.max(3, keepdims=True, initial=0) / 4)
        self.y = np.where(self.sees, self.weights @ self.v, 0)
        self.y_bound = self.error * (self.weights @ np.abs(self.v))

    def gradients(self, dy: Array, y: Array, y_error: Any, o: Options) -> list[Expected]:
        dy, y = np.where(self.sees, dy, 0), np.where(self.sees, y, 0)
        slope = self.weights * (1 - self.tanh**2)
        dscores = slope * (dy @ self.v.swapaxes(2, 3) - (dy * y).sum(3, keepdims=True))
        size = np.abs(dy) @ np.abs(self.v).swapaxes(2, 3) + np.abs(dy * y).sum(3, keepdims=True)
        error = self.weights * (self.error * size + (np.abs(dy) * y_error).sum(3, keepdims=True))

        def per_key(weights: Array, rows: Array) -> Array:
            sums = weights.swapaxes(2, 3) @ rows
            batch, heads, keys, width = sums.shape
            return sums.reshape(batch, heads // self.group, self.group, keys, width).sum(2)

        return [
            o.expected(dscores @ self.k * self.scale, error @ np.abs(self.k * self.scale)),
            o.expected(per_key(dscores, self.q * self.scale), per_key(error, np.abs(self.q * self.scale))),
            o.expected(per_key(self.weights, dy), per_key(self.weights * self.error, np.abs(dy))),
        ]


def attention(q: Array, k: Array, v: Array, segments: Array, *attrs: Any) -> list[Expected]:
    o = Options(*attrs)
    s = _Softmax(q, k, v, segments, o)
    stats, bounds = (
        np.concatenate([s.peak, s.share], 3),
        np.concatenate([s.error * 4, s.error * 4 * s.share], 3),
    )
    return [o.expected(s.y, s.y_bound), o.expected(stats, bounds)]


def attention_grad(
    dy: Array, q: Array, k: Array, v: Array, segments: Array, y: Array, _stats: Array, *attrs: Any
) -> list[Expected]:
    o = Options(*attrs)
    return _Softmax(q, k, v, segments, o).gradients(o.heads_first(dy), o.heads_first(y), 0, o)


def cached_attention(
    q: Array, k: Array, v: Array, segments: Array, length: Array, slots: Array, new_k: Array, new_v: Array, *attrs: Any
) -> list[Expected]:  # fmt: skip
    k, v, end = k.copy(), v.copy(), length[0]
    k[slots[..., 0], slots[..., 1]], v[slots[..., 0], slots[..., 1]] = new_k, new_v
    y = attention(q, k[:, :end], v[:, :end], segments[:, :end], *attrs)[0]
    return [y, Expected(k, np.zeros(())), Expected(v, np.zeros(()))]


class Attention(Call):
    name = "attention"

    @property
    def function(self) -> Callable[..., Any]:
        return _taking_segments()

    @property
    def attrs(self) -> Options:
        given = self.options.get
        order, scale = LAYOUTS.index(given("layout", "BSHD")), given("scale")
        return Options(
            order, given("causal", True), given("window") or 0, scale is not None, scale or 0.0,
            given("softcap") or 0.0, self.inputs[3] is not None,
        )  # fmt: skip

    def launch(self) -> Launch:
        return Launch(self.name, self.filled("int32"), self.attrs)

    def gradient_launch(self, douts: list[Array], outputs: list[Array]) -> Launch:
        return Launch("attention_grad", [*douts, *self.filled("int32"), *outputs], self.attrs)

    def expected_grads(self, douts: list[Array]) -> list[Expected]:
        """The backward pass reads y as the forward pass rounded it."""
        dy, q, k, v, segments = widened([*douts, *self.filled("int32")])
        unit, smallest, _ = FORMATS[self.dtype]
        with np.errstate(all="ignore"):
            s = _Softmax(q, k, v, segments, self.attrs)
            y_error = s.y_bound + unit / 2 * np.maximum(np.abs(s.y), smallest)
            return s.gradients(self.attrs.heads_first(dy), s.y, y_error, self.attrs)

    def in_torch(self, *inputs: Any) -> Any:
        import torch

        o, attend = self.attrs, torch.nn.functional.scaled_dot_product_attention
        q, k, v = map(o.heads_first, inputs[:3])
        scale = o.scale if o.scaled else q.shape[3] ** -0.5
        if o.causal and q.shape[2] == k.shape[2] and not (o.window or o.segmented or o.softcap):
            return o.restored(attend(q, k, v, is_causal=True, scale=scale, enable_gqa=True))
        visible = torch.from_numpy(o.visible(q.shape[2], k.shape[2], self.filled("int32")[3]))
        if not o.softcap:
            return o.restored(attend(q, k, v, visible, scale=scale, enable_gqa=True))
        k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
        scores = o.softcap * torch.tanh(q @ k.mT * scale / o.softcap)
        sees = visible.any(3, keepdim=True)
        return o.restored(scores.masked_fill(~visible & sees, -torch.inf).softmax(3) @ v * sees)


@functools.cache
def _taking_segments() -> Callable[..., Any]:
    from ..ops.attention.function import attention as function

    def call(q: Any, k: Any, v: Any, segments: Any, **options: Any) -> Any:
        return function(q, k, v, segments=segments, **options)

    return call


class CachedAttention(Attention):
    name = "cached_attention"
    differentiable = False

    def gradient_launch(self, douts: list[Array], outputs: list[Array]) -> Any:
        return None


def packed_ids(batch: int, keys: int, dtype: str = "int32", seed: int = 0) -> Array:
    """Runs of ids of about a quarter of the keys each. Some are padding, and an id may come back."""
    random = np.random.default_rng(seed)
    runs = (random.random((batch, keys)) < 4 / max(keys, 8)).cumsum(1)
    ids = random.integers(-1, 4, (batch, keys + 1)) * (2**32 if dtype == "int64" else 7)
    return np.take_along_axis(ids, runs, 1).astype(dtype)


def attention_call(
    batch: int, tokens: tuple[int, int], heads: tuple[int, int], width: int, dtype: str,
    segments: Array | None = None, value_width: int | None = None, **options: Any,
) -> Call:  # fmt: skip
    """`tokens` and `heads` are q's, then those of k and v."""
    layout = options.get("layout", "BSHD")
    sizes = [{"B": batch, "S": s, "T": s, "H": h, "D": width} for s, h in zip(tokens, heads, strict=True)]
    sizes.append({**sizes[1], "D": width if value_width is None else value_width})
    tensors = [normal([size[axis] for axis in layout], dtype, i) for i, size in enumerate(sizes)]
    return Attention([*tensors, segments], options)


def _cached_call(
    batch: int, queries: int, slots: int, length: int, dtype: str, window: int | None = None
) -> Call:
    inputs = attention_call(batch, (queries, slots), (6, 2), 24, dtype, packed_ids(batch, slots)).inputs
    for cache in inputs[1:3]:
        np.asarray(cache)[:, length - queries :] = np.nan
    places = np.moveaxis(np.mgrid[:batch, length - queries : length], 0, -1).astype(np.int32)
    new = [normal([batch, queries, 2, 24], dtype, seed) for seed in (5, 6)]
    return CachedAttention([*inputs, np.array([length], np.int32), places, *new], {"window": window})


def _random(random: Random) -> Call:
    dtype, layout = random.choice(DTYPES), random.choice(LAYOUTS)
    batch, keys = 1 if layout == "THD" else random.randint(0, 2), random_length(random, 30, 95, 97, 200, 800)
    window = random.choice([None, None, 1, 7, 100])
    if random.randint(0, 4) == 0:
        return _cached_call(batch, random.randint(1, 3), keys + 3, random.randint(3, keys + 3), dtype, window)
    queries, shared = random.choice([keys, keys, 1, random_length(random, 30, 150)]), random.randint(1, 2)
    ids = packed_ids(
        random.choice([1, batch]), keys, random.choice(["int32", "int64"]), random.randint(0, 99)
    )
    return attention_call(
        batch, (queries, keys), (shared * random.randint(1, 3 if keys < 800 else 1), shared),
        random_length(random, 20, 33, 64), dtype, random.choice([None, ids]),
        random.choice([None, random_length(random, 20, 33, 64)]), layout=layout, window=window,
        causal=random.choice([True, False]), scale=random.choice([None, 0.5]), softcap=random.choice([None, None, 1.5]),
    )  # fmt: skip


# The heads, and their sizes for q and for v. DeepSeek-V3's are an eighth of its 128, one device's share.
_HEADS = {"SmolLM2": ((9, 3), 64, 64), "3-8B": ((32, 8), 128, 128), "DeepSeek-V3": ((16, 16), 192, 128)}


def _row(row: Row) -> Call:
    queries = 1 if row.form == "decoding" else row.tokens
    heads, width, value_width = _HEADS[row.model]
    return attention_call(1, (queries, row.tokens), heads, width, row.dtype, None, value_width)


SPEC = Spec(
    kernels={
        "attention": Kernel(attention),
        "attention_grad": Kernel(attention_grad),
        "cached_attention": Kernel(cached_attention),
    },
    samples=lambda d: [attention_call(2, (130, 150), (6, 2), 48, d, packed_ids(2, 150), 32, window=100)],
    small={
        "attention": lambda d, n: attention_call(2, (n, n), (4, 2), 16, d),
        "attention_masked": lambda d, n: attention_call(
            2,
            (n, n + 2),
            (2, 1),
            6,
            d,
            packed_ids(2, n + 2, seed=3),
            value_width=4,
            layout="BHSD",
            window=4,
            softcap=2.0,
            scale=0.5,
        ),
    },
    unusual=lambda: [
        attention_call(1, (5, 3), (2, 2), 1, "float32", layout="SBHD"),
        attention_call(
            1, (4, 6), (2, 1), 8, "float32", packed_ids(1, 6, "int64")[0], layout="THD", causal=False
        ),
        attention_call(1, (2, 0), (2, 1), 8, "float32", value_width=3),
        attention_call(1, (3, 3), (2, 1), 8, "float32", value_width=0),
        attention_call(1, (3, 3), (2, 1), 8, "float32", value_width=70, layout="SBHD"),
    ],
    large={"attention": lambda d, n: attention_call(n, (70, 70), (3, 1), 20, d)},
    random=_random,
    rows=[
        *(
            Row(
                _row,
                "attention",
                model,
                tokens,
                backward=True,
                peers=("torch",),
                default=True,
                studies=("growth",) if (model, tokens) == ("SmolLM2", 1024) else (),
            )
            for model in ("SmolLM2", "3-8B")
            for tokens in (1024, 4096)
        ),
        Row(_row, "attention", "DeepSeek-V3", 1024, backward=True, peers=("torch",)),
        Row(_row, "attention", "3-8B", 4096, form="decoding", peers=("unfused", "torch")),
    ],
    targets=[Target("attention over PyTorch's, fwd+bwd", 1.3, "torch", lambda row: row.backward)],
)
