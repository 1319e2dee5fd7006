"""aclnnFusedInferAttentionScoreV2 as CANN's manual describes it for one query, in BSND, with no quantising."""

import numpy as np

from ..aclnn import define
from .flash_attention import require

KINDS = (
    f"tensor tensors tensors tensor tensor ints ints {'tensor ' * 16}ints "
    "int double int int string int int int int int bool int int out out"
)


def check(q, k, v, shift, mask, _q_lengths, lengths, *rest):
    extras, (heads, _, _, _, layout, shared) = rest[:16], rest[17:23]
    require(shift is None and all(x is None for x in extras), "the stand-in lacks this optional input")
    require(layout == "BSND" and q.shape[1] == len(k) == len(v) == 1, "the stand-in has one query, in BSND")
    (k,), (v,) = k, v
    require(q.dtype == k.dtype == v.dtype and k.shape == v.shape, "key and value agree, in query's dtype")
    require(heads == q.shape[2] <= 256 and q.shape[3] == k.shape[3] <= 512, "N is at most 256, and D 512")
    require((shared or heads) == k.shape[2], "numKeyValueHeads is key's N")
    require(heads % k.shape[2] == 0 and heads <= 64 * k.shape[2], "a key head serves up to 64 query heads")
    require(len(lengths) == len(q) and max(lengths) <= k.shape[1], "each row has a length within key's S")
    if mask is not None:
        require(mask.dtype.name in ("bool", "int8", "uint8"), "the mask is bool, int8 or uint8")
        require(mask.shape == (len(q), 1, 1, k.shape[1]), "the mask is B11S")


def attend(q, k, v, _shift, mask, _q_lengths, lengths, *rest):
    y, scale = np.zeros(q.shape), rest[18]
    for row, length in enumerate(lengths):
        keys, values = (np.repeat(x[0][row, :length], q.shape[2] // x[0].shape[2], 1) for x in (k, v))
        scores = scale * np.einsum("nd,snd->ns", q[row, 0], keys)
        if mask is not None:
            require(not mask[row, 0, 0, :length].all(), "a row that sees nothing is imprecise")
            scores = np.where(mask[row, 0, :, :length], -np.inf, scores)
        weights = np.exp(scores - scores.max(1, keepdims=True))
        y[row, 0] = np.einsum("ns,snd->nd", weights / weights.sum(1, keepdims=True), values)
    return y, None


define("FusedInferAttentionScoreV2", KINDS, attend, ("float16", "bfloat16"), check)
