"""mindone's models use operators that MindSpore lacks on a CPU. Import this before mindone."""

import mindspore as ms
from mindspore import mint, ops


def _arange(*bounds, dtype=None):
    return ops.arange(*bounds, dtype=dtype)


def _embed(self, ids):
    return ops.gather(self.weight, ids, 0)


def _rms_norm(x, gamma, epsilon):
    scale = ops.rsqrt((x * x).mean(-1, True) + epsilon)
    return x * scale * gamma, scale


if ms.get_context("device_target") == "CPU":
    mint.arange, mint.nn.Embedding.construct, ops.rms_norm = _arange, _embed, _rms_norm
