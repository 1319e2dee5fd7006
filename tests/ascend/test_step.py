"""What a whole training step of a two-layer LLaMA launches, on packed rows."""

from collections import Counter

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn

import ms_custom_ops as mco
from tests.llama.models import tiny, token_ids

from .stand_in.device import recording

LENGTH = 23  # no other size of the model is a multiple of it


class Step(nn.Cell):
    def __init__(self, model):
        super().__init__(auto_prefix=False)
        self.model, self.optimizer = model, mco.AdamW(model.trainable_params(), 1e-2, max_grad_norm=1.0)

    def loss(self, ids, positions):
        return self.model(ids, ids, positions)

    def construct(self, ids, positions):
        loss, gradients = ms.value_and_grad(self.loss, None, self.optimizer.parameters)(ids, positions)
        return loss, self.optimizer(gradients)


def second_step(model):
    step, ids = Step(model).set_train(), ms.Tensor(token_ids(2, LENGTH), ms.int32)
    positions = ms.Tensor(np.arange(2 * LENGTH, dtype=np.int32).reshape(2, -1) % 10)
    first, _ = map(float, step(ids, positions))
    with recording() as launches:
        second, _ = map(float, step(ids, positions))
        ms.runtime.synchronize()
        assert second < first
        return [(name.removeprefix("aclnn"), arguments) for name, arguments in launches()]


@pytest.mark.parametrize("precision", [None, ms.bfloat16], ids=["float32", "bfloat16"])
def test_a_step_has_few_launches_and_holds_no_scores(precision, graph_mode):
    launches = second_step(tiny().to_float(precision) if precision else tiny())
    names = Counter(name for name, _ in launches)
    assert names["FlashAttentionVarLenScore"] == names["FlashAttentionUnpaddingScoreGrad"] == 2
    assert not [name for name in names if "Softmax" in name and not name.startswith("Mco")]
    tensors = [x for _, arguments in launches for x in arguments if isinstance(x, list) and x]
    assert not [
        x for x in tensors if isinstance(x[0], str) and 0 not in x and np.prod(x[1:]) % LENGTH**2 == 0
    ]
    assert len(launches) <= 150, names
