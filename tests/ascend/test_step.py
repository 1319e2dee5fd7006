"""What a whole training step of a two-layer LLaMA launches, on packed rows."""

from collections import Counter

import mindspore as ms
import numpy as np
import pytest
from mindspore import nn

import ms_custom_ops as mco
from ms_custom_ops.llama import arguments as checks
from ms_custom_ops.ops.losses import pieces
from tests.llama.models import distance, their_results, their_twin, tiny, token_ids

from .stand_in import counters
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


def test_an_eager_step_never_waits_and_takes_no_aclop_launch(monkeypatch):
    monkeypatch.setattr(pieces, "MOST_LOGITS", 400)  # the head in slices, as a real vocabulary is
    model, ids = tiny(num_hidden_layers=1, attention_bias=True, pad_token_id=3).set_train(), token_ids(2, 8)
    named = dict(model.parameters_and_names())
    step, on_device = ms.value_and_grad(model, None, list(named.values())), ms.Tensor(ids) + 0
    step(on_device, on_device)
    ms.runtime.synchronize()
    before = counters.read()
    _, gradients = step(on_device, on_device)
    assert counters.read()["waits"] == before["waits"]
    ms.runtime.synchronize()
    assert counters.read()["aclop_launches"] == before["aclop_launches"]
    expected = their_results(their_twin(model).double(), ids)[2]
    assert distance({name: x.asnumpy() for name, x in zip(named, gradients, strict=True)}, expected) < 1e-4


@pytest.mark.parametrize("bad", [-1, 50])
def test_a_bad_id_is_an_error_on_the_host_and_nan_on_the_device(bad, monkeypatch):
    model, labels = tiny(num_hidden_layers=1).set_train(), ms.Tensor([[1, 2, 3]])
    step, ids = ms.value_and_grad(model, None, model.trainable_params()), np.array([[1, bad, 3]])
    assert np.isnan(float(step(ms.Tensor(ids) + 0, labels)[0]))
    with pytest.raises(ValueError, match=f"input_ids holds {bad}"):
        model(ms.Tensor(ids) + 0)
    # An exception inside a real gradient would leave MindSpore recording in the later tests.
    monkeypatch.setattr(checks, "records_gradients", lambda: True)
    with pytest.raises(ValueError, match=f"input_ids holds {bad}"):
        model(ms.Tensor(ids), labels)
