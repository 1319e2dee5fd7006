"""One worker of a parallel Qwen3: `python -m tests.ecosystem.qwen3_worker CASE` writes rank_N.pickle."""

import pickle
import sys
from pathlib import Path

import mindspore as ms
import numpy as np
from mindformers.pynative.loss.loss import CrossEntropyLoss
from mindspore import nn
from mindspore.communication import GlobalComm, get_rank, init

import ms_custom_ops as mco

from . import qwen3

# The parallel config, what to recompute, and changes to the model. A process has one device matrix, so one case.
CASES = {
    "tensor": ({"model_parallel": 2}, {}, {"use_interleaved_weight_layout_mlp": False}),
    "sequence": ({"model_parallel": 2, "use_seq_parallel": True}, {"recompute": True}, {}),
    "data": ({"data_parallel": 2}, {}, {}),
}


def models(case):
    parallel, recompute, changes = CASES[case]
    qwen3.start(
        use_parallel=True, parallel={"parallel_mode": 1, "full_batch": True}, parallel_config=dict(parallel)
    )
    plain, patched = (
        qwen3.build(parallel, recompute, compute_dtype="float32", num_hidden_layers=1, **changes)
        for _ in range(2)
    )
    report = mco.patch(patched)
    return qwen3.run(plain), qwen3.run(patched), report


class Logits(nn.Cell):
    """This rank's logits as the weights, and the loss, set up as the PyNative trainer sets it up."""

    def __init__(self):
        super().__init__()
        whole = np.random.default_rng(0).normal(size=(qwen3.BATCH * qwen3.LENGTH, qwen3.VOCABULARY))
        self.logits = ms.Parameter(ms.Tensor(np.split(whole, 2, 1)[get_rank()].astype(np.float32)))
        self.loss = CrossEntropyLoss()
        self.loss.enable_vocab_parallel(GlobalComm.WORLD_COMM_GROUP, get_rank(), 2)

    def construct(self, input_ids, position_ids, labels, loss_mask):
        return (self.loss(self.logits, labels, loss_mask),)


def pynative_losses():
    qwen3.start("pynative")
    init()
    plain, patched = Logits(), Logits()
    mco.patch(patched)
    return qwen3.run(plain), qwen3.run(patched)


if __name__ == "__main__":
    (case,) = sys.argv[1:]
    results = pynative_losses() if case == "pynative" else models(case)
    Path(f"rank_{get_rank()}.pickle").write_bytes(pickle.dumps(results))
