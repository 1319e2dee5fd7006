"""Mixed precision, at every level and in both modes."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import amp, nn

import ms_custom_ops as mco

from ..llama.models import distance, loss_and_grads, seeded, tiny, token_ids

LEVELS = ["O1", "O2", "O3", "auto"]


def mixed(cell, level):
    return cell.to_float(ms.float16) if level == "to_float" else amp.auto_mixed_precision(cell, level)


class Rotation(nn.Cell):
    def __init__(self, scaling):
        super().__init__()
        self.rotary = mco.RotaryEmbedding(2, 4096, scaling=scaling)

    def construct(self, x, positions):
        return self.rotary(x, x, positions)[0]


@pytest.mark.parametrize("scaling", [None, {"type": "dynamic", "factor": 2}], ids=["table", "computed"])
@pytest.mark.parametrize("level", ["O2", "O3", "to_float"])
def test_tables_stay_float32(level, scaling, mode):
    """At this position cos and sin nearly cancel: float16 tables would be 7% off."""
    position = 183
    x = ms.Tensor(np.full((1, 1, 1, 2), 1024), ms.float32)
    y = mixed(Rotation(scaling), level)(x, ms.Tensor([position]))
    expected = 1024 * np.array([np.cos(position) - np.sin(position), np.cos(position) + np.sin(position)])
    np.testing.assert_allclose(y.asnumpy().ravel(), expected, rtol=3e-3)


class EveryFunction(nn.Cell):
    """Float32 inputs and parameters meet the 16-bit results of a Dense."""

    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(8, 8)
        self.matrix = ms.Parameter(np.ones((8, 8), np.float32), name="matrix")
        self.norm = ms.Parameter(np.ones(8, np.float32), name="norm")
        self.head = ms.Parameter(np.ones((5, 8), np.float32), name="head")
        self.labels = ms.Tensor(np.arange(12).reshape(2, 3, 2) % 5)
        self.cos, self.sin = (
            ms.Tensor(wave(np.arange(24).reshape(3, 8)), ms.float32) for wave in (np.cos, np.sin)
        )

    def construct(self, x):
        y = self.dense(x)
        q, k = mco.rope_qk(y, y, self.cos, self.sin)
        normed, total = mco.add_rms_norm(q, k, self.norm)
        return (
            mco.rms_norm(x, self.norm),
            mco.rope(x, self.cos, self.sin),
            mco.swiglu(normed, total),
            mco.swiglu_packed(y),
            mco.geglu(normed, y),
            mco.linear_swiglu(x, self.matrix, self.matrix),
            mco.attention(q, k, y),
            mco.cross_entropy(y, self.labels),
            mco.linear_cross_entropy(y, self.head, self.labels),
        )


X = np.random.default_rng(0).normal(size=(2, 3, 2, 8)).astype(np.float32)


def output_and_grads(cell, parameters):
    outputs, grads = ms.value_and_grad(cell, None, parameters)(ms.Tensor(X))
    return dict(enumerate(x.asnumpy() for x in (*outputs, *grads)))


@pytest.mark.parametrize("level", LEVELS)
def test_every_function_and_its_gradient(level, mode):
    cell = seeded(EveryFunction())
    parameters = cell.trainable_params()
    expected = output_and_grads(cell, parameters)
    assert 0 < distance(output_and_grads(mixed(cell, level), parameters), expected) < 1e-2


class MixedInputs(EveryFunction):
    def __init__(self):
        super().__init__()
        del self.head  # it would have no gradient to compare

    def construct(self, x):
        y = mco.rms_norm(self.dense(x), self.norm)
        return mco.swiglu(x, mco.linear_swiglu(y, self.matrix, self.matrix)), y


def test_a_16_bit_cell_casts_inputs_of_mixed_dtypes(mode):
    cell = seeded(MixedInputs())
    with pytest.raises(TypeError, match="swiglu: up has dtype float32"):
        mco.swiglu(ms.Tensor(X, ms.float16), ms.Tensor(X))
    expected = output_and_grads(cell, cell.trainable_params())
    assert distance(output_and_grads(mixed(cell, "O2"), cell.trainable_params()), expected) < 1e-2


@pytest.fixture(scope="module")
def in_float32():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    return loss_and_grads(tiny(mlp_bias=True), token_ids(2, 9))


@pytest.mark.parametrize(("level", "fused"), [("O1", True), ("O2", True), ("auto", True), ("auto", None)])
def test_the_model(level, fused, in_float32, mode):
    model, ids = tiny(mlp_bias=True), ms.Tensor(token_ids(2, 9))
    model.model.layers[1].mlp.fuse_projections = fused
    named = dict(model.parameters_and_names())
    loss, grads = ms.value_and_grad(mixed(model, level), None, list(named.values()))(ids, ids)
    assert loss.dtype == ms.float32 and float(loss) == pytest.approx(in_float32[0], rel=2e-3)
    assert (
        1e-4
        < distance({name: x.asnumpy() for name, x in zip(named, grads, strict=True)}, in_float32[1])
        < 3e-2
    )


def test_dynamic_loss_scaling_detects_overflow_then_trains(mode):
    model, ids = tiny(num_hidden_layers=1), ms.Tensor(token_ids(2, 9))
    optimizer = nn.SGD(model.trainable_params(), 0.1)
    network, scaler = mixed(model, "O2"), amp.DynamicLossScaler(2**30, scale_factor=2**10, scale_window=100)

    def scaled_loss(ids):
        return scaler.scale(network(ids, ids))

    differentiated, history = ms.value_and_grad(scaled_loss, None, optimizer.parameters), []
    for _ in range(12):
        loss, grads = differentiated(ids)
        finite = amp.all_finite(grads)
        history.append((float(scaler.unscale(loss)), bool(finite)))
        if finite:
            optimizer(scaler.unscale(grads))
        scaler.adjust(finite)
    losses, finite = zip(*history, strict=True)
    assert finite == (False,) * 2 + (True,) * 10 and losses[0] == losses[2] and losses[-1] < 0.8 * losses[0]
