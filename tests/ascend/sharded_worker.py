"""One worker of test_sharding.py: `python -m tests.ascend.sharded_worker CASE...` writes rank_N.pickle."""

import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import mindspore as ms
from mindspore import nn
from mindspore.communication import get_group_size, get_rank
from mindspore.parallel import Layout
from mindspore.train.anf_ir_pb2 import ModelProto

import ms_custom_ops as mco
from ms_custom_ops.specs.attention import attention_call, packed_ids
from ms_custom_ops.specs.cross_entropy import cross_entropy_call
from ms_custom_ops.specs.linear_cross_entropy import linear_cross_entropy_call
from ms_custom_ops.specs.linear_swiglu import linear_swiglu_call
from ms_custom_ops.specs.log_probs import log_probs_call
from ms_custom_ops.specs.rms_norm import rms_norm_call
from ms_custom_ops.specs.rope import rope_call
from ms_custom_ops.specs.swiglu import swiglu_packed_call
from samples import shard_llama_block as sample

from .stand_in.device import recording

OPTIONS = {"label_smoothing": 0.1, "softcap": 5.0}

# A call, and the axis to split of each of its inputs.
CALLS = {
    "norm by sequence": (rms_norm_call([2, 8, 6], "float32"), [1, None]),
    "rope by sequence": (
        rope_call(2, 8, [2, 1], 4, "float32", layout="BHSD", positions="BS"),
        [2, 2, None, None, 1],
    ),
    "packed by columns": (swiglu_packed_call([3, 8], "float32", interleaved=True), [1]),
    "projection by columns": (linear_swiglu_call([3, 4], 8, "float32", (False, True)), [None, 0, 0, None, 0]),
    "loss by tokens": (cross_entropy_call([8, 5], "float32", reduction="none"), [0, 0]),
    "mean by tokens": (cross_entropy_call([8, 5], "float32"), [0, 0]),
    "loss by vocabulary": (cross_entropy_call([2, 4, 14], "float32", **OPTIONS, reduction="none"), [2, None]),
    "head by vocabulary": (linear_cross_entropy_call([8, 6], 14, "float32", **OPTIONS), [None, 0, None]),
    "head by tokens": (linear_cross_entropy_call([8, 6], 14, "float32"), [0, None, 0]),
    "log_probs by vocabulary": (log_probs_call([8, 6], 14, "float32", temperature=0.7), [None, 0, None]),
    "attention by batch": (attention_call(8, (3, 3), (2, 1), 4, "float32", packed_ids(8, 3)), [0, 0, 0, 0]),
}


class Split(nn.Cell):
    """The results times their gradients, summed. The inputs are parameters, which MindSpore splits."""

    def __init__(self, call, axes):
        super().__init__()
        mesh = Layout((get_group_size(),), ("all",))

        def layout(rank, axis):
            return mesh(*["all" if each == axis else "None" for each in range(rank)])

        layouts = [
            x if x is None else layout(x.ndim, axis) for x, axis in zip(call.inputs, axes, strict=True)
        ]
        whole = [layout(len(shape), None) for shape in call.result_shapes()]
        self.function, self.options = mco.sharded(getattr(mco, call.name), layouts, whole), call.options
        tensors = call.tensors()
        for index in call.trained_inputs:
            tensors[index] = ms.Parameter(tensors[index], f"input_{index}")
            setattr(self, f"input_{index}", tensors[index])
        self.segments = tensors.pop() if call.name == "attention" else None
        self.tensors, self.douts = tuple(tensors), tuple(map(ms.Tensor, call.douts()))

    def construct(self, zero):
        if self.segments is None:
            results = self.function(*self.tensors, **self.options)
        else:
            results = self.function(*self.tensors, segments=self.segments)
        results = results if isinstance(results, tuple) else (results,)
        for index in range(len(results)):
            zero = zero + (results[index] * self.douts[index]).sum()
        return zero.sum()


HEAD = linear_cross_entropy_call([8, 6], 16, "float32", **OPTIONS)


class Head(nn.Cell):
    """Split by tokens and by vocabulary. Its mean is the graph's result, with no operator after it."""

    def __init__(self, data, tensor):
        super().__init__()
        mesh = Layout((data, tensor), ("data", "tensor"))
        self.loss = mco.sharded(
            mco.linear_cross_entropy, (mesh("data", "None"), mesh("tensor", "None"), mesh("data"))
        )
        self.x, self.weight = ms.Parameter(HEAD.inputs[0]), ms.Parameter(HEAD.inputs[1])

    def construct(self, labels):
        return self.loss(self.x, self.weight, labels, **OPTIONS)


class Unwrapped(nn.Cell):
    def __init__(self):
        super().__init__()
        self.weight = ms.Parameter(ms.Tensor([1.0] * sample.HIDDEN))

    def construct(self, x):
        return mco.rms_norm(x, self.weight).sum()


def make(case):
    if case in CALLS:
        return Split(*CALLS[case]), ms.Tensor([0.0])
    if case == "unwrapped":
        return Unwrapped(), sample.batch(ms.float32)
    tensor = min(get_group_size(), sample.KV_HEADS)
    if case == "head":
        return Head(get_group_size() // tensor, tensor), ms.Tensor(HEAD.inputs[2])
    block = sample.Block(get_group_size() // tensor, tensor, case == "sequence parallel", ms.float32)
    return block, sample.batch(ms.float32)


def run(case):
    net, x = make(case)
    step = sample.LossAndGradients(net)
    try:
        with recording() as launches:
            loss, gradients = step(x)
            loss, launched = float(loss), launches()
    except RuntimeError as error:
        return SimpleNamespace(error=str(error))
    return SimpleNamespace(
        error=None,
        loss=loss,
        gradients={w.name: grad.asnumpy() for w, grad in zip(step.weights, gradients, strict=True)},
        launches=launched,
        collectives=collectives(step),
    )


def collectives(step):
    """Those of the compiled graph: the operator, and the shape of its result."""
    model = ModelProto.FromString(step.get_func_graph_proto())
    return [
        (node.op_type, tuple(axis.size for axis in node.output_type.tensor_type.shape.dim))
        for node in model.graph.node
        if node.op_type.startswith(("All", "ReduceScatter"))
    ]


if __name__ == "__main__":
    sample.start_workers()
    results = {case: run(case) for case in sys.argv[1:]}
    Path(f"rank_{get_rank()}.pickle").write_bytes(pickle.dumps(results))
