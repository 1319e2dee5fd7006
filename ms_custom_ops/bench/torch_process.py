"""Starts PyTorch in the setting that suits it best, and asks it for turns."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .timing import Turn

# Pinned threads, and an allocator that keeps its pages. Without the latter, large tensors cost
# PyTorch several times as much in page faults.
SETTINGS = {
    "OMP_PROC_BIND": "close",
    "OMP_PLACES": "cores",
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(2**40),
}


class TorchProcess:
    """It ends when this process does, and its input closes."""

    def __init__(self, threads: int) -> None:
        worker = str(Path(__file__).with_name("torch_worker.py"))
        self.process = subprocess.Popen(
            [
                sys.executable,
                "-c",
                "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')",
                worker,
            ],
            env={**os.environ, **SETTINGS, "OMP_NUM_THREADS": str(threads)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def forget(self) -> None:
        """Drop what was prepared."""
        self._ask("forget", None)

    def prepare(
        self, name: str, compiled: bool, shapes: Sequence[Sequence[int]], dtype: str, trained: Sequence[int]
    ) -> Turn:
        """A turn of the function of that name in torch_worker.py, with the gradients of `trained` inputs."""
        request = {"name": name, "compiled": compiled, "shapes": shapes, "dtype": dtype, "trained": trained}
        index = self._ask("prepare", request)
        return lambda: self._ask("turn", index)

    def _ask(self, verb: str, argument: Any) -> Any:
        assert self.process.stdin and self.process.stdout
        print(json.dumps([verb, argument]), file=self.process.stdin, flush=True)
        if reply := self.process.stdout.readline():
            return json.loads(reply)
        raise RuntimeError("the PyTorch process failed, as printed above; --no-torch leaves it out")
