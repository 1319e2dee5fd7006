"""The recipe in docs/training.md, against mindformers' unfused cells."""

from types import SimpleNamespace

import mindspore as ms
import numpy as np
import pytest
from mindformers.parallel_core.training_graph.activation import SwiGlu
from mindformers.parallel_core.training_graph.base_models.common.embeddings import rope_utils

import ms_custom_ops as mco

from ..llama.models import distance

pytestmark = pytest.mark.usefixtures("graph_mode")


def results(function, *shape):
    x = ms.Tensor(np.random.default_rng(0).normal(size=shape), ms.float32)
    return {"y": function(x).asnumpy(), "dx": ms.grad(function)(x).asnumpy()}


@pytest.mark.parametrize("share", [1.0, 0.5])
@pytest.mark.parametrize("interleaved", [False, True])
def test_rope(interleaved, share):
    config = SimpleNamespace(use_eod_reset=False, apply_rope_fusion=False, rotary_dtype=ms.float32)
    unfused = rope_utils.ApplyRotaryPosEmb(config)
    unfused.stack = ms.ops.Stack(-1)  # the same operator as its own, but with a CPU kernel
    angles = np.outer(np.arange(7), 1e4 ** -np.arange(0, 1, 2 / (16 * share)))  # its own cell needs an NPU
    freqs = ms.Tensor((angles.repeat(2, 1) if interleaved else np.tile(angles, 2))[:, None, None], ms.float32)
    rotary = mco.RotaryEmbedding(16, rotary_dim=int(16 * share), interleaved=interleaved, layout="SBHD")

    def theirs(t):
        return unfused(t, (freqs, 1.0), interleaved)

    def with_their_angles(t):
        return mco.rope(t, freqs.cos(), freqs.sin(), layout="SBHD", interleaved=interleaved)

    def with_our_tables(t):
        return rotary(t, t)[0]

    expected = results(theirs, 7, 2, 3, 16)
    assert distance(results(with_their_angles, 7, 2, 3, 16), expected) < 2e-6
    assert distance(results(with_our_tables, 7, 2, 3, 16), expected) < 2e-6


@pytest.mark.parametrize("interleaved", [False, True])
def test_swiglu(interleaved):
    unfused = SwiGlu()

    def theirs(x):  # their MLPInterleaved hands the cell one pair of columns at a time
        return unfused(x.reshape(7, 2, 46, 2)).reshape(7, 2, 46) if interleaved else unfused(x)

    def ours(x):
        return mco.swiglu_packed(x, interleaved=interleaved)

    assert distance(results(ours, 7, 2, 92), results(theirs, 7, 2, 92)) < 2e-5
