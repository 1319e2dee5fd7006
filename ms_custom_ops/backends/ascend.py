"""The `ascend` backend: the installed operator package, called through ops.Custom and aclnn."""

import ctypes
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mindspore as ms

from .. import _mindspore
from .._mindspore import npu
from . import ascend_package as package
from . import library
from .primitive import Bprop, Primitive

_BUILD = "Run `ms-custom-ops build-ascend`, or pass backend='reference'."
_UNSHARDED = "<< ms_custom_ops: in this parallel mode, {} needs to be called through mco.sharded >>"
_C_TYPES = {"bool": "bool", "int": "int64_t", "float": "double"}  # of attributes, in an aclnn function


def require() -> None:
    """Raises a RuntimeError that says how to get the backend, unless it can run."""
    if obstacle := _obstacle():
        raise RuntimeError(f"the ascend backend {obstacle}")


def _obstacle() -> str | None:
    device = ms.get_context("device_target")
    if device != "Ascend":
        return (
            f"needs an NPU, but MindSpore's device is {device}. On an NPU host, source CANN's set_env.sh and "
            "run `ms-custom-ops build-ascend`. Elsewhere, backend='emulator' runs the same kernels."
        )
    if not os.environ.get("ASCEND_OPP_PATH"):
        return "needs CANN's environment, but ASCEND_OPP_PATH is not set. Source CANN's set_env.sh."
    soc = npu.ascend_soc_version()
    if soc and soc not in package.SOCS:
        return f"is for {' and '.join(package.SOCS)}, but this chip is {soc}. Pass backend='reference'."
    if not package.location().is_dir():
        if any(package.installed_dir().glob("*")):
            return f"found only packages built from other sources in {package.installed_dir()}. {_BUILD}"
        return f"needs its operator package, which is not installed in {package.home()}. {_BUILD}"
    if soc and not package.ops_info(package.location(), soc).is_file():
        return f"was not built for this chip. Run `ms-custom-ops build-ascend --soc {soc}`."
    if not package.is_announced():
        return "was installed after this process imported ms_custom_ops. Restart the process."
    if _is_loaded("libopapi.so") and not _is_loaded(str(package.location() / package.ACLNN_LIBRARY)):
        return (
            "came too late: MindSpore looked for operator packages when it ran its first operator. Import "
            f"ms_custom_ops before that, or start Python with {package.SEARCH_PATH}={package.location()}."
        )
    return None


def _is_loaded(library_name: str) -> bool:
    try:
        ctypes.CDLL(library_name, os.RTLD_NOLOAD)
    except OSError:
        return False
    return True


class AscendPrimitive(npu.WithoutAclnnShim, Primitive):
    """MindSpore launches `aclnn<symbol>`, through `<symbol>GetWorkSpaceSize` in the CPU library.

    It takes shapes from `<symbol>InferShape` there. So the attributes are given twice: as arguments, for
    aclnn, and on the primitive, for the shape function.
    """

    takes_attributes = True

    def __init__(self, path: Path, symbol: str, schema: library.Schema, attrs: Any, *rest: Any) -> None:
        super().__init__(path, symbol, schema, attrs, *rest)
        types = ["aclTensorList*" if name in schema.lists else "aclTensor*" for name in schema.inputs]
        types += [_C_TYPES[kind] for _, kind in schema.attrs]
        if schema.lists:
            npu.group_arguments(self, [attrs[0] if kind == "aclTensorList*" else -1 for kind in types])
        types += ["aclTensorList*"] if schema.lists_outputs else ["aclTensor*"] * len(schema.outputs)
        npu.call_aclnn_through(self, self.func, types)
        if _mindspore.splits_graphs():
            _mindspore.refuse_splitting(self, _UNSHARDED.format(schema.name))

    def __call__(self, *args: Any) -> Any:
        """Only an eager call comes here."""
        return Primitive.__call__(self._eager, *args)

    @functools.cached_property
    def _eager(self) -> Primitive:
        return _EagerPrimitive(*self._arguments)


class _EagerPrimitive(AscendPrimitive):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        npu.take_general_eager_route(self)


def make_primitive(
    schema: library.Schema, attrs: Sequence[float], out_dtypes: Sequence[Any], bprop: Bprop | None
) -> Primitive:
    """The operator, to be called as `primitive(*tensors, *attrs)`. Call `require` first.

    `bprop` gets the tensors, the attributes, out and dout.
    """
    return AscendPrimitive(library.load("cpu").path, schema.symbol, schema, attrs, out_dtypes, bprop)
