"""Kinds of fault that other RoPE and SwiGLU kernels have shipped. The values are float64 arithmetic."""

import mindspore as ms
import numpy as np
import pytest

import ms_custom_ops as mco
from ms_custom_ops.specs.rope import rope_call

from .checks import assert_close, check, check_forward, tensor

ROTATED = [-1.984111, 1.959901, 2.462378, 4.019800]  # [1, 2, 3, 4] at position 1, base 10000


def tables(positions, width, interleaved=False):
    angles = np.outer(positions, 10000.0 ** (-np.arange(0, width, 2) / width))
    angles = np.repeat(angles, 2, -1) if interleaved else np.tile(angles, 2)
    return tensor(np.cos(angles)), tensor(np.sin(angles))


def head(values, dtype="float32"):
    return tensor(np.reshape(values, (1, 1, 1, -1)), dtype)


def test_interleaved_pairing(backend):
    y = mco.rope(head([1, 2, 3, 4]), *tables([1], 4, True), interleaved=True, backend=backend)
    assert_close(y[0, 0, 0], [-1.142640, 1.922076, 2.959851, 4.029800])


def test_a_view_and_a_broadcast_gradient_are_not_read_as_contiguous(backend, mode):
    cos, sin = tables([1], 4)

    class Net(ms.nn.Cell):
        def construct(self, x):
            y = mco.rope(x[..., ::2], cos, sin, backend=backend)
            return y.sum(), y

    (_, y), dx = ms.value_and_grad(Net(), has_aux=True)(head([1, 9, 2, 9, 3, 9, 4, 9]))
    assert_close(y[0, 0, 0], ROTATED)
    assert_close(dx[0, 0, 0, ::2], [1.381773, 1.009950, -0.301169, 0.989950])


def test_backward_overwrites_nothing(backend, mode):
    gate, up = tensor([1]), tensor([2])
    step = ms.value_and_grad(mco.SwiGLU(backend), (0, 1))
    for _ in range(2):
        y, (dgate, dup) = step(gate, up)
        assert_close(ms.ops.concat([y, dgate, dup]), [1.462117, 1.855341, 0.731059])


def test_positions_are_not_rounded_to_bfloat16(backend):
    y = mco.rope(head([1, 0], "bfloat16"), *tables(range(300), 2), tensor([257], "int32"), backend=backend)
    assert_close(y, [[[[0.819306, -0.573357]]]], 2**-9)


def test_each_batch_row_has_its_own_positions(backend):
    x = tensor([[[[1, 0]]], [[[1, 0]]]])
    y = mco.rope(x, *tables(range(8), 2), tensor([[0], [5]], "int64"), backend=backend)
    assert_close(y[:, 0, 0], [[1, 0], [0.283662, -0.958924]])


def test_partial_rotary_passes_the_rest_through(backend):
    y = mco.rope(head(range(1, 9)), *tables([1], 4), backend=backend)[0, 0, 0]
    assert_close(y[:4], ROTATED)
    assert y[4:].asnumpy().tolist() == [5, 6, 7, 8]


def test_extreme_gates(fused):
    y, dgate = ms.value_and_grad(mco.SwiGLU(fused))(tensor([-100, 100, -3e38, 3e38]), tensor([1, 1, 3e38, 0]))
    assert_close(y, [0, 100, 0, 0], 1e-30)
    assert_close(dgate, [0, 1, 0, 0], 1e-30)
    assert_close(
        mco.swiglu(tensor([-12], "float16"), tensor([1], "float16"), backend=fused), [-7.373e-5], 6e-8
    )


def test_an_empty_batch_is_accepted(fused):
    y, dx = ms.value_and_grad(lambda x: mco.swiglu_packed(x, backend=fused))(tensor(np.zeros((0, 16))))
    assert (y.shape, dx.shape) == ((0, 8), (0, 16))


@pytest.mark.parametrize("width", [1, 7, 768])
def test_the_second_half_of_a_packed_row(width, backend):
    y = mco.swiglu_packed(tensor(np.full((2, 2 * width), 3)), backend=backend)
    assert_close(y, np.full((2, width), 8.573167))


@pytest.mark.parametrize(
    ("position", "mode"),
    [*((x, "pynative") for x in (-1, 8, 2**31 - 1, 2**32, -(2**63))), (2**32, "graph")],
    indirect=["mode"],
)
def test_a_position_outside_the_tables_makes_only_that_token_nan(position, backend, mode):
    call = rope_call(2, 3, [2, 1], 8, "float32", rotary_dim=4, positions="BS", position_dtype="int64")
    call.inputs[-1][1, 1] = position
    assert np.isnan(call.expected()[0].value).sum() == 2 * 8
    (check_forward if backend == "reference" else check)(call, backend)


def test_float16_squares_do_not_overflow(backend):
    y = mco.rms_norm(tensor([[60000, -60000]], "float16"), tensor([1, 1], "float16"), backend=backend)
    assert_close(y, [[1, -1]], 0)


def test_quantisation_rounds_ties_to_even(fused):
    # silu(64) is 64 in float32, so y is 3 * [127, 0.5, 1.5, 2.5, -0.5, -1.5] and the scale is 3.
    up = np.array([[127, 0.5, 1.5, 2.5, -0.5, -1.5]]) * 3 / 64
    q, scale = mco.swiglu_quant(tensor(np.full((1, 6), 64)), tensor(up), backend=fused)
    assert q.asnumpy().tolist() == [[127, 0, 2, 2, 0, -2]]
    assert_close(scale, [3], 0)
