"""Peak memory of one graph call, measured in a fresh process so that no pool holds pages already."""

import dataclasses
import json
import re
import subprocess
import sys
from pathlib import Path

import mindspore as ms

from ..verify import calls
from . import contenders
from .cases import Case


def peak_megabytes(case: Case, backend: str, fused: bool) -> float:
    """What a call needs beyond its inputs."""
    request = json.dumps([dataclasses.asdict(case), backend, fused])
    done = subprocess.run(
        [sys.executable, "-m", __name__, request], capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise RuntimeError(f"measuring the memory of {case} failed:\n{done.stderr}")
    return float(done.stdout.split()[-1])


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _measure(case: Case, backend: str, fused: bool) -> float:
    ms.set_context(mode=ms.GRAPH_MODE)
    for sized in (dataclasses.replace(case, tokens=1), case):  # the first starts MindSpore's runtime
        call = sized.call()
        forward = calls.Forward(call, backend) if fused else contenders.unfused(call, backend)
        net, arguments = contenders.graph_and_arguments(sized, call, forward)
        net.compile(*arguments)
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
        before = _status_bytes("VmRSS")
        contenders.finished(net, *arguments)()
    if backend == "ascend":
        return (ms.runtime.max_memory_allocated() - ms.runtime.memory_allocated()) / 1e6
    return (_status_bytes("VmHWM") - before) / 1e6


if __name__ == "__main__":
    fields, *rest = json.loads(sys.argv[1])
    print(_measure(Case(**fields), *rest))
