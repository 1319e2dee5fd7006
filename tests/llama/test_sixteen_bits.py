"""16-bit matrices under float32 arithmetic, against transformers in float32."""

import mindspore as ms
import numpy as np
import pytest
import safetensors.numpy

from ms_custom_ops.llama import LlamaForCausalLM

from .models import (
    FAMILIES,
    distance,
    loss_and_grads,
    their_model,
    their_results,
    their_tokens,
    tiny,
    token_ids,
)

load = LlamaForCausalLM.from_pretrained
IDS = token_ids(2, 11)


def dtypes(model):
    return {(x.ndim, x.dtype) for x in model.get_parameters()}


@pytest.mark.parametrize(
    ("stored", "dtype", "family", "mode"),
    [
        (ms.bfloat16, ms.bfloat16, "qwen2", "graph"),
        (ms.bfloat16, "auto", "qwen3", "pynative"),
        (ms.float16, "auto", "qwen2", "pynative"),
        (ms.float32, "auto", "mistral", "pynative"),
    ],
    indirect=["mode"],
)
def test_the_results_are_those_of_float32_and_a_save_changes_nothing(stored, dtype, family, mode):
    tiny(**FAMILIES[family]).save_pretrained("model", dtype=stored)
    model, theirs = load("model", dtype), their_model("model")
    assert dtypes(model) == {(2, stored), (1, ms.float32)}
    logits, loss, _ = their_results(theirs, IDS)
    np.testing.assert_allclose(model(ms.Tensor(IDS)).asnumpy(), logits, atol=2e-5)
    assert float(model(ms.Tensor(IDS), ms.Tensor(IDS))) == pytest.approx(loss, rel=1e-6)
    np.testing.assert_array_equal(model.generate(IDS, 5).asnumpy(), their_tokens(theirs, IDS, 5))
    model.save_pretrained("again")
    before, after = (safetensors.numpy.load_file(f"{x}/model.safetensors") for x in ("model", "again"))
    assert {name: x.tobytes() for name, x in before.items()} == {
        name: x.tobytes() for name, x in after.items()
    }


def test_a_trained_norm_is_not_rounded_by_a_save():
    tiny().save_pretrained("model", dtype=ms.bfloat16)
    model = load("model", "auto")
    model.model.norm.weight.set_data(ms.Tensor([1 + 2**-12] * 32, ms.float32))
    model.save_pretrained("model")
    served = pytest.importorskip("transformers").AutoModelForCausalLM.from_pretrained("model")
    assert served.model.norm.weight[0].item() == 1 + 2**-12


def test_training_16_bit_matrices_is_refused(mode):
    tiny(num_hidden_layers=1).save_pretrained("model", dtype=ms.bfloat16)
    with pytest.raises(TypeError, match=r"q_proj\.weight is held as bfloat16.* load the model as float32"):
        loss_and_grads(load("model", ms.bfloat16).set_train(), IDS)


def test_gradients_outside_training_are_those_of_float32_rounded():
    tiny(num_hidden_layers=1, tie_word_embeddings=True).save_pretrained("model", dtype=ms.bfloat16)
    grads = {name: x.astype(np.float32) for name, x in loss_and_grads(load("model", "auto"), IDS)[1].items()}
    assert distance(grads, their_results(their_model("model"), IDS)[2]) < 2**-7
