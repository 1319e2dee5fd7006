"""One worker of test_split_optimizer.py: two steps under semi_auto_parallel, with weights in three layouts."""

import pickle
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from mindspore.communication import get_rank, init

import ms_custom_ops as mco
from ms_custom_ops.specs import normal

X = normal([4, 6], "float32", 0)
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
        self.optimizer = mco.AdamW(net.trainable_params(), RATE, eps=EPS, max_grad_norm=LIMIT)
        self.gradients = ms.grad(net, None, self.optimizer.parameters)

    def construct(self, x):
        return self.optimizer(self.gradients(x))


if __name__ == "__main__":
    ms.set_context(mode=ms.GRAPH_MODE)
    init()
    ms.set_auto_parallel_context(
        parallel_mode="semi_auto_parallel",
        full_batch=True,
        enable_parallel_optimizer=True,
        parallel_optimizer_config={"parallel_optimizer_threshold": 0},
    )
    step = Step(Chain()).set_train()
    norms = [float(step(ms.Tensor(X))) for _ in range(2)]
    weights, moments = (
        [np.array(x.asnumpy()) for x in each] for each in (step.optimizer.parameters, step.optimizer.moment2)
    )
    Path(f"rank_{get_rank()}.pickle").write_bytes(pickle.dumps((norms, weights, moments)))
