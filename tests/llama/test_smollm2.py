"""A real checkpoint, in float32, against transformers in float64."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn

from ms_custom_ops.llama import LlamaForCausalLM
from ms_custom_ops.llama.head import tied_logits
from ms_custom_ops.llama.storage.source import CONFIG, WEIGHTS, Source

from .models import distance, their_model, their_results, their_tokens

NAME = "HuggingFaceTB/SmolLM2-135M"
TEXT = (
    "A kernel reads each row once, turns it by its position, and writes it back before the next row arrives."
)

CHEAP_BY_DEFAULT = ["pynative", pytest.param("graph", marks=pytest.mark.slow)]


@pytest.fixture(scope="module")
def tokenizer():
    source = Source(NAME)
    try:
        files = [source.require(name) for name in ("tokenizer.json", CONFIG, WEIGHTS)]
    except OSError as error:
        pytest.skip(f"{NAME} cannot be downloaded: {error}")
    return pytest.importorskip("tokenizers").Tokenizer.from_file(str(files[0]))


@pytest.fixture(scope="module")
def ids(tokenizer):
    return np.array([tokenizer.encode(TEXT).ids])


@pytest.fixture(scope="module")
def theirs(tokenizer):
    return their_model(NAME).double()


@pytest.fixture(scope="module")
def expected(theirs, ids):
    return their_results(theirs, ids)


def compiled_step(model):
    """Compiling 30 layers is most of these tests' time, so one graph gives logits, fused loss and gradients."""
    named = dict(model.set_train().parameters_and_names())

    def forward(ids):
        hidden = model.model(ids, None)
        weight = model.model.embed_tokens.weight
        return model.next_token_loss(hidden, ids, None, weight), tied_logits(hidden, weight, model.backend)

    differentiated = ms.value_and_grad(forward, None, list(named.values()), has_aux=True)

    def step(ids):
        (loss, logits), grads = differentiated(ms.Tensor(ids))
        return (
            logits.asnumpy(),
            float(loss),
            {name: x.asnumpy() for name, x in zip(named, grads, strict=True)},
        )

    return step


def assert_equal_results(actual, expected):
    assert np.abs(actual[0] - expected[0]).max() < 2e-3
    assert actual[1] == pytest.approx(expected[1], abs=1e-4)
    assert distance(actual[2], expected[2]) < 5e-4


def test_logits_loss_and_every_gradient_then_twenty_steps(ids, expected, graph_mode):
    model = LlamaForCausalLM.from_pretrained(NAME)
    step, losses = compiled_step(model), []
    assert_equal_results(step(ids), expected)
    optimizer = nn.SGD(model.trainable_params(), 1e-3)
    for _ in range(20):
        _, loss, grads = step(ids)
        losses.append(loss)
        optimizer(ms.mutable(tuple(ms.Tensor.from_numpy(grad) for grad in grads.values())))
    assert (np.diff(losses) < 0).all() and losses[-1] < losses[0] / 2


@pytest.mark.parametrize("mode", CHEAP_BY_DEFAULT, indirect=True)
def test_on_the_emulator(ids, expected, mode):
    assert_equal_results(
        compiled_step(LlamaForCausalLM.from_pretrained(NAME, backend="emulator"))(ids), expected
    )


@pytest.mark.parametrize("mode", CHEAP_BY_DEFAULT, indirect=True)
def test_greedy_tokens(tokenizer, theirs, mode):
    short, long = tokenizer.encode("The capital of France is").ids, tokenizer.encode(TEXT).ids[:9]
    prompts = np.array([[0] * (9 - len(short)) + short, long])
    mask = (np.arange(9) >= [[9 - len(short)], [0]]).astype(int)
    ours = LlamaForCausalLM.from_pretrained(NAME).generate(ms.Tensor(prompts), attention_mask=mask)
    np.testing.assert_array_equal(ours.asnumpy(), their_tokens(theirs, prompts, 20, mask))
