"""The native libraries, through the C interface in op_impl/common/aot/c_api.cpp."""

import ctypes
import functools
import json
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from . import cann_rules

NATIVE_DIR = Path(__file__).resolve().parent.parent / "_native"

Shape = Sequence[int]  # -1 is an unknown length, and (-2,) an unknown rank
Attrs = Sequence[float]  # in the schema's order

_ERRORS = {1: ValueError, 2: TypeError, 3: RuntimeError}


@dataclass(frozen=True)
class Schema:
    """An operator's signature, as tiling/*_shape.h defines it."""

    name: str
    inputs: list[str]
    attrs: list[list[str]]  # [name, "bool" | "int" | "float"]
    outputs: list[str]
    dtypes: list[list[str]]  # each allowed call's: of the inputs, then of the outputs
    written: list[str]  # the inputs that the kernel writes
    lists: list[str]  # the inputs that are `count` tensors each, which a call lays end to end
    backends: list[str]  # those of "cpu", "emulator" and "ascend" that have a kernel

    @property
    def lists_outputs(self) -> bool:
        """Whether an NPU takes all outputs as one list. No plain tensor may follow a list there."""
        return bool(self.lists)

    @property
    def cann_outputs(self) -> list[str]:
        """As CANN's definition and the Ascend C kernel's entry have them."""
        return ["outputs"] if self.lists_outputs else self.outputs

    @property
    def symbol(self) -> str:
        """The kernel's exported name, which is also its operator type in CANN."""
        return "Mco" + self.name.title().replace("_", "")

    def arguments(self, tensors: int) -> list[str]:
        """The input that each of a call's `tensors` tensors belongs to."""
        if not self.lists:
            return self.inputs
        count = 1 + (tensors - len(self.inputs)) // len(self.lists)
        return [name for name in self.inputs for _ in range(count if name in self.lists else 1)]

    def tensor_count(self, attrs: Attrs) -> int:
        """Of a call with these attributes. An operator with lists has `count` as its first."""
        return len(self.inputs) + (len(self.lists) * (int(attrs[0]) - 1) if self.lists else 0)


class Library:
    """One backend's shared library. Holding it stops MindSpore from unloading it between uses."""

    def __init__(self, path: Path) -> None:
        import mindspore  # noqa: F401  (teaches NumPy the name "bfloat16"; here, so that --help is quick)

        try:
            self.dll = ctypes.CDLL(str(path))
        except OSError as error:
            raise RuntimeError(
                f"cannot load {path.name}: {error}. It is compiled at install time: "
                "run `pip install .`, or `make build` in a checkout."
            ) from error
        self.path = path
        self.dll.mco_last_error.restype = self.dll.mco_schemas.restype = ctypes.c_char_p
        self.schemas = {entry["name"]: Schema(**entry) for entry in json.loads(self.dll.mco_schemas())}

    def check(
        self, name: str, shapes: Sequence[Shape], dtypes: Sequence[str], attrs: Attrs
    ) -> tuple[list[list[int]], list[str]]:
        """The outputs' shapes and dtypes, or the ValueError or TypeError of the operator's rule."""
        outputs = ctypes.c_char_p()
        self.raise_for(self.dll.mco_check(*self.encode(name, shapes, dtypes, attrs), ctypes.byref(outputs)))
        output_shapes, output_dtypes = json.loads(outputs.value or b"")
        return output_shapes, output_dtypes

    def run(self, name: str, inputs: Sequence[np.ndarray], attrs: Attrs = ()) -> list[np.ndarray]:
        """Launch a kernel on NumPy arrays, without MindSpore."""
        launch, outputs = self.prepare(name, [np.asarray(x, order="C") for x in inputs], attrs)
        launch()
        return outputs

    def prepare(
        self, name: str, inputs: Sequence[np.ndarray], attrs: Attrs
    ) -> tuple[Callable[[], None], list[np.ndarray]]:
        """`bind`, with new arrays for the outputs."""
        shapes, dtypes = self.check(name, [x.shape for x in inputs], [x.dtype.name for x in inputs], attrs)
        outputs = [np.empty(shape, dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]
        return self.bind(name, inputs, attrs, outputs), outputs

    def bind(
        self, name: str, inputs: Sequence[np.ndarray], attrs: Attrs, outputs: Sequence[np.ndarray]
    ) -> Callable[[], None]:
        """A launch on fixed contiguous buffers. The outputs must be as `check` describes them."""
        arrays = [*inputs, *outputs]
        call = self.encode(name, [x.shape for x in inputs], [x.dtype.name for x in inputs], attrs)
        data = (ctypes.c_void_p * len(arrays))(*[x.ctypes.data for x in arrays])
        bound = ctypes.c_void_p()
        self.raise_for(self.dll.mco_bind(*call, data, ctypes.byref(bound)))

        def launch(_keep_alive: object = (arrays, data)) -> None:
            self.raise_for(self.dll.mco_run_bound(bound))

        weakref.finalize(launch, self.dll.mco_release, bound).atexit = False
        return launch

    def encode(self, name: str, shapes: Sequence[Shape], dtypes: Sequence[str], attrs: Attrs) -> list[Any]:
        """The leading arguments of mco_check, mco_run and mco_bind."""
        schema = self.schemas[name]
        if len(attrs) != len(schema.attrs) or not len(shapes) == len(dtypes) == schema.tensor_count(attrs):
            raise TypeError(f"{name} takes inputs {schema.inputs} and attributes {schema.attrs}")
        lengths: list[Any] = [(ctypes.c_int64 * len(shape))(*shape) for shape in shapes]
        return [
            name.encode(),
            (ctypes.c_int * len(shapes))(*map(len, shapes)),
            (ctypes.POINTER(ctypes.c_int64) * len(shapes))(*lengths),
            (ctypes.c_char_p * len(dtypes))(*[dtype.encode() for dtype in dtypes]),
            (ctypes.c_double * len(attrs))(*attrs),
        ]

    def raise_for(self, status: int) -> None:
        if status:
            raise _ERRORS[status](self.dll.mco_last_error().decode(errors="replace"))


@functools.cache
def load(backend: str) -> Library:
    """The library of "cpu" or "emulator"."""
    native = Library(NATIVE_DIR / f"libmco_{backend}.so")
    if (
        backend == "cpu"
    ):  # it has every operator's schema; the emulator adds studies, which never reach an NPU
        for schema in native.schemas.values():
            cann_rules.require(schema)
    return native
