"""aclnnFlashAttentionVarLenScore and its gradient: flash_attention.py for each sequence of a run of tokens.

The rows' maxima and sums are [T, N, 8], which only the gradient reads.
"""

import numpy as np

from ..aclnn import define
from ..values import FLOATS
from . import flash_attention as dense
from .flash_attention import COPIES, require

OPTIONS = "ints ints ints double double int int int string int int"


def sequences(prefix, q_ends, k_ends, *options):
    """Each sequence's queries and keys, and the options for it alone. One without queries reads nothing."""
    bounds = zip([0, *q_ends], q_ends, [0, *k_ends], k_ends, strict=False)
    alone = (prefix, *options[:5], "BSND", *options[6:8])
    return [(np.s_[None, a:b], np.s_[None, c:d], alone) for a, b, c, d in bounds if b > a]


def check(q, k, v, extras, mask, settings):
    (_, q_ends, k_ends), layout, mode = settings[:3], settings[8], settings[10]
    require(layout == "TND" and q.ndim == k.ndim == v.ndim == 3, "the layout is TND")
    require(1 <= len(q_ends) == len(k_ends) <= 2048, "there are 1 to 2K sequences")
    require(max(len(q), len(k)) <= 1 << 20 and q.shape[2] <= 512, "T is at most 1M, and D 512")
    queries, keys = np.diff(q_ends, prepend=0), np.diff(k_ends, prepend=0)
    require(min(*queries, *keys) >= 0, "the lengths are cumulative")
    require(q_ends[-1] == len(q) and k_ends[-1] == len(k), "the last sequence ends at T")
    require(mask is None or mode in (3, 4), "the stand-in lacks other masks of sequences")
    require(mask is None or (queries <= keys).all(), "no sequence has more queries than keys")
    for rows, columns, options in sequences(*settings):
        dense.check(q[rows], k[columns], v[columns], extras, mask, dense.Options(*options))


def check_forward(q, k, v, shift, dropout, padding, mask, *rest):
    check(q, k, v, (shift, dropout, padding), mask, rest[:11])


def check_backward(q, k, v, dy, shift, dropout, padding, mask, largest, sums, _softmax, y, *rest):
    check(q, k, v, (shift, dropout, padding), mask, rest[:11])
    require(dy.shape == y.shape and dy.dtype == y.dtype == q.dtype, "dy is like the result")
    require(largest.shape == sums.shape == (*q.shape[:2], COPIES), "softmaxMax and softmaxSum are [T, N, 8]")


def forward(q, k, v, _shift, _dropout, _padding, mask, *settings):
    (largest, sums), y = np.zeros((2, *q.shape[:2], COPIES)), np.zeros((*q.shape[:2], v.shape[2]))
    for rows, columns, options in sequences(*settings):
        *stats, _, y[rows] = dense.forward(q[rows], k[columns], v[columns], None, None, None, mask, *options)
        largest[rows], sums[rows] = (x.swapaxes(1, 2) for x in stats)
    return largest, sums, None, y


def backward(q, k, v, dy, _shift, _dropout, _padding, mask, largest, sums, _softmax, y, *settings):
    dq, dk, dv = map(np.zeros_like, (q, k, v))
    for rows, columns, options in sequences(*settings):
        inputs = q[rows], k[columns], v[columns], dy[rows], None, None, None, mask
        stats = largest[rows].swapaxes(1, 2), sums[rows].swapaxes(1, 2)
        dq[rows], dk[columns], dv[columns], _ = dense.backward(*inputs, *stats, None, y[rows], *options)
    return dq, dk, dv, None


OUTPUTS = " out" * 4
define("FlashAttentionVarLenScore", "tensor " * 7 + OPTIONS + OUTPUTS, forward, FLOATS, check_forward)
define(
    "FlashAttentionUnpaddingScoreGrad", "tensor " * 12 + OPTIONS + OUTPUTS, backward, FLOATS, check_backward
)
