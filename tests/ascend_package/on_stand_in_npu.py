"""Run by test_definitions.py: builds every primitive with MindSpore's own constructor for Ascend.

Only Python is told that the device is an NPU, so shapes are inferred but nothing can be launched.
The argument is a JSON list of calls, and the output is what MindSpore made of each.
"""

import ctypes
import json
import sys
from unittest import mock

import mindspore as ms
from mindspore._c_expression import MSContext

from ms_custom_ops.backends import ascend, library


def inferred_in_graph(primitive, shapes, dtypes, attrs):
    """The outputs' shapes, which fold to constants, so that the graph launches nothing."""

    @ms.jit
    def output_shapes(*tensors):
        out = primitive(*tensors, *attrs)
        return [y.shape for y in out] if isinstance(out, tuple) else [out.shape]

    return output_shapes(
        *[
            ms.ops.zeros(shape, ms.float32).astype(getattr(ms, dtype))
            for shape, dtype in zip(shapes, dtypes, strict=True)
        ]
    )


def report(name, shapes, dtypes, attrs):
    rules = library.load("cpu")
    schema = rules.schemas[name]
    out_dtypes = [getattr(ms, dtype) for dtype in rules.check(name, shapes, dtypes, attrs)[1]]

    def get_context(key, real=ms.get_context):
        return "Ascend" if key == "device_target" else real(key)

    with (
        mock.patch("mindspore.get_context", get_context),
        mock.patch("mindspore.context.get_context", get_context),
        mock.patch.object(MSContext, "get_ascend_soc_version", lambda _: "ascend910b"),
    ):
        ascend.require()
        primitive = ascend.make_primitive(schema, attrs, out_dtypes, None)
    shim = ctypes.CDLL(primitive.attrs["custom_callback_func"].split(":")[0])
    return {
        "attrs": primitive.attrs,
        "pynative_attrs": primitive.custom_pyboost.attrs,
        "has_shim": hasattr(shim, schema.symbol + "GetWorkSpaceSize"),
        "shapes": inferred_in_graph(primitive, map(tuple, shapes), dtypes, tuple(attrs)),
    }


if __name__ == "__main__":
    print(json.dumps({call[0]: report(*call) for call in json.loads(sys.argv[1])}))
