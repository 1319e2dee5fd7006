"""Measurements that are not a row of the main table. Each returns its figures by name."""

import contextlib
import dataclasses
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from unittest import mock

import mindspore as ms
from mindspore import Tensor

from ..backends import cpu
from ..llama import LlamaBlock, LlamaConfig
from ..ops import dispatch
from ..verify import calls
from . import contenders
from .cases import Case
from .memory import peak_megabytes
from .timing import Turn, compare, turn_of
from .torch_process import TorchProcess

Figures = dict[str, float]


@dataclass(frozen=True)
class Setup:
    backend: str
    rounds: int
    torch: TorchProcess | None

    def milliseconds(self, turns: dict[str, Turn]) -> Figures:
        return {name: timing.ms for name, timing in compare(turns, self.rounds).items()}

    def ours(self, case: Case) -> Turn:
        call = case.call()
        return turn_of(contenders.in_graph(case, call, calls.Forward(call, self.backend)))


def memory(setup: Setup) -> Figures:
    """MB beyond the inputs, at 2048 tokens in float32."""
    cases = [Case("swiglu", backward=True), Case("rope", backward=True), Case("linear_swiglu")]
    return {
        f"{case.operator} {'ours' if fused else 'unfused'}": peak_megabytes(case, setup.backend, fused)
        for case in cases
        for fused in (True, False)
    }


def scaling(setup: Setup) -> Figures:
    """Forward plus backward in float32, ms and MB, at two sizes that are both beyond the cache."""
    figures: Figures = {}
    for operator in ("swiglu", "rope"):
        small = Case(operator, tokens=1024, backward=True)
        cases = {f"{operator} x1": small, f"{operator} x10": dataclasses.replace(small, tokens=10240)}
        times = setup.milliseconds({name: setup.ours(case) for name, case in cases.items()})
        for name, case in cases.items():
            figures |= {f"{name} ms": times[name], f"{name} MB": peak_megabytes(case, setup.backend, True)}
    return figures


def block(setup: Setup) -> Figures:
    """ms for each block's forward and backward pass: hidden 576, MLP 1536, 9 and 3 heads, 4 x 256 tokens."""
    config = LlamaConfig(
        hidden_size=576, intermediate_size=1536, num_attention_heads=9, num_key_value_heads=3
    )
    attention = [[576], [576, 576], [192, 576], [192, 576], [576, 576]]
    weights = [*attention, [576], [1536, 576], [1536, 576], [576, 1536]]
    hidden = Tensor(calls.normal([4, 256, 576], "float32", 0))
    figures: Figures = {}
    # MindSpore runs a graph as small as one fused block in another way than a model's.
    for label, count in (("alone", 1), ("in a stack of two", 2)):
        turns = {}
        for name, backend in (("ours", setup.backend), ("reference", "reference")):
            net = ms.nn.SequentialCell([LlamaBlock(config, backend=backend) for _ in range(count)])
            turns[name] = turn_of(contenders.finished(_AllGradients(net), hidden))
        if setup.torch:
            shapes = [[4, 256, 576], [256, 64], [256, 64], *weights * count]
            turns["torch"] = setup.torch.prepare(
                "blocks", False, shapes, "float32", [0, *range(3, len(shapes))]
            )
        times = dataclasses.replace(setup, rounds=3 * setup.rounds).milliseconds(turns)
        figures |= {f"{label}, {name}": time / count for name, time in times.items()}
    return figures


class _AllGradients(ms.nn.Cell):
    def __init__(self, net: ms.nn.Cell) -> None:
        super().__init__()
        self.net, self.weights = net, ms.ParameterTuple(net.trainable_params())

    def construct(self, x: Tensor) -> Any:
        return ms.value_and_grad(self.net, 0, self.weights)(x)


def busy_core(setup: Setup) -> Figures:
    """ms while another process spins: with our default threads, and with one."""
    if setup.backend != "cpu":
        return {}

    def with_one_thread(turn: Turn) -> Turn:
        def limited() -> list[float]:
            with mock.patch.dict(os.environ, MS_CUSTOM_OPS_THREADS="1"):
                cpu.configure()
                times = turn()
            cpu.configure()
            return times

        return limited

    def beside_a_spinner(turn: Turn) -> Turn:
        def crowded() -> list[float]:
            with _spinner():
                return turn()

        return crowded

    turns = {}
    for case in (Case(operator, tokens=tokens) for operator in ("swiglu", "rope") for tokens in (128, 2048)):
        turn = setup.ours(case)
        turns[f"{case.operator} {case.tokens} busy"] = beside_a_spinner(turn)
        turns[f"{case.operator} {case.tokens} one thread"] = with_one_thread(turn)
    return setup.milliseconds(turns)


@contextlib.contextmanager
def _spinner() -> Iterator[None]:
    program = "import time; print(flush=True); end = time.time() + 60\nwhile time.time() < end: pass"
    with subprocess.Popen([sys.executable, "-S", "-c", program], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout and process.stdout.readline()
            yield
        finally:
            process.kill()


def pynative(setup: Setup) -> Figures:
    """Microseconds a call in PyNative mode, and how much of that is our Python."""
    figures: Figures = {}
    ms.set_context(mode=ms.PYNATIVE_MODE)
    try:
        for case in (Case(operator, tokens=tokens) for operator in ("swiglu", "rope") for tokens in (1, 16)):
            call = case.call()
            turns = {"ours": _twenty(call, setup.backend), "unfused": _twenty(call, "reference")}
            times = setup.milliseconds(turns)
            figures |= {f"{case.operator} {case.tokens} {name}": time * 50 for name, time in times.items()}
            if case.tokens == 1:
                figures[f"{case.operator} python"] = _python_alone(setup, call) * 50
    finally:
        ms.set_context(mode=ms.GRAPH_MODE)
    return figures


def _twenty(call: calls.Call, backend: str) -> Turn:
    tensors = call.tensors()
    return turn_of(contenders.finished(lambda: [call.function(*tensors, backend=backend) for _ in range(20)]))


def _python_alone(setup: Setup, call: calls.Call) -> float:
    """Everything up to the primitive, which is replaced by one that does nothing."""
    dispatch.forget_kernels()
    with mock.patch.object(dispatch, "_primitive", lambda *_: lambda *_: None):
        figures = setup.milliseconds({"python": _twenty(call, setup.backend)})
    dispatch.forget_kernels()
    return figures["python"]


STUDIES: dict[str, Callable[[Setup], Figures]] = {
    study.__name__: study for study in (memory, scaling, block, busy_core, pynative)
}
