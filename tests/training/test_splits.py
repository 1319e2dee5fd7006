"""What tensor and sequence parallelism rely on: the parts give exactly the whole, gradients included."""

import mindspore as ms
import numpy as np
import pytest

import ms_custom_ops as mco

pytestmark = pytest.mark.parametrize("backend", ["cpu", "emulator"])


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def outputs_and_grads(function, arrays, positions=()):
    inputs = tuple(ms.Tensor(x.copy()) for x in arrays)

    def loss(*inputs):
        return sum((y * y).sum() for y in function(*inputs, *positions))

    grads = ms.grad(loss, tuple(range(len(inputs))))(*inputs)
    return [x.asnumpy() for x in (*function(*inputs, *positions), *(grads if len(inputs) > 1 else [grads]))]


def assert_parts_give_the_whole(function, arrays, axis, positions=None):
    """With `positions`, each part is told its own."""
    parts = [
        outputs_and_grads(
            function,
            [np.split(x, 2, axis)[half] for x in arrays],
            [ms.Tensor(positions[half])] if positions else [],
        )
        for half in (0, 1)
    ]
    for whole, *halves in zip(outputs_and_grads(function, arrays), *parts, strict=True):
        np.testing.assert_array_equal(np.concatenate(halves, axis), whole)


def test_heads(backend):
    rotary = mco.RotaryEmbedding(16, backend=backend)
    assert_parts_give_the_whole(rotary, [normal(2, 6, 6, 16), normal(2, 6, 2, 16)], 2)


def test_sequence(backend):
    rotary, weight = mco.RotaryEmbedding(16, backend=backend), ms.Tensor(normal(16))
    arrays = [normal(2, 6, 6, 16), normal(2, 6, 2, 16)]
    assert_parts_give_the_whole(rotary, arrays, 1, positions=[[0, 1, 2], [3, 4, 5]])
    assert_parts_give_the_whole(lambda x: [mco.rms_norm(x, weight, backend=backend)], arrays[:1], 1)


def test_mlp_columns(backend):
    gate = normal(5, 92)
    assert_parts_give_the_whole(lambda *x: [mco.swiglu(*x, backend=backend)], [gate, gate[::-1]], 1)
    assert_parts_give_the_whole(
        lambda x: [mco.swiglu_packed(x, interleaved=True, backend=backend)], [gate], 1
    )
