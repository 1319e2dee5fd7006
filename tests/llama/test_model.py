"""Small models against transformers, and fused training against unfused."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn

from ms_custom_ops.layers import rope
from ms_custom_ops.layers import swiglu as gates
from ms_custom_ops.llama import LlamaBlock, LlamaConfig, LlamaForCausalLM

from .models import (
    FAMILIES,
    SIZES,
    distance,
    loss_and_grads,
    seeded,
    their_model,
    their_results,
    their_twin,
    tiny,
    token_ids,
    train,
    weights,
)

VARIANTS = {
    "plain": {},
    "tied, biases, own head size": {
        "tie_word_embeddings": True,
        "attention_bias": True,
        "mlp_bias": True,
        "head_dim": 12,
    },
    "yarn, one key head": {"rope_scaling": {"type": "yarn", "factor": 4}, "num_key_value_heads": 1},
    "dynamic, no groups": {
        "rope_scaling": {"type": "dynamic", "factor": 2},
        "max_position_embeddings": 4,
        "num_key_value_heads": 4,
    },
    "a padding token": {"pad_token_id": int(token_ids(2, 7)[0, 2])},
    **FAMILIES,
}


def check_against_transformers(changes, **options):
    tiny(**changes).save_pretrained("model")
    ids = token_ids(2, 7)
    labels = np.where(np.arange(7) < [[7], [4]], ids, -100)
    logits, loss, grads = their_results(their_model("model"), ids, labels)
    model = LlamaForCausalLM.from_pretrained("model", **options)
    np.testing.assert_allclose(model(ms.Tensor(ids)).asnumpy(), logits, atol=5e-5)
    model.set_train(model.tied)  # the loss has a way for each
    our_loss, our_grads = loss_and_grads(model, ids, labels)
    assert our_loss == pytest.approx(loss, rel=1e-5)
    assert distance(our_grads, grads) < 1e-4


@pytest.mark.parametrize("variant", VARIANTS)
def test_logits_loss_and_gradients_equal_transformers(variant):
    check_against_transformers(VARIANTS[variant])


def test_graph_mode_equals_transformers(graph_mode):
    check_against_transformers({**FAMILIES["qwen3"], "num_hidden_layers": 1, "sliding_window": 3})


CAPTURES = {
    "fullgraph": {"fullgraph": True},
    "bytecode": {"capture_mode": "bytecode"},
}


@pytest.mark.parametrize("capture", [*CAPTURES, "strict"])
def test_the_whole_step_can_be_captured(capture, monkeypatch):
    model, ids = tiny(num_hidden_layers=1, tie_word_embeddings=True), token_ids(2, 7)
    _, loss, grads = their_results(their_twin(model), ids)
    named = dict(model.parameters_and_names())
    differentiated = ms.value_and_grad(model, None, list(named.values()))

    def step(ids, positions, mask, count):
        return differentiated(ids, ids, positions, attention_mask=mask, num_items_in_batch=count)

    if capture == "strict":
        monkeypatch.setenv("MS_DEV_JIT_SYNTAX_LEVEL", "0")
    inputs = map(ms.Tensor, (ids, np.arange(7), np.ones_like(ids), 12))
    our_loss, our_grads = ms.jit(step, **CAPTURES.get(capture, {}))(*inputs)
    assert float(our_loss) == pytest.approx(loss, rel=1e-5)
    assert distance({name: x.asnumpy() for name, x in zip(named, our_grads, strict=True)}, grads) < 1e-4


def test_fused_projections_equal_transformers(mode):
    check_against_transformers({"mlp_bias": mode == "graph", "num_hidden_layers": 1}, fuse_projections=True)


@pytest.mark.parametrize("fused", ["cpu", "emulator"])
def test_q_and_k_keep_learning_in_a_block_on_its_own(fused, graph_mode):
    hidden = ms.Tensor(np.random.default_rng(0).normal(size=(2, 9, 32)), ms.float32)

    def grads(backend):
        cell = seeded(LlamaBlock(LlamaConfig(**SIZES), backend=backend))
        projections = [cell.self_attn.q_proj.weight, cell.self_attn.k_proj.weight]
        return dict(zip("qk", (x.asnumpy() for x in ms.grad(cell, None, projections)(hidden)), strict=True))

    expected = grads("reference")
    assert min(np.abs(grad).max() for grad in expected.values()) > 1
    assert distance(grads(fused), expected) < 5e-5


def test_logits_to_keep(mode):
    model, ids = tiny(num_hidden_layers=1), ms.Tensor(token_ids(2, 7))
    expected = their_results(their_twin(model), ids.asnumpy())[0][:, -2:]
    np.testing.assert_allclose(model(ids, logits_to_keep=2).asnumpy(), expected, atol=5e-5)
    with pytest.raises(ValueError, match="logits_to_keep is 2, but needs to be a count, and 0 with labels"):
        model(ids, ids, logits_to_keep=2)


def test_a_model_holds_one_table():
    model = tiny(num_hidden_layers=3)
    assert len({id(layer.self_attn.rotary_emb) for layer in model.model.layers}) == 1


@pytest.mark.parametrize("ignored", [-100, -1])
def test_a_batch_without_labels_has_no_loss(ignored):
    loss, grads = loss_and_grads(tiny(num_hidden_layers=1), token_ids(1, 3), np.full((1, 3), ignored))
    assert loss == 0 and not any(grad.any() for grad in grads.values())


def test_bad_input_is_named_and_the_model_stays_usable(mode):
    model, ids = tiny(num_hidden_layers=1), ms.Tensor(token_ids(2, 5))
    with pytest.raises(ValueError, match=r"input_ids has shape \[5\], but needs \[B, S\]"):
        model(ids[0])
    with pytest.raises(TypeError, match=r"input_ids has type .*Float32"):
        model(ids.astype(ms.float32))
    with pytest.raises(ValueError, match=r"labels has shape \[2, 4\], but needs \[2, 5\]"):
        model(ids, ids[:, 1:])
    with pytest.raises(ValueError, match="65 positions, but max_positions is 64"):
        model(ms.Tensor(token_ids(1, 65)))
    with pytest.raises(ValueError, match=r"attention_mask has shape \[5\], but needs \[2, 5\]"):
        model(ids, attention_mask=ids[0])
    with pytest.raises(ValueError, match=r"positions has shape \[4\], but needs \[2, 5\]"):
        model(ids, None, ids[0, 1:], attention_mask=ids)
    with pytest.raises(ValueError, match="num_items_in_batch is -1"):
        model(ids, ids, num_items_in_batch=-1)
    for bad in (-1, 50):
        with pytest.raises(ValueError, match=f"input_ids holds {bad}, but needs ids from 0 to 49"):
            model(ms.Tensor([[3, bad]]))
    assert model(ids).shape == (2, 5, 50)


def test_inside_a_graph_a_bad_id_is_nan_and_the_graph_stays_usable():
    compiled = ms.jit(tiny(num_hidden_layers=1))
    logits = compiled(ms.Tensor([[-1], [50], [49]])).asnumpy()
    assert np.isnan(logits[:2]).all() and np.isfinite(logits[2]).all()


def thirty_steps(backend):
    """Plain SGD: Adam would normalise a wrongly scaled gradient away."""
    model = tiny(backend)
    losses = train(model, np.tile(token_ids(3, 4, 16), (10, 1, 1)), nn.SGD(model.trainable_params(), 0.05))
    assert losses[-1] < 0.8 * losses[2]
    return {"losses": np.array(losses), **weights(model)}


TOLERANCE = 2e-5


@pytest.fixture(scope="module")
def unfused_run():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    return thirty_steps("reference")


def test_thirty_fused_steps_end_where_unfused_ones_do(unfused_run, graph_mode):
    assert distance(thirty_steps("cpu"), unfused_run) < TOLERANCE


def one_percent_off(x, forward):
    """Wrong only in its value, or only in its gradient."""
    frozen = ms.ops.stop_gradient(x)
    return x + 0.01 * (frozen if forward else x - frozen)


@pytest.mark.parametrize("forward", [True, False], ids=["forward", "backward"])
@pytest.mark.parametrize("kernel", ["swiglu", "rope_qk"])
def test_thirty_steps_would_catch_an_error_of_one_percent(kernel, forward, unfused_run, monkeypatch):
    true_swiglu, true_rope_qk = gates.swiglu, rope.rope_qk

    def swiglu(gate, up, **options):
        return one_percent_off(true_swiglu(gate, up, **options), forward)

    def rope_qk(q, k, cos, sin, positions, **options):
        q, k = true_rope_qk(q, k, cos, sin, positions, **options)
        return one_percent_off(q, forward), one_percent_off(k, forward)

    monkeypatch.setattr(*((gates, kernel, swiglu) if kernel == "swiglu" else (rope, kernel, rope_qk)))
    assert distance(thirty_steps("cpu"), unfused_run) > 10 * TOLERANCE
