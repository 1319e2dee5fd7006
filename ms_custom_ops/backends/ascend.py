"""The `ascend` backend: the installed operator package, called through ops.Custom and aclnn."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any

import mindspore as ms

from .. import _mindspore
from . import ascend_package as package
from . import library
from .primitive import Bprop, Primitive

_BUILD = "Run `ms-custom-ops build-ascend`, or pass backend='reference'."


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
    soc = _mindspore.ascend_soc_version()
    if soc not in package.SOCS:
        return f"is for {' and '.join(package.SOCS)}, but this chip is {soc}. Pass backend='reference'."
    if not package.location().is_dir():
        if any(package.installed_dir().glob("*")):
            return f"found only packages built from other sources in {package.installed_dir()}. {_BUILD}"
        return f"needs its operator package, which is not installed in {package.home()}. {_BUILD}"
    if not package.ops_info(package.location(), soc).is_file():
        return f"was not built for this chip. Run `ms-custom-ops build-ascend --soc {soc}`."
    if not package.is_announced():
        return "was installed after this process imported ms_custom_ops. Restart the process."
    return None


class AscendPrimitive(Primitive):
    """MindSpore takes shapes from `<symbol>InferShape` in the CPU library, and launches `aclnn<symbol>`.

    The attributes are given twice: as arguments, for aclnn, and on the primitive, for the shape function.
    """

    def __init__(
        self, schema: library.Schema, attrs: Sequence[float], out_dtypes: Sequence[Any], bprop: Bprop | None
    ) -> None:
        with _shim_folder():
            super().__init__(library.load("cpu").path, schema.symbol, schema, attrs, out_dtypes, bprop)
        self.tensor_count = len(schema.inputs)
        self.eager = (_Differentiable if bprop else _OneOperatorGraph)(self, tuple(attrs))

    def __call__(self, *args: Any) -> Any:
        """Only an eager call comes here. MindSpore's own eager route to aclnn takes nothing but tensors."""
        return self.eager(*args[: self.tensor_count])


class _OneOperatorGraph(ms.nn.Cell):
    """Compiles for the first few shapes that it meets, and then once for all."""

    def __init__(self, primitive: Primitive, attrs: tuple[float, ...]) -> None:
        super().__init__()
        self.primitive, self.attributes = primitive, attrs

    @ms.jit(dynamic=1)
    def construct(self, *tensors: Any) -> Any:
        return self.primitive(*tensors, *self.attributes)


class _Differentiable(_OneOperatorGraph):
    """Runs the bprop eagerly. Compiled with the graph, it would compute gradients that nobody asked for."""

    def bprop(self, *args: Any) -> tuple[Any, ...]:
        *tensors, out, dout = args
        return self.primitive.bprop(*tensors, *self.attributes, out, dout)[: len(tensors)]


def make_primitive(
    schema: library.Schema, attrs: Sequence[float], out_dtypes: Sequence[Any], bprop: Bprop | None
) -> Primitive:
    """The operator, to be called as `primitive(*tensors, *attrs)`. Call `require` first.

    `bprop` gets the tensors, the attributes, out and dout.
    """
    return AscendPrimitive(schema, attrs, out_dtypes, bprop)


@functools.cache
def _process_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="ms_custom_ops-")


@contextlib.contextmanager
def _shim_folder() -> Iterator[None]:
    """ops.Custom compiles a shim per operator, into the working directory unless this variable is set.

    The folder is this process's own, so that workers that start together do not overwrite each other's.
    """
    variable = "MS_COMPILER_CACHE_PATH"
    if variable in os.environ:
        yield
        return
    os.environ[variable] = _process_folder().name
    try:
        yield
    finally:
        del os.environ[variable]
