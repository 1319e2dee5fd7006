"""A bfloat16 model under mco.AdamW, at a rate whose steps are below the last place of most weights."""

import mindspore as ms
import pytest
from mindspore import nn

import ms_custom_ops as mco
from ms_custom_ops.llama import LlamaForCausalLM

from ..llama.models import tiny, token_ids


def fall_of_the_loss(model):
    ids = ms.Tensor(token_ids(1, 8), ms.int32)
    step = nn.TrainOneStepCell(model, mco.AdamW(model.trainable_params(), 1e-4)).set_train()
    losses = [float(step(ids, ids)) for _ in range(50)]
    return losses[0] - losses[-1]


def test_bfloat16_weights_learn_as_float32_ones_do(graph_mode):
    tiny(num_hidden_layers=1).save_pretrained("model", dtype=ms.bfloat16)
    wide = fall_of_the_loss(LlamaForCausalLM.from_pretrained("model").to_float(ms.bfloat16))
    narrow = fall_of_the_loss(LlamaForCausalLM.from_pretrained("model", ms.bfloat16))
    assert wide > 0.5 and narrow == pytest.approx(wide, rel=0.05)
