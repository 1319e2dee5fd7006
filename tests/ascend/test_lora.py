"""A float32 adapter over a 16-bit base on the ascend backend, against peft in float32."""

import mindspore as ms
import numpy as np

from tests.llama.models import distance, their_model, tiny
from tests.llama.test_peft import adapted, adapter_grads, logits, peft, their_adapter_grads

from ..layers.test_lora import (
    test_a_seed_and_an_offset_decide_the_masks,
    test_compiled_training_with_dropout_follows_its_masks,
    test_dropout_masks_the_adapters_input_alone_and_alike_when_recomputed,
)

__all__ = [
    "test_a_seed_and_an_offset_decide_the_masks",
    "test_compiled_training_with_dropout_follows_its_masks",
    "test_dropout_masks_the_adapters_input_alone_and_alike_when_recomputed",
]


def test_training_and_merging(mode):
    tiny(num_hidden_layers=1).save_pretrained("base", dtype=ms.bfloat16)
    model = adapted(dtype="auto", size=0.05)
    assert {(x.requires_grad, x.dtype) for x in model.get_parameters()} == {
        (False, ms.bfloat16),
        (True, ms.float32),
    }
    model.save_adapter("adapter")
    theirs = peft.PeftModel.from_pretrained(their_model("base"), "adapter", is_trainable=True)
    grads = adapter_grads(model)
    assert {x.dtype.name for x in grads.values()} == {"float32"}
    assert distance(grads, their_adapter_grads(theirs)) < 8e-2
    model.merge_lora()
    np.testing.assert_allclose(logits(model), logits(theirs), atol=2e-5)
