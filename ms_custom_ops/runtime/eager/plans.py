"""Sets the eager module up for one checked call: its kernel, its outputs, and what its gradient keeps."""

import ctypes
import functools
import inspect
import weakref
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import mindspore as ms
from mindspore import Tensor

from ...backends import ascend_package, library, primitive
from ..checks import Attrs, Call
from ..definitions import bprop_of, definitions
from ..storage import check_tensor, contiguous

_CANN_FUNCTIONS = (
    "aclCreateTensor", "aclCreateTensorList", "aclDestroyTensor", "aclDestroyTensorList", "aclSetTensorAddr",
    "aclSetDynamicTensorAddr", "aclSetAclOpExecutorRepeatable", "aclDestroyAclOpExecutor",
)  # fmt: skip


def make_plan(module: ModuleType, call: Call, backend: str) -> Callable[[tuple[Tensor, ...]], Any]:
    """A function of tensors with the call's shapes and dtypes."""
    schema, arguments = call.schema, call.schema.arguments(len(call.shapes))
    if backend == "ascend":
        kernel, release = _npu_kernel(module, call), None
    else:
        kernel, release = _host_kernel(module, call, library.load(backend))
    plan = module.plan(
        kernel,
        schema.name,
        [(str(getattr(ms, dtype)), shape) for shape, dtype in zip(call.shapes, call.dtypes, strict=True)],
        [
            (str(getattr(ms, dtype)), shape)
            for shape, dtype in zip(call.out_shapes, call.out_dtypes, strict=True)
        ],
        [name in schema.written for name in arguments],
        functools.partial(_regularize, schema.name, arguments),
        *_gradient(schema.name, backend, call.attrs),
    )
    if release:
        weakref.finalize(plan, release).atexit = False
    return plan


def _regularize(name: str, arguments: Sequence[str], index: int, x: Tensor) -> Tensor:
    check_tensor(name, arguments[index], x)
    return contiguous(x)


def _gradient(name: str, backend: str, attrs: Attrs) -> tuple[Any, list[list[int]], int]:
    """The fields of Gradient in gradient.h, from `bprop` on."""
    schema, bprop = library.load("cpu").schemas[name], bprop_of(name, backend, attrs)
    if bprop is None:
        return None, [], len(schema.outputs)
    definition = definitions[name]
    *inputs, out, _ = (not argument.startswith("_") for argument in inspect.signature(bprop).parameters)
    named = dict(zip(schema.inputs, inputs, strict=True)) | dict.fromkeys(schema.outputs, out)
    readers = [
        [schema.inputs.index(reader) for reader in definition.read_for.get(tensor, schema.inputs * is_named)]
        for tensor, is_named in named.items()
    ]
    return bprop, readers, definition.differentiable or len(schema.outputs)


def _address(function: Any) -> int | None:
    return ctypes.cast(function, ctypes.c_void_p).value


def _host_kernel(module: ModuleType, call: Call, native: library.Library) -> tuple[Any, Callable[[], None]]:
    """Also returns what frees the launch that the library has bound."""
    primitive.check_path(native.path)
    data, bound = (ctypes.c_void_p * (len(call.shapes) + len(call.out_shapes)))(), ctypes.c_void_p()
    encoded = native.encode(call.schema.name, call.shapes, call.dtypes, call.attrs)
    native.raise_for(native.dll.mco_bind(*encoded, data, ctypes.byref(bound)))
    functions = map(_address, (native.dll.mco_run_bound, native.dll.mco_last_error))

    def release(_keep_alive: object = data) -> None:
        native.dll.mco_release(bound)

    return module.host_kernel(*functions, bound.value, ctypes.addressof(data)), release


def _npu_kernel(module: ModuleType, call: Call) -> Any:
    schema = call.schema
    inputs = [call.attrs[0] if name in schema.lists else -1 for name in schema.inputs]
    outputs = [len(schema.outputs)] if schema.lists_outputs else [-1] * len(schema.outputs)
    return module.npu_kernel(_aclnn_functions(schema.symbol), inputs, outputs, call.attrs)


@functools.cache
def _aclnn_functions(symbol: str) -> dict[str, int | None]:
    """The fields of Cann in npu_kernel.h. Our package's library links to CANN's libnnopbase."""
    package = ctypes.CDLL(str(ascend_package.location() / ascend_package.ACLNN_LIBRARY))
    return {
        **{name: _address(package[name]) for name in _CANN_FUNCTIONS},
        "aclGetRecentErrMsg": _address(ctypes.CDLL("libascendcl.so").aclGetRecentErrMsg),
        "caller": _address(library.load("cpu").dll[f"{symbol}GetWorkSpaceSize"]),
        "first_stage": _address(package[f"aclnn{symbol}GetWorkspaceSize"]),
        "second_stage": _address(package[f"aclnn{symbol}"]),
    }
