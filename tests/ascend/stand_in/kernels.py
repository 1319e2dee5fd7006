"""Our operators as CANN runs them: op_host checks and tiles a call, and the kernel runs with that tiling."""

import ctypes
import functools
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np

from ms_custom_ops.backends.library import NATIVE_DIR

SYSTEM_WORKSPACE = 16 << 20  # the start of a workspace, which CANN keeps for itself


def snake_case(symbol):
    return re.sub(r"(?<!^)[A-Z]", r"_\g<0>", symbol).lower()


def op_build(cann, *words):
    """Asks the program that holds op_host; see op_impl/emulator/cann/op_build.h."""
    done = subprocess.run([Path(cann, "op_build"), *words], capture_output=True, text=True, check=False)
    if done.returncode:
        raise ValueError(f"op_host refused: {done.stderr}")
    return json.loads(done.stdout)


tile = functools.cache(op_build)


@functools.cache
def emulator():
    os.environ["MS_CUSTOM_OPS_SOC"] = "Ascend910B3"  # as op_build's chip
    library = ctypes.CDLL(str(NATIVE_DIR / "libmco_emulator.so"))
    library.mco_last_error.restype = ctypes.c_char_p
    return library


def array_of(kind, items):
    return (kind * len(items))(*items)


def members(argument):
    """The tensors of an argument, which may be a list."""
    return argument if isinstance(argument, list) else [argument]


def flat(arguments):
    return [x for argument in arguments for x in members(argument)]


def word_for(argument):
    texts = [" ".join(map(str, [x.dtype.name, *x.shape])) for x in members(argument)]
    return "".join(text + ";" for text in texts) if isinstance(argument, list) else texts[0]


class Kernel:
    def __init__(self, cann, definition):
        self.cann, self.definition = cann, definition
        self.entry = snake_case(definition["name"])
        source = Path(cann, "project/op_kernel", self.entry + ".cpp").read_text()
        self.cores_per_block = 2 if "KERNEL_TYPE_MIX_AIC_1_2" in source else 1

    def split(self, arguments):
        first, last = len(self.definition["inputs"]), -len(self.definition["outputs"])
        return arguments[:first], arguments[first:last], arguments[last:]

    def plan(self, inputs, attrs, outputs):
        """None if every output is empty: CANN then neither tiles nor launches."""
        params = self.definition["inputs"] + self.definition["outputs"]
        dtypes = tuple(members(x)[0].dtype.name for x in inputs + outputs)
        if dtypes not in zip(*(param["dtypes"] for param in params), strict=True):
            raise TypeError(f"the definition has no kernel for {dtypes}")
        if not any(x.size for x in flat(outputs)):
            return None
        unknown = ["? ?;" * len(y) if isinstance(y, list) else "? ?" for y in outputs]
        words = [*map(word_for, inputs), *(str(float(value)) for value in attrs), *unknown]
        plan = tile(self.cann, self.definition["name"], *words)
        if plan["outputs"] != [[list(x.shape), x.dtype.name] for x in flat(outputs)]:
            raise ValueError(f"the outputs differ from op_host's, {plan['outputs']}")
        return plan

    def prepare(self, arguments):
        plan = self.plan(*self.split(arguments))
        return plan["workspace"] if plan else 0

    def launch(self, arguments):
        inputs, attrs, outputs = self.split(arguments)
        if not (plan := self.plan(inputs, attrs, outputs)):
            return
        params = zip(inputs, self.definition["inputs"], strict=True)
        inputs = [
            np.asarray(x, order="C") if param["contiguous"] else x
            for each, param in params
            for x in members(each)
        ]
        tensors = inputs + flat(outputs)
        if not all(x.flags.c_contiguous for x in tensors):
            raise ValueError("a tensor is strided, and the definition does not make it contiguous")
        tiling, int64 = bytes(plan["tiling"]), ctypes.c_int64
        workspace = max(plan["workspace"] - SYSTEM_WORKSPACE, 0)
        emulator().mco_use_tiling(
            tiling, int64(len(tiling)), plan["blocks"] * self.cores_per_block, int64(workspace)
        )
        shapes = [array_of(int64, x.shape) for x in inputs]
        if emulator().mco_run(
            self.entry.removeprefix("mco_").encode(),
            array_of(ctypes.c_int, [x.ndim for x in inputs]),
            array_of(ctypes.POINTER(int64), shapes),
            array_of(ctypes.c_char_p, [x.dtype.name.encode() for x in inputs]),
            array_of(ctypes.c_double, attrs),
            array_of(ctypes.c_void_p, [x.ctypes.data for x in tensors]),
        ):
            raise RuntimeError(emulator().mco_last_error().decode())


def load(cann):
    return {"aclnn" + definition["name"]: Kernel(cann, definition) for definition in op_build(cann)}
