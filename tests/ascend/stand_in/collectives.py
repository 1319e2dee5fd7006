"""HCCL's collectives: each worker's device leaves its part in the group's folder, and reads the others'."""

import collections
import time
from pathlib import Path

import numpy as np

from .values import read, write

DTYPES = {0: "int8", 2: "int32", 3: "float16", 4: "float32", 5: "int64", 7: "uint8", 11: "bfloat16"}
REDUCTIONS = (np.sum, np.prod, np.max, np.min)
PATIENCE = 300  # seconds

rounds = collections.Counter()


def exchange(folder, size, rank, part):
    rounds[folder] += 1
    files = [Path(folder, f"{rounds[folder]}-{each}") for each in range(size)]
    leave(files[rank], part)
    return collect(files, part.dtype)


def pass_on(name, folder, rank, other, data):
    """Send or Recv, between pipeline stages."""
    route = Path(folder, f"{rank}-to-{other}" if name == "Send" else f"{other}-to-{rank}")
    rounds[route] += 1
    file = Path(f"{route}-{rounds[route]}")
    if name == "Send":
        leave(file, data)
    else:
        write([data], collect([file], data.dtype))
    return [data, data]


def leave(file, part):
    part.tofile(file.with_suffix(".new"))
    file.with_suffix(".new").rename(file)


def collect(files, dtype):
    deadline = time.monotonic() + PATIENCE
    while not all(file.exists() for file in files):
        if time.monotonic() > deadline:
            raise TimeoutError("another worker never came to this collective")
        time.sleep(0.005)
    return read(np.stack([np.fromfile(file, dtype) for file in files]))


def run(name, memory, folder, numbers):
    """Returns what this worker sent and received. `option` is the reduction, a broadcast's root, or the peer."""
    size, rank, source, target, count, dtype, option = numbers
    scatters = name in ("ReduceScatter", "AlltoAll")
    sent = np.ndarray(count * (size if scatters else 1), DTYPES[dtype], memory, source)
    if name in ("Send", "Recv"):
        return pass_on(name, folder, rank, option, sent)
    parts = exchange(folder, size, rank, sent)
    if scatters:
        parts = parts.reshape(size, size, count)[:, rank]
    if name == "Broadcast":
        result = parts[option]
    else:
        result = REDUCTIONS[option](parts, 0) if "Reduce" in name else parts.ravel()
    received = np.ndarray(result.size, sent.dtype, memory, target)
    write([received], result)
    return [sent, received]
