"""A tiny LLaMA on the ascend backend, against transformers in float64."""

from collections import Counter

import mindspore as ms
import numpy as np
import pytest

from ms_custom_ops.llama import KVCache, LlamaForCausalLM
from ms_custom_ops.llama.cache import SPARE_SLOTS
from tests.llama.models import (
    FAMILIES,
    distance,
    loss_and_grads,
    reads_around_a_last_bit,
    their_model,
    their_results,
    their_tokens,
    their_twin,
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
    assert {"McoRopeQk", "McoSwigluGrad", "McoSoftmaxPartGrad"} <= check(ROPES["dynamic"], ms.float32, 1e-4)


def test_longrope():
    check(ROPES["longrope"], ms.float32, 1e-4)


def test_float16_takes_the_vendors_attention(mode):
    assert "FlashAttentionScoreGrad" in check({"head_dim": 16}, ms.float16, 2e-2)


def test_generation():
    model, ids = tiny(num_hidden_layers=1), token_ids(2, 3)
    model.save_pretrained("model")
    expected = their_tokens(their_model("model"), ids, 3, eos_token_id=None)
    np.testing.assert_array_equal(model.generate(ms.Tensor(ids), 3).asnumpy(), expected)


@pytest.mark.parametrize("dtype", [ms.float32, ms.bfloat16], ids=str)
def test_generate_sees_the_smallest_step_of_a_weight(dtype):
    assert reads_around_a_last_bit(dtype) == [1, 5]


def test_decoding_in_16_bits_never_copies_the_cache():
    tiny(head_dim=16).save_pretrained("model")
    model, ids, cache = (
        LlamaForCausalLM.from_pretrained("model", dtype=ms.float16),
        token_ids(2, 6),
        KVCache(),
    )
    with recording() as launches:
        parts = [model(ms.Tensor(ids[:, part].copy()), cache=cache) for part in np.s_[:4, 4:5, 5:]]
        logits, launched = np.concatenate([part.asnumpy() for part in parts], 1), launches()
    expected = their_results(their_model("model").double(), ids)[0]
    assert distance({"logits": logits}, {"logits": expected}) < 1e-2

    def is_a_cache(argument):
        described = isinstance(argument, list) and argument[:1] in (["float16"], ["float32"])
        return described and np.prod(argument[1:]) >= 2 * SPARE_SLOTS * 2 * 16

    touching = Counter(
        name.removeprefix("aclnn") for name, arguments in launched if any(map(is_a_cache, arguments))
    )
    assert touching == {"InplaceZero": 4, "ScatterNdUpdate": 12, "FlashAttentionVarLenScore": 2}
    steps = [arguments[0] for name, arguments in launched if "FusedInfer" in name]
    assert steps == [["float16", 2, 1, 4, 16]] * 4


def test_a_compiled_model_with_padding_and_a_window_after_views(graph_mode):
    """The second mask has padding inside a row, for which the same graph takes another branch."""
    model = tiny(num_hidden_layers=1, **FAMILIES["mistral"])
    twin, ids = their_twin(model).double(), token_ids(2, 7)
    masks = np.array([[[1, 0, 0, 1, 1, 1, 1], [1, 1, 1, 1, 1, 0, 0]], [[1] * 7, [0, 0, 1, 1, 1, 1, 1]]])

    class Net(ms.nn.Cell):
        def construct(self, ids, mask):
            return model(ids, attention_mask=mask)

    net = Net()
    views = ms.Tensor(ids.T.copy()).T, ms.Tensor(masks)[1]
    for given, mask in [(views, masks[1]), ((ms.Tensor(ids), ms.Tensor(masks[0])), masks[0])]:
        expected = their_results(twin, ids, attention_mask=mask)[0]
        np.testing.assert_allclose(net(*given).asnumpy()[mask == 1], expected[mask == 1], atol=1e-4)
