"""Run by test_definitions.py: calls every operator with backend="ascend", and reports in JSON.

MindSpore is told that the device is an NPU only while it constructs a primitive. It reads the operator
package, builds its shims, infers shapes and differentiates as it would there. At the launch it is
back on the CPU, where it takes the kernel of the same name from the library of shape functions.
"""

import json
from unittest import mock

import mindspore as ms
from mindspore._c_expression import MSContext

from ms_custom_ops.backends import ascend
from ms_custom_ops.specs.linear_swiglu import linear_swiglu_call
from ms_custom_ops.specs.rms_norm import rms_norm_call
from ms_custom_ops.specs.rope import rope_call
from ms_custom_ops.specs.swiglu import swiglu_call, swiglu_packed_call
from ms_custom_ops.specs.swiglu_quant import swiglu_quant_call
from ms_custom_ops.verify import calls

primitives = {}


def as_if_on_npu(function):
    def get_context(key, real=ms.get_context):
        return "Ascend" if key == "device_target" else real(key)

    def patched(*args):
        with (
            mock.patch("mindspore.get_context", get_context),
            mock.patch("mindspore.context.get_context", get_context),
            mock.patch.object(MSContext, "get_ascend_soc_version", lambda _: "ascend910b"),
        ):
            return function(*args)

    return patched


def make_and_note(schema, *rest, make=ascend.make_primitive):
    primitive = make(schema, *rest)
    primitives[schema.name] = primitive.attrs
    return primitive


if __name__ == "__main__":
    ascend.require, ascend.make_primitive = as_if_on_npu(ascend.require), as_if_on_npu(make_and_note)
    in_both_modes = [
        swiglu_packed_call([3, 8], "float32", interleaved=True),
        rms_norm_call([3, 8], "float16", residual=True),
    ]
    eager = [
        swiglu_call([3, 8], "float32"),
        rope_call(2, 3, [2], 8, "float32"),
        rope_call(2, 3, [4, 2], 8, "float32", layout="BHSD", positions="BS"),
        swiglu_quant_call([3, 8], "float32", "float32"),
        linear_swiglu_call([3, 8], 5, "float32", biases=(True, False)),
        *(rms_norm_call([rows, 8], "float32") for rows in (3, 5, 7, 9)),  # the graph turns dynamic
    ]
    errors = {}
    for mode, cases in ((ms.GRAPH_MODE, in_both_modes), (ms.PYNATIVE_MODE, eager + in_both_modes)):
        ms.set_context(mode=mode)
        errors |= {
            f"{call.name} {call.inputs[0].shape} in mode {mode}": calls.worst_error(call, "ascend")
            for call in cases
        }
    print(json.dumps({"excess": errors, "primitives": primitives}))
