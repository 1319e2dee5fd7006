"""The mixed cube and vector kernel against float64."""

import numpy as np
import pytest

from ms_custom_ops import specs
from ms_custom_ops.backends import library

# Rows, hidden size and features: empty, ragged, several tiles for each core, and past Matmul's 16-bit rows.
SHAPES = [
    (0, 8, 5),
    (3, 8, 0),
    (3, 0, 5),
    (1, 1, 1),
    (5, 4096, 33),
    (1, 24, 11008),
    (423, 17, 3001),
    (2, 70001, 3),
]


def normal_inputs(rows, hidden, features, dtype):
    random = np.random.default_rng(0)
    weights = random.normal(0, max(hidden, 1) ** -0.5, (2, features, hidden))
    return [
        x.astype(dtype)
        for x in (random.normal(0, 3, (rows, hidden)), *weights, *random.normal(size=(2, features)))
    ]


def check(inputs, biases):
    inputs = inputs[:3] + [
        bias if present else np.zeros(1, bias.dtype) for bias, present in zip(inputs[3:], biases, strict=True)
    ]
    (y,) = library.load("emulator").run("linear_swiglu", inputs, biases)
    assert specs.expected("linear_swiglu", inputs, biases)[0].excess(y) <= 1, inputs[0].shape


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_awkward_shapes(dtype, soc):
    for shape in SHAPES:
        check(normal_inputs(*shape, dtype), [True, True])


@pytest.mark.parametrize("biases", [[False, False], [True, False], [False, True]])
def test_absent_biases_are_not_read(biases):
    check(normal_inputs(40, 40, 300, "float16"), biases)


def test_rows_in_several_groups(monkeypatch):
    """A quarter of this chip's L2 holds two tiles of x, and there are three."""
    monkeypatch.setenv("MS_CUSTOM_OPS_SOC", "Ascend910B4")
    check(normal_inputs(380, 17000, 17, "float32"), [False, False])


def test_gate_and_up_are_not_rounded_to_16_bits():
    x, bias = np.full((1, 2), 300, np.float16), np.zeros(1, np.float16)
    w_gate, w_up = np.array([[[300, 300]], [[2**-12, 0]]], np.float16)
    (y,) = library.load("emulator").run("linear_swiglu", [x, w_gate, w_up, bias, bias], [False, False])
    assert y.item() == np.float16(180000 * 300 / 4096)  # the gate, 180000, is inf in float16


def test_a_hidden_size_beyond_matmul_is_refused():
    x, bias = np.zeros((1, 2**23), np.float16), np.zeros(1, np.float16)
    with pytest.raises(ValueError, match="a last axis of at most 8388607"):
        library.load("emulator").run("linear_swiglu", [x, x, x, bias, bias], [False, False])
