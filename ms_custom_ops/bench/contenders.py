"""The ways to compute one case."""

import ctypes
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops
from mindspore.ops.primitive import _pynative_executor

from ..backends import library
from ..ops.swiglu import swiglu
from ..verify import calls
from .cases import Case
from .timing import Turn, turn_of
from .torch_process import TorchProcess

Run = Callable[[], object]

CACHE_LINE = 64


def contenders(case: Case, backend: str, torch: TorchProcess | None) -> dict[str, Turn]:
    call = case.call()
    runs = {
        "ours": in_graph(case, call, calls.Forward(call, backend)),
        "unfused": in_graph(case, call, unfused(call, backend)),
    }
    if backend == "ascend" and call.name in BUILT_IN and not (call.name == "rope_qk" and case.form):
        runs["built-in"] = in_graph(case, call, BUILT_IN[call.name]())
    if backend == "cpu" and case.operator != "linear_swiglu":
        launches = kernel_launches(case, call)
        runs["kernel"] = in_sequence([library.load("cpu").bind(*launch) for launch in launches])
        if case.operator != "swiglu_quant":
            runs["stream"] = in_sequence([stream(inputs, outputs) for _, inputs, _, outputs in launches])
    if backend == "cpu" and case.operator == "linear_swiglu" and not case.backward:
        runs["blas"] = blas_products(*call.kernel_inputs[:3])
    turns = {name: turn_of(run) for name, run in runs.items()}

    if torch and not case.form:
        torch.forget()
        shapes = [x.shape for x in call.inputs if x is not None]
        trained = case.trained_inputs(call) if case.backward else ()
        turns["torch"] = torch.prepare(case.operator, False, shapes, case.dtype, trained)
        if case.operator != "linear_swiglu":  # the compiler would call the same matmuls
            turns["compile"] = torch.prepare(case.operator, True, shapes, case.dtype, trained)
        if case.operator == "rope":
            turns["compile*"] = torch.prepare("rope_by_halves", True, shapes, case.dtype, trained)
    return turns


def unfused(call: calls.Call, backend: str) -> nn.Cell:
    return TwoDense(backend) if call.name == "linear_swiglu" else calls.Forward(call, "reference")


class TwoDense(nn.Cell):
    """What linear_swiglu competes with: two Dense layers and our swiglu."""

    def __init__(self, backend: str) -> None:
        super().__init__()
        self.backend = backend

    def construct(self, x: Tensor, w_gate: Tensor, w_up: Tensor, _b_gate: None, _b_up: None) -> Tensor:
        return swiglu(ops.dense(x, w_gate), ops.dense(x, w_up), backend=self.backend)


def blas_products(x: np.ndarray, *weights: np.ndarray) -> Run:
    """The least that linear_swiglu would take on NumPy's BLAS: two products, and no epilogue."""
    rows = x.reshape(-1, x.shape[-1])
    product = np.empty((len(rows), len(weights[0])), x.dtype)
    return lambda: [np.matmul(rows, weight.T, out=product) for weight in weights]


class BuiltInSwiglu(nn.Cell):
    def construct(self, x: Tensor) -> Tensor:
        return ops.swiglu(x)


class BuiltInRope(nn.Cell):
    def construct(self, q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, _positions: None) -> Any:
        cos, sin = cos[None, :, None], sin[None, :, None]
        return ops.rotary_position_embedding(q, cos, sin), ops.rotary_position_embedding(k, cos, sin)


class BuiltInRmsNorm(nn.Cell):
    def construct(self, x: Tensor, weight: Tensor) -> Tensor:
        return ops.rms_norm(x, weight)[0]


# MindSpore's own fused operators, which exist on Ascend only. Its SwiGLU takes only packed halves.
BUILT_IN = {"swiglu_packed": BuiltInSwiglu, "rope_qk": BuiltInRope, "rms_norm": BuiltInRmsNorm}


def outputs_of(name: str, inputs: list[np.ndarray], attrs: tuple[Any, ...]) -> list[np.ndarray]:
    """Arrays like a kernel's outputs, with their pages already mapped."""
    shapes, dtypes = library.load("cpu").check(
        name, [x.shape for x in inputs], [x.dtype.name for x in inputs], attrs
    )
    return [np.ones(shape, dtype) for shape, dtype in zip(shapes, dtypes, strict=True)]


def graph_and_arguments(case: Case, call: calls.Call, forward: nn.Cell) -> tuple[nn.Cell, list[Any]]:
    if not case.backward:
        return forward, call.tensors()
    dout = calls.as_dout(outputs_of(call.name, call.kernel_inputs, call.attrs))
    return calls.Backward(forward, case.trained_inputs(call)), [ms.mutable(dout), *call.tensors()]


def in_graph(case: Case, call: calls.Call, forward: nn.Cell) -> Run:
    net, arguments = graph_and_arguments(case, call, forward)
    return finished(net, *arguments)


def finished(run: Callable[..., object], *arguments: Any) -> Run:
    """MindSpore may return before the device is done."""
    return lambda: (run(*arguments), _pynative_executor.sync())


def in_sequence(runs: list[Any]) -> Run:
    return lambda: [run() for run in runs]


def kernel_launches(
    case: Case, call: calls.Call
) -> list[tuple[str, list[np.ndarray], Any, list[np.ndarray]]]:
    launches = [(call.name, call.kernel_inputs, call.attrs)]
    if case.backward:
        launches.append(call.gradient_launch(outputs_of(*launches[0])))
    return [(*launch, outputs_of(*launch)) for launch in launches]


def stream(inputs: list[np.ndarray], outputs: list[np.ndarray]) -> Run:
    """A pass over a launch's own activations: one for each size of them, since q and k may differ."""
    native, passes = library.load("cpu"), []
    activations = [[x for x in arrays if x.ndim == outputs[0].ndim] for arrays in (inputs, outputs)]
    if len(activations[0]) == len(activations[1]) and activations[0][0].shape == activations[1][0].shape:
        groups = [([x], [y]) for x, y in zip(*activations, strict=True)]
    else:
        unit = min(x.size for x in activations[0] + activations[1])  # a packed tensor counts as two
        reads, writes = ([part for x in arrays for part in x.reshape(-1, unit)] for arrays in activations)
        groups = [(reads, writes)]
    for reads, writes in groups:
        starts = [x.ctypes.data + -x.ctypes.data % CACHE_LINE for x in reads + writes]
        floats = (reads[0].nbytes // CACHE_LINE - 1) * CACHE_LINE // 4
        passes.append(
            (len(reads), len(writes), (ctypes.c_void_p * len(starts))(*starts), ctypes.c_int64(floats))
        )

    def run(_keep_alive: object = groups) -> None:
        for arguments in passes:
            native.raise_for(native.dll.mco_cpu_stream(*arguments))

    return run
