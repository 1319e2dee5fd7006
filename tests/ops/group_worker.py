"""One worker of test_groups.py: `python -m tests.ops.group_worker` writes rank_N.pickle."""

import pickle
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import communication

import ms_custom_ops as mco
from ms_custom_ops.ops.losses import pieces as linear_cross_entropy_pieces
from ms_custom_ops.specs import normal
from ms_custom_ops.specs.cross_entropy import CrossEntropy, cross_entropy_call
from ms_custom_ops.specs.linear_cross_entropy import linear_cross_entropy_call
from ms_custom_ops.verify.calls import Backward, Forward, as_arrays, as_dout

OPTIONS = {"label_smoothing": 0.1, "softcap": 5.0}
CALLS = {
    "smoothing": CrossEntropy([np.float32([[1, 2, 3, 4]]), np.int32([0])], {"label_smoothing": 0.1}),
    "a rank of -inf": CrossEntropy([np.float32([[-np.inf, -np.inf, 1, 2]]), np.int32([2])]),
    "a label outside": CrossEntropy([np.ones((2, 4), np.float32), np.int32([4, 3])], {"reduction": "none"}),
    "logits": cross_entropy_call([2, 4, 14], "bfloat16", "int64", **OPTIONS, reduction="none"),
    "head, mean": linear_cross_entropy_call([8, 6], 14, "float32", **OPTIONS),
    "head, each token": linear_cross_entropy_call([2, 4, 6], 14, "float32", reduction="none"),
}


def backends():
    return ["ascend"] if ms.get_context("device_target") == "Ascend" else ["cpu", "emulator", "reference"]


def share(call, arrays, rank):
    """The logits and the weight, or their gradients, are split. The others are whole."""
    index, axis = (0, -1) if call.name == "cross_entropy" else (1, 0)
    return [np.split(x, 2, axis)[rank] if i == index else x for i, x in enumerate(arrays)]


def run(call, backend, group, rank):
    own = type(call)(share(call, call.inputs, rank), call.options | {"group": group})
    net = Backward(Forward(own, backend), call.float_inputs)
    return as_arrays(net(as_dout(call.douts()), *own.tensors()))


def refusal(group, rank):
    try:
        mco.cross_entropy(ms.Tensor(np.ones((1, 20 + rank), np.float32)), ms.Tensor([0]), group=group)
    except ValueError as error:
        return str(error)


def adam_w_steps(own, group=None):
    """On the tensors at `own`, of four. Two steps overflow in the last, and the first two end frozen."""
    dtypes = ("float32", "bfloat16", "float32", "float16")
    weights = [ms.Parameter(ms.Tensor(normal([5], dtypes[i], i)), f"w{i}") for i in own]
    optimizer, norms = mco.AdamW(weights, 0.1, eps=0.5, max_grad_norm=1.0, group=group), []
    for step in range(5):
        gradients = normal([4, 5], "float32", 10 + step)
        if step in (1, 4):
            gradients[3, 0] = np.inf
        for index, weight in zip(own, weights, strict=True):
            weight.requires_grad = step < 3 or index > 1
        norms.append(optimizer(tuple(ms.Tensor(gradients[i]) for i in own)).item())
    return norms, optimizer.global_step.item(), [x.float().asnumpy() for x in weights]


if __name__ == "__main__":
    communication.init("mccl" if ms.get_context("device_target") == "CPU" else "hccl")
    world, own_rank = communication.GlobalComm.WORLD_COMM_GROUP, communication.get_rank()
    linear_cross_entropy_pieces.MOST_LOGITS = 30  # two slices on each rank
    results = {
        (label, backend): run(call, backend, world, own_rank)
        for label, call in CALLS.items()
        for backend in backends()
    }
    results["unequal"] = refusal(world, own_rank)
    results["AdamW"] = adam_w_steps([2 * own_rank, 2 * own_rank + 1], world)
    Path(f"rank_{own_rank}.pickle").write_bytes(pickle.dumps(results))
