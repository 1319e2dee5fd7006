"""mindone's models use operators that MindSpore lacks on a CPU. Import this before mindone."""

import mindspore as ms
import numpy as np
from mindspore import mint, ops


def _arange(*bounds, dtype=None):
    return ops.arange(*bounds, dtype=dtype)


def _embed(self, ids):
    return ops.gather(self.weight, ids, 0)


def _rms_norm(x, gamma, epsilon):
    scale = ops.rsqrt((x * x).mean(-1, True) + epsilon)
    return x * scale * gamma, scale


def _gelu(x, approximate="none"):
    return ops.gelu(x, approximate)


def _clone(x):
    return x * 1


def _cross_entropy(self, logits, labels):
    return ops.cross_entropy(logits, labels.astype(ms.int32), None, self.ignore_index, self.reduction)


def _pad(x, pad, value):
    return ops.pad(x, pad, value=value)


def _mask(rule, rows, heads, queries, keys):
    """Element by element, where mindone assigns to slices."""
    columns = [[rule(row, heads, queries, key) for key in keys.tolist()] for row in rows.tolist()]
    return ms.Tensor(np.array([[x.asnumpy() for x in row] for row in columns]).swapaxes(1, 2)[:, None].copy())


if ms.get_context("device_target") == "CPU":
    mint.arange, mint.nn.Embedding.construct, ops.rms_norm = _arange, _embed, _rms_norm
    mint.nn.functional.gelu, mint.nn.functional.pad, ms.Tensor.clone = _gelu, _pad, _clone
    mint.nn.CrossEntropyLoss.construct, mint.ones_like, mint.tril = _cross_entropy, ops.ones_like, ops.tril

    from mindone.transformers import masking_utils

    masking_utils._vmap_patch = _mask
