"""Training as MindSpore's users do it."""

import copy
import pickle

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn

import ms_custom_ops as mco
from ms_custom_ops.backends import library

from ..llama.models import distance, loss_and_grads, seeded, tiny, token_ids, train, weights
from .test_recompute import kernels

BATCHES = token_ids(4, 2, 9)


def small(**changes):
    return tiny(num_hidden_layers=1, **changes)


def in_pynative(function):
    mode = ms.get_context("mode")
    ms.set_context(mode=ms.PYNATIVE_MODE)
    result = function()
    ms.set_context(mode=mode)
    return result


def test_model_train(graph_mode):
    model, twin = small(), small(backend="reference")
    in_pynative(lambda: train(twin, BATCHES, nn.SGD(twin.trainable_params(), 0.1)))
    rows = BATCHES.reshape(-1, 9)
    data = ms.dataset.NumpySlicesDataset((rows, rows), ["input_ids", "labels"], shuffle=False).batch(2)
    ms.Model(model, optimizer=nn.SGD(model.trainable_params(), 0.1)).train(1, data)
    assert distance(weights(model), weights(twin)) < 1e-5


@pytest.mark.parametrize("part", ["block", "attention and MLP"])
def test_recompute(part, mode):
    class Step(nn.Cell):
        def __init__(self, model):
            super().__init__(auto_prefix=False)
            self.model, self.weights = model, ms.ParameterTuple(model.trainable_params())

        def loss(self, ids):
            return self.model(ids, ids)

        def construct(self, ids):
            return ms.grad(self.loss, None, self.weights)(ids)

    expected = in_pynative(lambda: loss_and_grads(small(), BATCHES[0]))[1]
    model, calls = small(), []
    block, step = model.model.layers[0], Step(model)
    for cell in [block] if part == "block" else [block.self_attn, block.mlp]:
        cell.recompute()
    if mode != "graph":
        for cell in (block.self_attn.rotary_emb, block.mlp.swiglu):
            cell.register_forward_hook(lambda cell, *_: calls.append(cell))
    gradients = [x.asnumpy() for x in step(ms.Tensor(BATCHES[0]))]
    assert distance(dict(zip(expected, gradients, strict=True)), expected) < 1e-5
    if mode == "graph":
        assert kernels(step)["McoAttention"] == kernels(step)["McoSwiglu"] == 2
    else:
        assert calls.count(block.self_attn.rotary_emb) == calls.count(block.mlp.swiglu) == 2


def test_resuming_from_a_checkpoint(mode):
    def fresh(seed):
        model = small(seed=seed)
        return model, nn.TrainOneStepCell(model, nn.Adam(model.trainable_params(), 1e-2))

    def run(step, batches):
        return [float(step(ms.Tensor(ids), ms.Tensor(ids))) for ids in batches]

    (model, step), (resumed, resumed_step) = fresh(0), fresh(1)
    run(step, BATCHES[:2])
    ms.save_checkpoint(step, "step.ckpt")
    stored = ms.load_checkpoint("step.ckpt")
    assert stored.keys() >= weights(model).keys() and not any("rotary" in name for name in stored)
    assert ms.load_param_into_net(resumed_step, stored) == ([], [])
    assert run(resumed_step, BATCHES[2:]) == run(step, BATCHES[2:])
    assert distance(weights(resumed), weights(model)) == 0


X = np.random.default_rng(0).normal(size=(2, 5, 3, 8)).astype(np.float32)
LAYERS = {
    "SwiGLU": lambda: mco.SwiGLU("cpu"),
    "RMSNorm": lambda: seeded(mco.RMSNorm(8, 1e-3)),
    "RotaryEmbedding": lambda: mco.RotaryEmbedding(8, 16, interleaved=True),
    "dynamic under to_float": lambda: mco.RotaryEmbedding(
        8, 2, scaling={"type": "dynamic", "factor": 2}
    ).to_float(ms.float16),
}


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))], ids=["deepcopy", "pickle"]
)
@pytest.mark.parametrize("name", LAYERS)
def test_copying_a_layer_that_has_run(name, duplicate, mode):
    def output(layer):
        y = layer(ms.Tensor(X), ms.Tensor(X + 1))
        return (y[0] if isinstance(y, tuple) else y).asnumpy()

    layer = LAYERS[name]()
    expected = output(layer)
    np.testing.assert_array_equal(output(duplicate(layer)), expected)


def test_a_deep_copy_of_the_model_has_its_own_weights_and_one_table():
    model, ids = tiny(), ms.Tensor(BATCHES[0])
    expected, tokens = model(ids).asnumpy(), model.generate(ids, 3).asnumpy()
    twin = copy.deepcopy(model)
    seeded(model, 1)
    np.testing.assert_array_equal(twin(ids).asnumpy(), expected)
    np.testing.assert_array_equal(twin.generate(ids, 3).asnumpy(), tokens)
    assert len({id(layer.self_attn.rotary_emb) for layer in twin.model.layers}) == 1


@pytest.mark.parametrize("scaling", [None, {"type": "dynamic", "factor": 2}], ids=["table", "computed"])
def test_one_graph_trains_on_every_batch_size_and_length(scaling, graph_mode):
    batches = [token_ids(*shape) for shape in [(2, 5), (2, 16), (3, 2), (1, 9)]]
    changes = {"rope_scaling": scaling, "max_position_embeddings": 8 if scaling else 16}
    model, twin = small(**changes), small(backend="reference", **changes)
    expected = in_pynative(lambda: train(twin, batches, nn.SGD(twin.trainable_params(), 0.1)))
    step = nn.TrainOneStepCell(model, nn.SGD(model.trainable_params(), 0.1))
    any_ids = ms.Tensor(shape=[None, None], dtype=ms.int64)
    step.set_inputs(any_ids, any_ids)
    np.testing.assert_allclose(
        [float(step(ms.Tensor(x), ms.Tensor(x))) for x in batches], expected, rtol=1e-5
    )
    assert len(step.compile_cache) == 1
    assert distance(weights(model), weights(twin)) < 5e-5


def test_mindir_export_and_load(graph_mode, tmp_path):
    model, ids = small(), ms.Tensor(BATCHES[1])
    expected = in_pynative(lambda: model(ids).asnumpy())
    ms.export(model, ms.Tensor(BATCHES[0]), file_name="model", file_format="MINDIR")
    assert bytes(library.load("cpu").path) in (tmp_path / "model.mindir").read_bytes()
    np.testing.assert_allclose(nn.GraphCell(ms.load("model.mindir"))(ids).asnumpy(), expected, atol=1e-5)
