"""The loss and gradients of one LLaMA block, split over 8 NPUs: 2 by batch, and 4 by heads and MLP columns.

    msrun --worker_num=8 --local_worker_num=8 --join=True samples/shard_llama_block.py

docs/sharding.md explains the layouts, and how to try this without NPUs.
"""

import argparse

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from mindspore.communication import get_group_size, get_rank, init
from mindspore.parallel import Layout

import ms_custom_ops as mco

BATCH, LENGTH, HIDDEN, COLUMNS = 4, 16, 64, 96
HEADS, KV_HEADS, HEAD_DIM = 8, 4, 16


class Block(nn.Cell):
    """Takes and sums over [tokens, hidden]. The batch is split `data` ways, and the weights `tensor` ways."""

    def __init__(self, data, tensor, sequence_parallel, dtype):
        super().__init__()
        rng = np.random.default_rng(0)  # every worker makes the same weights, and keeps its part

        def weight(*shape, mean=0):
            return ms.Parameter(ms.Tensor(rng.normal(mean, shape[-1] ** -0.5, shape), dtype))

        self.attention_norm, self.mlp_norm = weight(HIDDEN, mean=1), weight(HIDDEN, mean=1)
        self.wq, self.wo = weight(HEADS * HEAD_DIM, HIDDEN), weight(HIDDEN, HEADS * HEAD_DIM)
        self.wk, self.wv = weight(KV_HEADS * HEAD_DIM, HIDDEN), weight(KV_HEADS * HEAD_DIM, HIDDEN)
        self.w_gate, self.w_up = weight(COLUMNS, HIDDEN), weight(COLUMNS, HIDDEN)
        self.w_down = weight(HIDDEN, COLUMNS)
        angles = np.tile(np.outer(range(LENGTH), 10000.0 ** -np.linspace(0, 1, HEAD_DIM // 2, False)), 2)
        self.cos, self.sin = ms.Tensor(np.cos(angles), ms.float32), ms.Tensor(np.sin(angles), ms.float32)

        mesh = Layout((data, tensor), ("data", "tensor"))
        tokens = mesh(("data", "tensor") if sequence_parallel else "data", "None")
        heads, columns = mesh("data", "None", "tensor", "None"), mesh("data", "tensor")
        vector, table = mesh("None"), mesh("None", "None")
        self.norm = mco.sharded(mco.rms_norm, (tokens, vector))
        self.add_norm = mco.sharded(mco.add_rms_norm, (tokens, tokens, vector))
        self.rope = mco.sharded(mco.rope_qk, (heads, heads, table, table))
        self.attend = mco.sharded(mco.attention, (heads, heads, heads))
        self.swiglu = mco.sharded(mco.swiglu, (columns, columns))

        # MindSpore's own operators take the number of parts of each axis.
        rows = (data * tensor if sequence_parallel else data, 1)
        self.to_columns = ops.MatMul(transpose_b=True).shard(((data, 1), (tensor, 1)))
        self.from_columns = ops.MatMul(transpose_b=True).shard(((data, tensor), (1, tensor)), (rows,))
        self.add = ops.Add().shard((rows, rows))
        self.multiply = ops.Mul().shard((rows, rows))
        self.cast = ops.Cast().shard((rows,))
        self.sum = ops.ReduceSum().shard((rows,))

    def construct(self, x):
        h = self.norm(x, self.attention_norm)
        q = self.to_columns(h, self.wq).reshape(BATCH, LENGTH, HEADS, HEAD_DIM)
        k = self.to_columns(h, self.wk).reshape(BATCH, LENGTH, KV_HEADS, HEAD_DIM)
        v = self.to_columns(h, self.wv).reshape(BATCH, LENGTH, KV_HEADS, HEAD_DIM)
        q, k = self.rope(q, k, self.cos, self.sin)
        attended = self.attend(q, k, v).reshape(BATCH * LENGTH, HEADS * HEAD_DIM)
        h, x = self.add_norm(self.from_columns(attended, self.wo), x, self.mlp_norm)
        gated = self.swiglu(self.to_columns(h, self.w_gate), self.to_columns(h, self.w_up))
        y = self.cast(self.add(x, self.from_columns(gated, self.w_down)), ms.float32)
        return self.sum(self.multiply(y, y))


class LossAndGradients(nn.Cell):
    def __init__(self, net):
        super().__init__(auto_prefix=False)
        self.net, self.weights = net, ms.ParameterTuple(net.trainable_params())
        self.set_train()

    def construct(self, x):
        return ms.value_and_grad(self.net, None, self.weights)(x)


def start_workers():
    ms.set_context(mode=ms.GRAPH_MODE)
    init()
    ms.set_auto_parallel_context(parallel_mode="semi_auto_parallel", full_batch=True)


def batch(dtype):
    return ms.Tensor(np.random.default_rng(1).normal(size=(BATCH * LENGTH, HIDDEN)), dtype)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tensor", type=int, default=4, help="devices that share each weight")
    parser.add_argument("--sequence-parallel", action="store_true", help="also split the norms' tokens")
    args = parser.parse_args()
    start_workers()
    block = Block(get_group_size() // args.tensor, args.tensor, args.sequence_parallel, ms.bfloat16)
    step = LossAndGradients(block)
    loss, gradients = step(batch(ms.bfloat16))
    print(f"rank {get_rank()}: loss {float(loss):.1f}")
    for weight, gradient in zip(step.weights, gradients, strict=True):
        print(f"  its part of the gradient of {weight.name}: {gradient.shape}")


if __name__ == "__main__":
    main()
