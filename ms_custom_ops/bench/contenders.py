"""The ways to compute one row."""

import ctypes
import mmap
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn

from .._mindspore import synchronize
from ..backends import library
from ..layers.swiglu import SwiGLU
from ..specs import Call, Launch, Row
from ..verify import calls
from . import pytorch
from .peak import peak_of
from .process import Process
from .timing import Run, Turn, turn_of

CACHE_LINE = 64


def contenders(row: Row, backend: str, torch: pytorch.PyTorch | None) -> dict[str, Turn]:
    call = row.call()
    runs = {name: in_graph(row, call, cell) for name, cell in cells(row, call, backend).items()}
    if backend == "cpu":
        launches = _launches(row, call)
        if launches:
            runs["kernel"] = _in_sequence([library.load("cpu").bind(*x, outputs) for x, outputs in launches])
        if "stream" in row.peers:
            runs["stream"] = _in_sequence([_stream(list(x.inputs), outputs) for x, outputs in launches])
        if "blas" in row.peers:
            runs["blas"] = call.in_blas()
    turns = {name: turn_of(run) for name, run in runs.items()}
    if torch:
        turns |= {
            name: torch.turn(pytorch.row_run, row, name) for name in pytorch.COLUMNS if name in row.peers
        }
    return turns


def ours(row: Row, backend: str) -> Turn:
    call = row.call()
    return turn_of(in_graph(row, call, calls.Forward(call, backend)))


def cells(row: Row, call: Call, backend: str) -> dict[str, nn.Cell]:
    """The contenders that MindSpore runs."""
    peers = {name: _Function(function) for name, function in call.in_mindspore(backend).items()}
    peers = {"unfused": calls.Forward(call, "reference"), **peers}
    return {
        "ours": calls.Forward(call, backend),
        **{name: peers[name] for name in row.peers if name in peers},
    }


class _Function(nn.Cell):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def construct(self, *inputs: Any) -> Any:
        return self.function(*inputs)


def in_graph(row: Row, call: Call, forward: nn.Cell) -> Run:
    net, arguments = forward, call.tensors()
    if row.backward and call.result_shapes() == [()]:  # a loss, differentiated as in a training step
        net = _Function(ms.value_and_grad(forward, call.trained_inputs))
    elif row.backward:
        net = calls.Backward(forward, call.trained_inputs)
        arguments.insert(0, ms.mutable(calls.as_dout(_douts(call))))
    net.compile(*arguments)
    return finished(net, *arguments)


def finished(run: Callable[..., object], *arguments: Any) -> Run:
    """MindSpore may return before the device is done."""

    def call() -> object:
        result = run(*arguments)
        synchronize()
        return result

    return call


def peak_megabytes(row: Row, backend: str, column: str = "ours") -> float:
    """What a graph call needs beyond its inputs, in a fresh process so that no pool holds pages already."""
    with Process(f"the process that measured the memory of {row}") as process:
        return process.call(_peak_megabytes, row, backend, column)


def _peak_megabytes(row: Row, backend: str, column: str) -> float:
    ms.set_context(mode=ms.GRAPH_MODE)
    # Something tiny starts MindSpore's runtime. The row at one token would leave a weight's gradient in the pool.
    tiny = ms.Tensor([1.0])
    ms.grad(SwiGLU(backend))(tiny, tiny).asnumpy()
    call = row.call()
    peak = peak_of(in_graph(row, call, cells(row, call, backend)[column]))
    if backend == "ascend":
        return (ms.runtime.max_memory_allocated() - ms.runtime.memory_allocated()) / 1e6
    return peak.added


def _in_sequence(runs: list[Any]) -> Run:
    return lambda: [run() for run in runs]


def _douts(call: Call) -> list[np.ndarray]:
    return [np.ones(*result) for result in zip(call.result_shapes(), call.result_dtypes, strict=True)]


def _launches(row: Row, call: Call) -> list[tuple[Launch, list[np.ndarray]]]:
    """With arrays for their outputs, whose pages are already mapped. Empty if a pass is not one kernel."""

    def with_outputs(launch: Launch) -> tuple[Launch, list[np.ndarray]]:
        launch = launch._replace(inputs=list(map(_on_own_pages, launch.inputs)))
        return launch, [_on_own_pages(np.ones(*output)) for output in launch.outputs()]

    forward = with_outputs(call.launch())
    if not row.backward:
        return [forward]
    backward = call.gradient_launch(_douts(call), forward[1])
    return [forward, with_outputs(backward)] if backward else []


def _on_own_pages(array: np.ndarray) -> np.ndarray:
    """NumPy may start a result 16 bytes further into a page than its input, so that each load waits for the
    last store. MindSpore's tensors lie multiples of 512 bytes apart, where that does not happen.
    """
    room = np.empty(array.nbytes + mmap.PAGESIZE, np.uint8)
    copy: np.ndarray = np.ndarray(array.shape, array.dtype, room.data, -room.ctypes.data % mmap.PAGESIZE)
    copy[...] = array
    return copy


def _stream(inputs: list[np.ndarray], outputs: list[np.ndarray]) -> Run:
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
