"""rms_norm_rope_qk, beyond the generic tests."""

import dataclasses
import functools
import math

import mindspore as ms
import numpy as np
import pytest
from mindspore.parallel import Layout

import ms_custom_ops as mco
from ms_custom_ops.specs.rms_norm_rope import with_norms
from ms_custom_ops.specs.rope import rope_call
from ms_custom_ops.timing.native import find_soc
from ms_custom_ops.timing.profiler import profile
from ms_custom_ops.timing.workloads import Workload
from ms_custom_ops.verify.calls import Backward, Forward, as_arrays, as_dout

from .checks import assert_close, assert_within, check, tensor


def test_channels_that_do_not_turn_are_normed_and_written(backend):
    q, weight = tensor([[[[3, 4, 0, 12]]]]), tensor([1, 2, 0.5, 1])
    cos, sin = tensor([[math.cos(1)] * 2]), tensor([[math.sin(1)] * 2])

    def turned(q, k, q_weight, k_weight):
        return mco.rms_norm_rope_qk(q, k, q_weight, k_weight, cos, sin, eps=0.0, backend=backend)

    results, grads = ms.value_and_grad(turned, (0, 1, 2, 3))(q, q + 0, weight, weight + 0)
    for y, dx, dweight in zip(results, grads[:2], grads[2:], strict=True):
        assert_close(y.flatten(), [-0.786286, 1.053359, 0, 1.846154])
        assert_close(dx.flatten(), [0.175068, -0.142684, 0.076923, 0.003795])
        assert_close(dweight, [0.637742, -0.185335, 0, 1.846154])


def test_the_last_channels_turn(backend, mode):
    check(
        with_norms(rope_call(2, 3, [2, 1], 48, "bfloat16", interleaved=True, rotary_dim=16, tail=True)),
        backend,
    )


@pytest.mark.parametrize(("rotary_dim", "tail"), [(64, False), (20, False), (20, True), (32, True)])
def test_heads_whose_squares_leave_float32(rotary_dim, tail, fused):
    call = with_norms(rope_call(1, 3, [2, 1], 64, "float32", rotary_dim=rotary_dim, tail=tail))
    call.inputs[0][0, 0, 1] *= np.float32(1e30)
    call.inputs[0][0, 2, 0, 40:] *= np.float32(1e25)
    call.inputs[1][0, 1] *= np.float32(1e-30)
    check(dataclasses.replace(call, options={**call.options, "eps": 0.0}), fused)


@pytest.mark.parametrize(
    ("tokens", "heads", "head_dim", "form"),
    [
        (41, [8, 2], 256, {}),  # the products' scratch holds half of a tile's rows
        (61, [12, 3], 128, {"interleaved": True}),
        (330, [32, 1], 128, {}),  # the weight is spread
        (330, [32, 1], 128, {"layout": "BHSD"}),
        (41, [8, 2], 128, {"rotary_dim": 32, "tail": True}),
        (2100, [31, 1], 2, {}),  # the column sums take several runs
    ],
)
@pytest.mark.parametrize("backend", ["emulator"], indirect=True)
def test_tall_tiles_and_many_of_them(tokens, heads, head_dim, form, backend):
    call = with_norms(rope_call(1, tokens, heads, head_dim, "bfloat16", **form))
    call.inputs[0][0, 5:10, -1] *= 2.0**80  # so one core starts again
    check(call, backend)


def test_a_head_too_large_for_the_unified_buffer(fused):
    check(with_norms(rope_call(1, 2, [1, 1], 70001, "bfloat16", rotary_dim=3000)), fused)


def test_a_position_outside_the_tables_spoils_its_token_and_the_weights_gradients(fused):
    call = with_norms(rope_call(1, 3, [2, 1], 8, "float32", rotary_dim=4, positions="S"))
    call.inputs[-1][1] = 99
    net = Backward(Forward(call, fused), call.trained_inputs)
    *heads, dq_weight, dk_weight = as_arrays(net(as_dout(call.douts()), *call.tensors()))
    for x in heads:
        assert np.isnan(x[0, 1]).all()
        assert np.isfinite(x[0, ::2]).all()
    assert np.isnan([dq_weight, dk_weight]).all()


class NormedHeads(ms.nn.Cell):
    def __init__(self, rotary, q_weight, k_weight):
        super().__init__()
        self.rotary, self.q_weight, self.k_weight = rotary, ms.Parameter(q_weight), ms.Parameter(k_weight)

    def construct(self, q, k):
        return self.rotary(q, k, norms=(self.q_weight, self.k_weight, 1e-2, 1.0))


def test_the_layer(device, mode):
    call = with_norms(rope_call(2, 3, [2, 1], 8, "bfloat16"), "float32", 1.0)
    angles = np.tile(np.outer(np.arange(3), 10000.0 ** (-np.arange(4) / 4)), 2)
    call.inputs[4:6] = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
    q, k, *weights = call.tensors()[:4]
    net = NormedHeads(mco.RotaryEmbedding(8, backend=device), *weights)
    results = ms.value_and_grad(net, (0, 1), net.trainable_params())(q, k)
    grads = call.expected_grads([np.ones(q.shape), np.ones(k.shape)])
    assert_within(as_arrays(results), call.expected() + grads[:4], device)
    with pytest.raises(ValueError, match=r"norms needs to be \(q_weight, k_weight, eps, offset\)"):
        net.rotary(q, k, norms=tuple(weights))


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        (
            {"k_weight": tensor([1.0] * 4)},
            ValueError,
            r"k_weight has shape \[4\], but needs \[8\], the head size",
        ),
        (
            {"k_weight": tensor([1.0] * 8, "float16")},
            TypeError,
            "k_weight has dtype float16, but needs float32",
        ),
        ({"eps": -1.0}, ValueError, "eps is -1"),
        ({"offset": math.inf}, ValueError, "offset is inf"),
        ({"layout": "THD"}, ValueError, "q has shape .* but needs 3 axes"),
    ],
)
def test_bad_input(changes, error, message):
    tensors = with_norms(rope_call(1, 3, [2, 1], 8, "float32")).tensors()
    arguments = dict(zip(["q", "k", "q_weight", "k_weight", "cos", "sin", "positions"], tensors, strict=True))
    with pytest.raises(error, match=f"rms_norm_rope_qk: {message}"):
        mco.rms_norm_rope_qk(**arguments | changes)


@pytest.mark.parametrize(("name", "gain"), [("rms_norm_rope_qk", 1.5), ("rms_norm_rope_qk_grad", 1.3)])
def test_the_modelled_gain_over_three_launches(name, gain):
    fused, separate = (
        profile(Workload(each, (1, 2048, 32, 128), "bfloat16", kv_heads=8), find_soc("Ascend910B1")).time_us
        for each in (name, f"{name}_unfused")
    )
    assert separate / fused >= gain


def test_sharded_splits_heads_but_no_weight():
    mesh, call = Layout((2,), ("tp",)), with_norms(rope_call(1, 3, [4, 2], 8, "float32"))
    heads, table = mesh("None", "None", "tp", "None"), mesh("None", "None")

    def run(weight):
        function = functools.partial(mco.rms_norm_rope_qk, **call.options)
        return mco.sharded(function, (heads, heads, weight, weight, table, table))(*call.tensors()[:6])

    assert_within(as_arrays(run(mesh("None"))), call.expected(), "cpu")
    with pytest.raises(ValueError, match=r"sharded rms_norm_rope_qk: .*q_weight"):
        run(mesh("tp"))
