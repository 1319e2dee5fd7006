"""Training steps of the whole model. Each contender has a process of its own, and the machine to itself."""

import time
from collections.abc import Callable
from typing import Any

from ..peak import megabytes
from ..process import Process
from ..timing import Run
from . import Setup, _smollm2


def ours(setup: Setup, length: int, steps: int) -> tuple[float, float]:
    """The fastest step's seconds, and the most MB that the process ever held."""
    with Process("the process that trained the model") as process:
        return process.call(_measure, steps, _our_step, length, setup.backend)


def theirs(setup: Setup, length: int, steps: int, *, compiled: bool, fastest: bool) -> tuple[float, float]:
    assert setup.torch
    with setup.torch.start(fastest=fastest) as process:
        return process.call(_measure, steps, _smollm2.their_step, length, compiled)


def _measure(steps: int, make: Callable[..., Run], *arguments: Any) -> tuple[float, float]:
    step, seconds = make(*arguments), []
    for _ in range(steps):
        start = time.perf_counter()
        step()
        seconds.append(time.perf_counter() - start)
    return min(seconds), megabytes("VmHWM")


def _our_step(length: int, backend: str) -> Run:
    import mindspore as ms

    from ...llama import LlamaConfig, LlamaForCausalLM
    from ..contenders import finished

    ms.set_context(mode=ms.GRAPH_MODE)
    model = LlamaForCausalLM(LlamaConfig(**_smollm2.CONFIG), backend=backend)
    optimizer = ms.nn.AdamWeightDecay(model.trainable_params(), 1e-5, weight_decay=0.01)
    ids = ms.Tensor(_smollm2.token_ids(length))
    return finished(ms.nn.TrainOneStepCell(model, optimizer).set_train(), ids, ids)
