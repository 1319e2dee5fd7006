"""A call of a public function on seeded data: the kernels that it launches, and what it must give."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..verify.float64 import FORMATS, RELATIVE, Array, Expected, widened
from ._discovery import kernels_by_name

DTYPES = ("float32", "float16", "bfloat16")


def normal(shape: Sequence[int], dtype: str, seed: int, scale: float = 1.0) -> Array:
    values = np.random.default_rng(seed).standard_normal(tuple(shape), np.float32)
    return np.asarray(values * np.float32(scale)).astype(dtype)


def expected(kernel: str, inputs: Sequence[Array], attrs: Sequence[Any] = ()) -> list[Expected]:
    """A kernel's formula, in float64."""
    with np.errstate(all="ignore"):
        return kernels_by_name()[kernel].formula(*widened(inputs), *attrs)


class Launch(NamedTuple):
    kernel: str
    inputs: Sequence[Any]  # arrays; for `profile`, Tensors
    attrs: Sequence[Any] = ()

    def outputs(self) -> list[tuple[Sequence[int], str]]:
        """Their shapes and dtypes, by the schema's rules."""
        from ..backends import library

        shapes, dtypes = [x.shape for x in self.inputs], [x.dtype.name for x in self.inputs]
        return list(zip(*library.load("cpu").check(self.kernel, shapes, dtypes, self.attrs), strict=True))


@dataclass(frozen=True)
class Call:
    """A family subclasses this for each public function.

    The defaults suit a function that hands its inputs and options to the kernel of its own name, and whose bprop
    hands the outputs' gradients and the same arguments to `<kernel>_grad`.
    """

    inputs: list[Array | None]  # the function's positional arguments
    options: dict[str, Any] = field(default_factory=dict)  # its keyword arguments, but for `backend`

    name: ClassVar[str]  # of the function
    returns: ClassVar[tuple[str | None, ...]] = (None,)  # each result's dtype; None is the first input's
    differentiable: ClassVar[bool] = True
    # On an NPU, MindSpore's matmuls do a part of it, in the inputs' dtype.
    rounds_products: ClassVar[bool] = False

    @property
    def function(self) -> Callable[..., Any]:
        """Takes the inputs, the options and `backend`. Wrap one that takes a tensor by keyword."""
        return getattr(importlib.import_module("ms_custom_ops"), self.name)

    def launch(self) -> Launch:
        return Launch(self.name, self.inputs, tuple(self.options.values()))

    def gradient_launch(self, douts: list[Array], outputs: list[Array]) -> Launch | None:
        """Given the gradients of the function's results, and all outputs of `launch`. None if there is no kernel."""
        kernel, inputs, attrs = self.launch()
        return Launch(f"{kernel}_grad", [*douts, *inputs], attrs) if self.differentiable else None

    def result_shapes(self) -> list[Sequence[int]]:
        return [shape for shape, _ in self.launch().outputs()[: len(self.returns)]]

    def expected(self) -> list[Expected]:
        """The function's results."""
        return expected(*self.launch())[: len(self.returns)]

    def expected_grads(self, douts: list[Array]) -> list[Expected]:
        """One for each of `float_inputs`."""
        launch = self.gradient_launch(widened(douts), [y.value for y in expected(*self.launch())])
        if launch is None:
            raise NotImplementedError(f"{self.name} has no gradient kernel, so its spec needs expected_grads")
        return expected(*launch)

    def in_torch(self, *inputs: Any) -> Any:
        """The function as a PyTorch user writes it. `bench` times it, and in float64 it checks the formulas."""
        raise NotImplementedError(f"the spec of {self.name} has no PyTorch form")

    def in_torch_rewritten(self, *inputs: Any) -> Any:
        """A form that suits torch.compile better, for rows with the peer `compile*`."""
        raise NotImplementedError(f"the spec of {self.name} has no rewritten PyTorch form")

    def in_mindspore(self, backend: str) -> dict[str, Callable[..., Any]]:
        """Functions of the inputs for `bench`: `built-in`, or an `unfused` to replace backend="reference"."""
        return {}

    def in_blas(self) -> Callable[[], object]:
        """The matrix products alone, in NumPy, for rows with the peer `blas`."""
        raise NotImplementedError(f"the spec of {self.name} names no matrix products")

    @property
    def float_inputs(self) -> tuple[int, ...]:
        return tuple(i for i, x in enumerate(self.inputs) if x is not None and x.dtype.kind != "i")

    @property
    def trained_inputs(self) -> tuple[int, ...]:
        """Those whose gradients a model asks for."""
        return self.float_inputs

    @property
    def dtype(self) -> str:
        return np.asarray(self.inputs[0]).dtype.name

    @property
    def result_dtypes(self) -> list[str]:
        return [dtype or self.dtype for dtype in self.returns]

    def widening(self, backend: str | None) -> float:
        """The factor on the error bound where products are rounded to 16 bits: their rounding over float32's."""
        rounding = FORMATS[self.dtype][0] / 2 if self.rounds_products and backend == "ascend" else 0
        return max(rounding / RELATIVE, 1)

    def filled(self, dtype: str) -> list[Array]:
        """The inputs, with a placeholder of that dtype for each absent one; see tiling/schema.h."""
        return [np.zeros(1, dtype) if x is None else x for x in self.inputs]

    def tensors(self) -> list[Any]:
        from mindspore import Tensor

        return [None if x is None else Tensor(x) for x in self.inputs]

    def douts(self) -> list[Array]:
        results = zip(self.result_shapes(), self.result_dtypes, strict=True)
        return [normal(shape, dtype, seed=90 + i) for i, (shape, dtype) in enumerate(results)]
