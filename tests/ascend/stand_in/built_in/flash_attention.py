"""aclnnFlashAttentionScore and its gradient, as CANN's manual describes them for an Atlas A2.

What the manual forbids, or says gives wrong or imprecise results, is refused. So is what the stand-in does
not compute: dropout, position shifts, prefixes, and heads packed into one axis.
"""

from dataclasses import dataclass

import numpy as np

from ..aclnn import define
from ..values import FLOATS

COMPRESSED = 2048  # in sparse modes 2 to 4, the mask is always the upper triangle of this size
COPIES = 8  # of each row's maximum and sum
OPTIONS = "ints double double int int int string int int"


def require(condition, rule):
    if not condition:
        raise ValueError(rule)


@dataclass
class Options:
    prefix: list | None
    scale: float
    keep_prob: float
    pre_tokens: int
    next_tokens: int
    heads: int
    layout: str
    inner_precise: int
    sparse_mode: int

    def by_heads(self, x):
        """To BNSD, and back."""
        return x.transpose(0, 2, 1, 3) if self.layout == "BSND" else x


def check(q, k, v, extras, mask, options):
    require(options.layout in ("BSND", "BNSD"), f"the stand-in lacks layout {options.layout}")
    require(
        all(x is None for x in extras) and not options.prefix and options.keep_prob == 1,
        "the stand-in lacks shifts, dropout, padding masks and prefixes",
    )
    require(options.sparse_mode in range(5), f"the stand-in lacks sparse mode {options.sparse_mode}")
    require(options.inner_precise in range(3), "innerPrecise is 0, 1 or 2")
    require(q.dtype == k.dtype == v.dtype, "query, key and value have one dtype")
    require(q.ndim == k.ndim == v.ndim == 4, "query, key and value have four axes")
    (batch, heads, queries, width), k, v = options.by_heads(q).shape, options.by_heads(k), options.by_heads(v)
    keys = k.shape[2]
    require(k.shape[:3] == v.shape[:3] and len(k) == batch, "key and value agree, and have query's batch")
    require(width == k.shape[3] >= v.shape[3], "query and key have one head size, and value no larger")
    require(1 <= batch <= 2 << 20 and 1 <= heads <= 256, "B is 1 to 2M, and N 1 to 256")
    require(1 <= width <= 768, "D is 1 to 768")
    require(1 <= queries <= 1 << 20 and 1 <= keys <= 1 << 20, "S is 1 to 1M")
    require(heads == options.heads and heads % k.shape[1] == 0, "headNum is query's N, a multiple of key's")
    if mask is None:
        require(options.sparse_mode == 0, "sparse modes need a mask; without one, nothing is hidden")
        return
    require(mask.dtype.name in ("bool", "uint8"), "the mask is bool or uint8")
    if options.sparse_mode >= 2:
        require(mask.shape == (COMPRESSED, COMPRESSED), "sparse modes 2 to 4 take a mask of 2048 x 2048")
    else:
        leading = [(), (1, 1), (batch, 1), (batch, heads)]
        require(
            mask.shape in [(*axes, queries, keys) for axes in leading], "the mask is SS, 11SS, B1SS or BNSS"
        )
    if options.sparse_mode in (0, 4):
        require(options.pre_tokens + options.next_tokens >= 0, "preTokens and nextTokens overlap")


def hidden_scores(mask, queries, keys, options):
    if mask is None:
        return np.zeros((queries, keys), bool)
    mode, mask = options.sparse_mode, mask != 0
    ahead = np.arange(keys) - np.arange(queries)[:, None] - (keys - queries if mode in (3, 4) else 0)
    outside_band = (ahead > options.next_tokens) | (ahead < -options.pre_tokens)
    if mode >= 2:
        require(np.array_equal(mask, ~np.tri(COMPRESSED, dtype=bool)), "the mask is the upper triangle")
        return outside_band if mode == 4 else ahead > 0
    require(
        mode == 1 or not (outside_band & ~mask).any(), "the mask hides all outside preTokens and nextTokens"
    )
    blind_rows = (mask & ~outside_band).any(-1) & mask.all(-1) if mode == 0 else mask.all(-1)
    require(
        options.inner_precise == 2 or not blind_rows.any(), "a row that sees nothing needs innerPrecise 2"
    )
    return mask


def expand(q, k, v, mask, options):
    """The masked scores, and q, k and v in BNSD with all heads."""
    q, k, v = map(options.by_heads, (q, k, v))
    k, v = (np.repeat(x, q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = (
        (options.scale * q @ k.swapaxes(2, 3)).astype(np.float32).astype(np.float64)
    )  # as their maximum is
    return np.where(hidden_scores(mask, *scores.shape[2:], options), -np.inf, scores), q, k, v


def check_forward(q, k, v, shift, dropout, padding, mask, *rest):
    check(q, k, v, (shift, dropout, padding), mask, Options(*rest[:9]))


def forward(q, k, v, _shift, _dropout, _padding, mask, *settings):
    options = Options(*settings)
    scores, _, _, v = expand(q, k, v, mask, options)
    largest = scores.max(-1, keepdims=True, initial=np.finfo(np.float32).min).astype(np.float32)
    weights = np.exp(scores - largest)
    sums = weights.sum(-1, keepdims=True)
    hidden = np.broadcast_to(hidden_scores(mask, *scores.shape[2:], options), scores.shape)
    with np.errstate(
        invalid="ignore"
    ):  # as in the manual's formula, visible scores that are all -inf give NaN
        y = weights @ v / np.where(hidden.all(-1, keepdims=True), 1, sums)
    return np.repeat(largest, COPIES, -1), np.repeat(sums, COPIES, -1), None, options.by_heads(y)


def check_backward(q, k, v, dy, shift, dropout, padding, mask, largest, sums, _softmax, y, *rest):
    options = Options(*rest[:9])
    check(q, k, v, (shift, dropout, padding), mask, options)
    require(dy.shape == y.shape and dy.dtype == y.dtype == q.dtype, "dy is like the result")
    rows = (*options.by_heads(q).shape[:3], COPIES)
    require(largest.shape == sums.shape == rows, "softmaxMax and softmaxSum are [B, N, S, 8]")


def backward(q, k, v, dy, _shift, _dropout, _padding, mask, largest, sums, _softmax, y, *settings):
    options = Options(*settings)
    dy, y, groups = options.by_heads(dy), options.by_heads(y), options.by_heads(k).shape[1]
    scores, q, k, v = expand(q, k, v, mask, options)
    weights = np.exp(scores - largest[..., :1]) / np.where(sums == 0, 1, sums)[..., :1]
    dscores = options.scale * weights * (dy @ v.swapaxes(2, 3) - (dy * y).sum(-1, keepdims=True))
    dk, dv = (
        x.reshape(len(x), groups, -1, *x.shape[2:]).sum(2)
        for x in (dscores.swapaxes(2, 3) @ q, weights.swapaxes(2, 3) @ dy)
    )
    return *map(options.by_heads, (dscores @ k, dk, dv)), None


define("FlashAttentionScore", f"{'tensor ' * 7}{OPTIONS}{' out' * 4}", forward, FLOATS, check_forward)
define("FlashAttentionScoreGrad", f"{'tensor ' * 12}{OPTIONS}{' out' * 4}", backward, FLOATS, check_backward)
