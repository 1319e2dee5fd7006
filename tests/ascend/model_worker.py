"""One worker of test_split_model.py: `python -m tests.ascend.model_worker CASE...` writes rank_N.pickle."""

import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import mindspore as ms
import numpy as np
from mindspore import nn
from mindspore.communication import get_rank
from mindspore.parallel import Layout

from samples import shard_llama_block as sample
from tests.llama.models import seeded, tiny, token_ids

from .sharded_worker import collectives

IDS = token_ids(2, 8)
POSITIONS = np.array([[0, 1, 2, 0, 1, 2, 3, 4], [0, 1, 2, 3, 4, 5, 0, 1]])
LABELS = np.where(POSITIONS > 0, IDS, -100)
COUNT = int((LABELS >= 0).sum())
SIZES = {"num_hidden_layers": 1, "head_dim": 16, "pad_token_id": int(IDS.max())}

# The config, the mesh, and whether the sequence is split.
CASES = {
    "tensor": ({"model_type": "qwen3", "tie_word_embeddings": True}, (1, 2), False),
    "sequence": ({"attention_bias": True, "mlp_bias": True}, (1, 2), True),
    "adapters": ({}, (1, 2), False),
    "log_probs": ({}, (2, 1), False),
}


def whole_model(case):
    model = tiny(**SIZES, **CASES[case][0])
    if case == "adapters":
        model.add_lora(2)
        seeded(model)
    return model


class Loss(nn.Cell):
    def __init__(self, model, of_each):
        super().__init__(auto_prefix=False)
        self.model, self.of_each = model, of_each
        self.labels, self.positions = ms.Tensor(LABELS), ms.Tensor(POSITIONS)

    def construct(self, ids):
        if self.of_each:
            return -self.model.log_probs(ids, self.positions)[0].sum() / COUNT
        return self.model(ids, self.labels, self.positions)


def run(case):
    (_, shape, sequence_parallel), model = CASES[case], whole_model(case)
    model.shard(Layout(shape, ("d", "t")), data="d", tensor="t", sequence_parallel=sequence_parallel)
    step = sample.LossAndGradients(Loss(model, case == "log_probs"))
    loss, gradients = step(ms.Tensor(IDS))
    alone = float(step.net.set_train(False)(ms.Tensor(IDS))) if case == "adapters" else float(loss)
    named = {weight.name: x.asnumpy() for weight, x in zip(step.weights, gradients, strict=True)}
    return SimpleNamespace(loss=float(loss), alone=alone, gradients=named, collectives=collectives(step))


if __name__ == "__main__":
    sample.start_workers()
    Path(f"rank_{get_rank()}.pickle").write_bytes(pickle.dumps({case: run(case) for case in sys.argv[1:]}))
