"""The LoRA layer, and the products that it is made of, against float64."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import amp, nn
from mindspore.common.generator import default_generator

import ms_custom_ops as mco
from ms_custom_ops.layers.dense import HostDense

from ..llama.models import distance, seeded, weights

X = np.random.default_rng(0).normal(size=(2, 5, 12)).astype(np.float32)


def host_dense(dtype=ms.float32, backend=None):
    return HostDense(12, 7, dtype=dtype, backend=backend)


def results(layer, parameters):
    y, (dx, grads) = ms.value_and_grad(layer, 0, parameters)(ms.Tensor(X))
    return dict(enumerate(x.asnumpy() for x in (y, dx, *grads)))


def expected(layer, scale):
    """y, and the gradients of its sum for x, down and up."""
    values = {name: x.astype(np.float64) for name, x in weights(layer).items()}
    down, up, rows, dy = values["down"], values["up"], X.reshape(10, 12), np.ones((10, 7))
    merged = values["base.weight"] + scale * up @ down
    dx, dmerged = (dy @ merged).reshape(X.shape), scale * dy.T @ rows
    return dict(enumerate([X @ merged.T + values["base.bias"], dx, up.T @ dmerged, dmerged @ down.T]))


@pytest.mark.parametrize(
    "dense",
    [
        host_dense,
        lambda: host_dense(ms.bfloat16),
        lambda: host_dense(ms.bfloat16, "reference"),
        lambda: nn.Dense(12, 7),
    ],
    ids=["float32", "bfloat16", "reference", "built-in"],
)
def test_values_and_gradients(dense, mode):
    layer = seeded(mco.LoRA(dense(), 3, 5))
    assert [x.name for x in layer.trainable_params()] == ["down", "up"]
    assert distance(results(layer, layer.trainable_params()), expected(layer, 5 / 3)) < 1e-6


@pytest.mark.parametrize("level", ["O1", "O2", "auto"])
def test_mixed_precision_keeps_the_adapter_float32(level, mode):
    layer = seeded(mco.LoRA(host_dense(ms.bfloat16), 3))
    exact, parameters = expected(layer, 2), layer.trainable_params()
    found = results(amp.auto_mixed_precision(layer, level), parameters)
    assert 1e-5 < distance(found, exact) < 5e-3 and found[2].dtype == found[3].dtype == np.float32


class Squared(nn.Cell):
    """Its gradient needs the inner cell's result."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def construct(self, x):
        return ms.ops.square(self.inner(x))


def test_dropout_masks_the_adapters_input_alone_and_alike_when_recomputed(mode):
    layer = mco.LoRA(nn.Dense(40, 40, has_bias=False), 40, 40, dropout=0.25)
    for matrix in layer.get_parameters():
        matrix.set_data(ms.Tensor(np.eye(40), ms.float32))
    net = Squared(Squared(layer)).set_train()
    net.inner.recompute()
    x, differentiate = ms.Tensor(np.ones((100, 40)), ms.float32), ms.value_and_grad(net)

    def factors():
        y, dx = (each.asnumpy() for each in differentiate(x))
        np.testing.assert_allclose(dx, 4 * y, rtol=1e-5)
        return y**0.25 - 1

    first, second = factors(), factors()
    assert "recompute" not in default_generator._generator.attrs
    np.testing.assert_allclose(np.unique(first), [0, 4 / 3], atol=1e-5)
    assert (first == 0).mean() == pytest.approx(0.25, abs=0.04)
    assert ((first == 0) & (second == 0)).mean() == pytest.approx(0.25**2, abs=0.025)
    assert (layer.set_train(False)(x).asnumpy() == 2).all()
    with pytest.raises(ValueError, match="dropout is 1, but needs to be below 1"):
        mco.LoRA(nn.Dense(2, 2), 1, dropout=1)


def test_a_seed_and_an_offset_decide_the_masks(mode):
    def outputs(seed, *offsets):
        layer = mco.LoRA(nn.Dense(40, 40, has_bias=False), 40, 40, dropout=0.5).set_train()
        for matrix in layer.get_parameters():
            matrix.set_data(ms.Tensor(np.eye(40), ms.float32))
        for offset in offsets:
            ms.set_rng_state(ms.Tensor(np.array([seed, offset]).view(np.uint8)))
            yield layer(ms.Tensor(np.ones((4, 40)), ms.float32)).tolist()

    (first, later), (other,), (resumed,) = outputs(1, 0, 2**32), outputs(2, 0), outputs(1, 2**32)
    assert later == resumed and first not in (later, other)


def test_compiled_training_with_dropout_follows_its_masks(graph_mode):
    """x is the identity, so the update of a step shows its mask."""
    layer = mco.LoRA(nn.Dense(8, 8, has_bias=False), 8, 8, dropout=0.5)
    for matrix in layer.get_parameters():
        matrix.set_data(ms.Tensor(np.eye(8), ms.float32))
    layer.recompute()
    ms.manual_seed(0)
    optimizer = mco.AdamW([layer.up], 0.25, (0.0, 0.0), weight_decay=0.0)
    step = nn.TrainOneStepCell(Squared(layer), optimizer).set_train()
    up, masks = np.ones(8), set()
    for _ in range(3):
        y = np.sqrt(np.diag(step(ms.Tensor(np.eye(8), ms.float32)).asnumpy()))
        kept = y > 1.1
        np.testing.assert_allclose(y, 1 + 2 * up * kept, atol=1e-5)
        up, masks = up - 0.25 * kept, masks | {kept.tobytes()}
        np.testing.assert_allclose(layer.up.asnumpy(), np.diag(up), atol=1e-5)
    assert len(masks) > 1


def test_it_starts_as_its_dense_and_can_learn():
    layer = mco.LoRA(host_dense(), 3)
    found = results(layer, [layer.up])
    np.testing.assert_array_equal(found[0], layer.base(ms.Tensor(X)).asnumpy())
    assert found[2].all()


@pytest.mark.parametrize(
    ("dense", "rank", "alpha", "message"),
    [
        (nn.ReLU, 1, None, "dense has type ReLU"),
        (lambda: nn.Dense(2, 2, activation="relu"), 1, None, "has an activation"),
        (host_dense, 0, None, "rank is 0"),
        (host_dense, 2, float("nan"), "alpha is nan"),
    ],
)
def test_bad_arguments(dense, rank, alpha, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mco.LoRA(dense(), rank, alpha)
