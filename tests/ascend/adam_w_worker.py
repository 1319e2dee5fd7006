"""One worker of test_split_optimizer.py: eager data parallelism, and then weights in three layouts."""

import pickle
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from mindspore.communication import get_rank
from mindspore.mint.distributed import init_process_group
from mindspore.parallel.distributed import DistributedDataParallel

import ms_custom_ops as mco
from ms_custom_ops.specs import normal

from ..llama.models import tiny, token_ids, weights

X = normal([4, 6], "float32", 0)
IDS = token_ids(2, 2, 6)  # two steps of two rows
WEIGHTS = [normal(shape, "float32", seed) for seed, shape in enumerate([(6, 8), (8, 4), (4, 3)], 1)]
RATE, EPS, LIMIT = 0.1, 0.5, 2.0  # with so large an eps, the step depends on the clipping


class Chain(nn.Cell):
    """The first weight is tensor-parallel, the optimiser splits the second, and both devices hold the third."""

    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = (
            ms.Parameter(ms.Tensor(x), name, parallel_optimizer=name == "b")
            for name, x in zip("abc", WEIGHTS, strict=True)
        )
        self.by_columns = ops.MatMul().shard(((1, 1), (1, 2)))
        self.by_rows = ops.MatMul().shard(((2, 1), (1, 1)))

    def construct(self, x):
        return self.by_rows(self.by_rows(self.by_columns(x, self.a), self.b), self.c).sum()


class Step(nn.Cell):
    def __init__(self, net):
        super().__init__(auto_prefix=False)
        self.net = net
        self.optimizer = mco.AdamW(net.trainable_params(), [RATE] * 2, eps=EPS, max_grad_norm=LIMIT)
        self.gradients = ms.grad(net, None, self.optimizer.parameters)

    def construct(self, x):
        return self.optimizer(self.gradients(x))


def eager_steps(model, rows, wrapper=None):
    """The loop of docs/reference/adam_w.md."""
    net = wrapper(model) if wrapper else model
    optimizer, norms = mco.AdamW(model.trainable_params(), RATE, eps=EPS, max_grad_norm=1.0), []
    for ids in map(ms.Tensor, IDS[:, rows].copy()):
        norms.append(optimizer(ms.grad(net, None, optimizer.parameters)(ids, ids)).item())
        if wrapper:
            net.zero_grad()
    return norms, weights(model)


def refusal():
    try:
        mco.AdamW([ms.Parameter([1.0], "w")])((ms.Tensor([1.0]),))
    except RuntimeError as error:
        return str(error)


if __name__ == "__main__":
    init_process_group()
    replica = eager_steps(tiny(seed=get_rank(), num_hidden_layers=1), [get_rank()], DistributedDataParallel)
    ms.set_auto_parallel_context(
        parallel_mode="semi_auto_parallel",
        full_batch=True,
        enable_parallel_optimizer=True,
        parallel_optimizer_config={"parallel_optimizer_threshold": 0},
    )
    refused = refusal()
    ms.set_context(mode=ms.GRAPH_MODE)
    step = Step(Chain()).set_train()
    norms = [float(step(ms.Tensor(X))) for _ in range(2)]
    slices, moments = (
        [np.array(x.asnumpy()) for x in each] for each in (step.optimizer.parameters, step.optimizer.moment2)
    )
    results = {"replica": replica, "refused": refused, "split": (norms, slices, moments)}
    Path(f"rank_{get_rank()}.pickle").write_bytes(pickle.dumps(results))
