"""Prints the bytes that Qwen3-8B's forward and backward pass moves and keeps, modelled from its compiled graph.

Nothing runs. Each kernel is taken to read its inputs and write its outputs once. Kept is whatever the forward
pass computes and the backward pass reads. Models of one and two layers are compiled, and extended to all 36.
"""

import math
from collections import namedtuple

import mindspore as ms
import numpy as np
from mindspore.nn.utils import no_init_parameters
from mindspore.train import anf_ir_pb2

import ms_custom_ops as mco
from ms_custom_ops.tables import markdown_table

from . import qwen3

LAYERS, TOKENS = 36, 4096
SIZES = {
    "vocab_size": 151936,
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "seq_length": TOKENS,
    "disable_lazy_inline": True,  # one flat graph
}
SWITCHES = {"apply_rope_fusion": True, "bias_swiglu_fusion": True, "hidden_act": "swiglu"}
ALIASES = {"Reshape", "ExpandDims", "Depend", "Load", "StopGradient"}  # of their first input
WIDTHS = {
    "DT_FLOAT32": 4,
    "DT_INT32": 4,
    "DT_BFLOAT16": 2,
    "DT_FLOAT16": 2,
    "DT_INT64": 8,
    "DT_UINT8": 1,
    "DT_BOOL": 1,
}

Stored = namedtuple("Stored", "maker index size")


def compiled_graph(patched, **changes):
    with no_init_parameters():
        model = qwen3.build(spread=None, **SIZES, **changes)
    for weight in model.trainable_params():
        weight.set_data(ms.from_numpy(np.zeros(weight.shape, np.float32)))  # untouched, so it takes no memory
    if patched:
        mco.patch(model)
    step = qwen3.Step(model)
    step.compile(*[ms.Tensor(np.ones((1, TOKENS), np.int32))] * 4)
    return anf_ir_pb2.ModelProto.FromString(step.get_func_graph_proto()).graph


def size(kind):
    if not kind.HasField("tensor_type"):
        return 0
    tensor = kind.tensor_type
    return WIDTHS[anf_ir_pb2.DataType.Name(tensor.elem_type)] * math.prod(
        axis.size for axis in tensor.shape.dim
    )


def kernels(graph):
    """By each kernel's name, the tensors that it reads and those that it writes. Also the kernel of the loss."""
    indices = {each.key: each.value.int_val for each in graph.const_vals}
    values = {each.name: [Stored(each.name, None, size(each.type))] for each in graph.parameters}
    reads, writes = {}, {}
    for node in graph.node:
        inputs = [values.get(each.name, []) for each in node.input]
        if node.op_type in ALIASES:
            values[node.name] = inputs[0]
        elif node.op_type == "MakeTuple":
            values[node.name] = [tensor for each in inputs for tensor in each]
        elif (
            node.op_type == "TupleGetItem"
        ):  # only here does the graph give the shape of one of several results
            (whole,) = inputs[0]
            values[node.name] = [Stored(whole.maker, indices[node.input[1].name], size(node.output_type))]
            writes[whole.maker].update(values[node.name])
        elif node.op_type != "UpdateState":
            values[node.name] = [Stored(node.name, None, size(node.output_type))]
            reads[node.name] = {tensor for each in inputs for tensor in each}
            writes[node.name] = set(values[node.name])
    return reads, writes, values[graph.outputs[0].name][0].maker


def moved_and_kept(graph):
    reads, writes, loss = kernels(graph)
    forward = {loss}
    for name in reversed(reads):
        if name in forward:
            forward |= {tensor.maker for tensor in reads[name]} & reads.keys()
    moved = [tensor for name in reads for tensor in (*reads[name], *writes[name])]
    kept = {tensor for name in reads.keys() - forward for tensor in reads[name] if tensor.maker in forward}
    return np.array([sum(tensor.size for tensor in each) for each in (moved, kept)])


def main():
    qwen3.start("graph")
    rows = []
    for name, patched, changes in [
        ("unpatched", False, {}),
        ("its switches", False, SWITCHES),
        ("patched", True, {}),
    ]:
        one, two = (moved_and_kept(compiled_graph(patched, num_hidden_layers=n, **changes)) for n in (1, 2))
        rows.append([name, *(f"{count / 1e9:.1f}" for count in one + (LAYERS - 1) * (two - one))])
    print(markdown_table(["Modelled", "GB moved", "GB kept"], rows))


if __name__ == "__main__":
    main()
