"""HCCL's collectives: each worker's device leaves its part in the group's folder, and reads the others'."""

import collections
import time
from pathlib import Path

import numpy as np

from .values import read, write

DTYPES = {2: "int32", 3: "float16", 4: "float32", 5: "int64", 11: "bfloat16"}
REDUCTIONS = (np.sum, np.prod, np.max, np.min)
PATIENCE = 300  # seconds

rounds = collections.Counter()


def exchange(folder, size, rank, part):
    rounds[folder] += 1
    files = [Path(folder, f"{rounds[folder]}-{each}") for each in range(size)]
    part.tofile(files[rank].with_suffix(".new"))
    files[rank].with_suffix(".new").rename(files[rank])
    deadline = time.monotonic() + PATIENCE
    while not all(file.exists() for file in files):
        if time.monotonic() > deadline:
            raise TimeoutError("another worker never came to this collective")
        time.sleep(0.005)
    return read(np.stack([np.fromfile(file, part.dtype) for file in files]))


def run(name, memory, folder, numbers):
    size, rank, source, target, count, dtype, reduction = numbers
    sent = np.ndarray(count * (size if name == "ReduceScatter" else 1), DTYPES[dtype], memory, source)
    parts = exchange(folder, size, rank, sent)
    result = parts.ravel() if name == "AllGather" else REDUCTIONS[reduction](parts, 0)
    if name == "ReduceScatter":
        result = result.reshape(size, count)[rank]
    write([np.ndarray(result.size, sent.dtype, memory, target)], result)
