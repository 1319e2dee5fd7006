"""The fine-tuning guide's command, and the same job in PyTorch. Each is a process, with the machine to itself."""

import importlib.util
import itertools
import json
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..process import Process
from ..pytorch import FASTEST
from . import Setup

COMMAND = [sys.executable, "-m", "ms_custom_ops", "fine-tune"]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONVERSATIONS = 20  # of which the command holds one out
WORDS = ("the", "keeper", "lights", "a", "lamp", "at", "dusk", "and", "ships", "pass", "by", "night")


class Result(NamedTuple):
    wait: float  # seconds from the start to the end of the first step
    step: float  # the median of the others' seconds
    megabytes: float  # the most that the process held, saving included


@dataclass(frozen=True)
class Job:
    """Each conversation fills a row and is nearly all answer, so packing and masked labels save us nothing."""

    setup: Setup
    length: int
    lora: int | None = None

    @property
    def has_peer(self) -> bool:
        return bool(self.setup.torch) and all(map(importlib.util.find_spec, ("transformers", "peft")))

    def ours(self, steps: int) -> Result:
        return self._run([*COMMAND, "--backend", self.setup.backend], steps, {})

    def theirs(self, steps: int, *, fastest: bool) -> Result:
        """PyTorch's fastest setting keeps its pages, so it is not the smallest."""
        assert self.setup.torch
        program = [sys.executable, "-m", f"{__package__}._torch_fine_tuning", *["--fastest"] * fastest]
        return self._run(program, steps, self.setup.torch.variables | (FASTEST if fastest else {}))

    def _run(self, program: list[str], steps: int, variables: Mapping[str, str]) -> Result:
        _download()
        # A child's peak counts its parent's memory at the fork, so a small process starts it.
        with tempfile.TemporaryDirectory() as folder, Process("the fine-tuning run", variables) as starter:
            data = Path(folder, "data.jsonl")
            data.write_text("\n".join(_conversation(seed, self.length) for seed in range(CONVERSATIONS)))
            flags = f"--length {self.length} --steps {steps}" + f" --lora {self.lora}" * bool(self.lora)
            paths = [str(data), "--model", MODEL, "--output", f"{folder}/output"]
            return starter.call(_watch, [*program, *paths, *flags.split()])


def _download() -> None:
    import huggingface_hub

    if not os.path.isdir(MODEL):
        huggingface_hub.snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])


def _conversation(seed: int, words: int) -> str:
    answer = " ".join(random.Random(seed).choices(WORDS, k=words))
    messages = [{"role": "user", "content": "Go on."}, {"role": "assistant", "content": answer}]
    return json.dumps({"messages": messages})


def _watch(command: list[str]) -> Result:
    """Both programs print a line that starts with `step` as each step ends."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout
        ends = [time.perf_counter() for line in child.stdout if line.startswith("step ")]
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    step = statistics.median(end - before for before, end in itertools.pairwise(ends))
    return Result(ends[0] - start, step, 1024e-6 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
