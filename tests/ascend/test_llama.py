"""A tiny LLaMA on the ascend backend, against transformers in float64."""

import mindspore as ms
import numpy as np
import pytest

from ms_custom_ops.llama import LlamaForCausalLM
from tests.llama.models import (
    distance,
    loss_and_grads,
    their_model,
    their_results,
    their_tokens,
    tiny,
    token_ids,
)

from .stand_in.device import recording

# Past their trained length, these compute their tables on the device.
ROPES = {
    "dynamic": {"rope_scaling": {"type": "dynamic", "factor": 2}, "max_position_embeddings": 4},
    "longrope": {
        "rope_scaling": {
            "type": "longrope",
            "short_factor": [1, 1, 2, 2],
            "long_factor": [1, 2, 3, 4],
            "original_max_position_embeddings": 4,
        }
    },
}


def check(changes, dtype, tolerance):
    """Returns the names of the operators that ran."""
    tiny(num_hidden_layers=1, **changes).save_pretrained("model")
    ids = token_ids(2, 7)
    labels = np.where(np.arange(7) < [[7], [4]], ids, -100)
    with recording() as launches:
        loss, grads = loss_and_grads(LlamaForCausalLM.from_pretrained("model", dtype=dtype), ids, labels)
        names = {name.removeprefix("aclnn") for name, _ in launches()}
    _, expected_loss, expected_grads = their_results(their_model("model").double(), ids, labels)
    assert loss == pytest.approx(expected_loss, rel=tolerance / 10)
    assert distance(grads, expected_grads) < tolerance
    return names


def test_loss_and_gradients(mode):
    assert {"McoRopeQk", "McoSwigluGrad", "McoCrossEntropyGrad"} <= check(ROPES["dynamic"], ms.float32, 1e-4)


def test_longrope():
    check(ROPES["longrope"], ms.float32, 1e-4)


def test_float16_takes_the_vendors_attention(mode):
    assert "FlashAttentionScoreGrad" in check({"head_dim": 16}, ms.float16, 2e-2)


def test_generation():
    model, ids = tiny(num_hidden_layers=1), token_ids(2, 3)
    model.save_pretrained("model")
    expected = their_tokens(their_model("model"), ids, 3, eos_token_id=None)
    np.testing.assert_array_equal(model.generate(ms.Tensor(ids), 3).asnumpy(), expected)
