"""The process that plays the chip. link.cpp starts it, and sends one request a line."""

import contextlib
import json
import mmap
import os
import socket
import sys
from pathlib import Path

import ml_dtypes
import numpy as np

from . import aclnn, aclop, built_in, collectives, kernels  # noqa: F401  (built_in fills aclnn and aclop)

DTYPES = {
    0: np.float32, 1: np.float16, 2: np.int8, 3: np.int32, 4: np.uint8, 6: np.int16, 9: np.int64,
    10: np.uint64, 11: np.float64, 12: np.bool_, 27: ml_dtypes.bfloat16,
}  # fmt: skip
PLAIN_FORMATS = {0: "NCHW", 2: "ND", 30: "NCDHW", 47: "NCL"}


def decode(value, memory):
    """A tensor becomes a view of `memory`. Without memory, only its shape and dtype mean anything."""
    if isinstance(value, list):
        return [decode(item, memory) for item in value]
    if not isinstance(value, dict):
        return value
    dtype, shape = np.dtype(DTYPES[value["dtype"]]), value["shape"]
    if "bytes" in value:
        array = np.frombuffer(bytes(value["bytes"]), dtype, np.prod(shape, dtype=int)).reshape(shape)
        return array if shape else array.item()
    if value["format"] not in PLAIN_FORMATS:
        raise ValueError(f"the stand-in lacks format {value['format']}")
    if 0 in shape:
        return np.empty(shape, dtype)
    if memory is None:
        return np.broadcast_to(np.zeros((), dtype), shape)
    strides = [stride * dtype.itemsize for stride in value["strides"]] or None
    return np.ndarray(shape, dtype, memory, value["address"] + value["offset"] * dtype.itemsize, strides)


@contextlib.contextmanager
def recording():
    """For MindSpore's process: yields a function that lists the launches so far, with their arguments."""
    file = log_file(os.getpid())
    file.write_text("")
    try:
        yield lambda: [json.loads(line) for line in file.read_text().splitlines()]
    finally:
        file.unlink()


def log_file(host_process):
    return Path(os.environ["ASCEND_HOME_PATH"], f"launches-{host_process}")


def log(name, arguments):
    if (path := log_file(os.getppid())).exists():
        described = [[x.dtype.name, *x.shape] if isinstance(x, np.ndarray) else x for x in arguments]
        with open(path, "a") as file:
            print(json.dumps([name, described], default=np.shape), file=file)


def serve(request, memory, operators):
    """Returns the size of the workspace that a launch needs."""
    stage, name = request["stage"], request["name"]
    if stage == "refuse":
        raise NotImplementedError("the stand-in cannot run this")
    if stage == "collective":
        log("Hccl" + name, collectives.run(name, memory, request["folder"], request["numbers"]))
        return 0
    if stage == "aclop":
        inputs, outputs, attributes = (
            decode(request[key], memory) for key in ("inputs", "outputs", "attributes")
        )
        log(name, inputs + outputs)
        aclop.run(name, inputs, dict(attributes), outputs)
        return 0
    arguments = decode(request["arguments"], memory if stage == "launch" else None)
    needed = operators[name].prepare(arguments)
    if stage == "launch":
        if request["workspace"] < needed:
            raise ValueError(f"got a workspace of {request['workspace']} bytes, but asked for {needed}")
        log(name, arguments)
        operators[name].launch(arguments)
    return needed


def main():
    memory = mmap.mmap(sys.stdout.fileno(), 0)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    operators = aclnn.OPERATORS | kernels.load(os.environ["ASCEND_HOME_PATH"])
    np.seterr(all="ignore")
    with socket.socket(fileno=sys.stdin.fileno()).makefile("rw") as host:
        for request in map(json.loads, host):
            try:
                answer = serve(request, memory, operators)
            except Exception as error:
                answer = f"!{request['name']}: {type(error).__name__}: {error}".replace("\n", " ")[:1000]
            print(answer, file=host, flush=True)


if __name__ == "__main__":
    main()
