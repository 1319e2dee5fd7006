"""The stand-in holds a caller of our operators to CANN's rules, which opbase's source gives."""

import ctypes
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int64, c_void_p

import numpy as np
import pytest

from ms_custom_ops.backends import ascend_package

from .stand_in import counters

FLOAT32, ND = 0, 2


class Cann:
    """Calls the installed package directly, as MindSpore does."""

    def __init__(self):
        self.library = ctypes.CDLL(str(ascend_package.location() / ascend_package.ACLNN_LIBRARY))
        self.library.aclCreateTensor.restype = self.library.aclCreateTensorList.restype = c_void_p
        self.library.aclGetRecentErrMsg.restype = ctypes.c_char_p
        self.library.aclrtSetDevice(0)

    def __call__(self, name, *arguments):
        if getattr(self.library, name)(*(c_int64(x) if isinstance(x, int) else x for x in arguments)):
            raise RuntimeError(self.library.aclGetRecentErrMsg().decode())

    def memory(self, size):
        address = c_void_p()
        self("aclrtMalloc", byref(address), size)
        return address

    def array(self, *values):
        array = np.ctypeslib.as_array((ctypes.c_float * len(values)).from_address(self.memory(64).value))
        array[:] = values
        return array

    def tensor(self, array, shape, strides=None):
        shape, stored = (c_int64 * len(shape))(*shape), byref(c_int64(array.size))
        view = shape, c_int64(len(shape)), FLOAT32, strides and (c_int64 * len(strides))(*strides)
        return c_void_p(self.library.aclCreateTensor(*view, c_int64(0), ND, stored, c_int64(1), at(array)))

    def list(self, *tensors):
        return c_void_p(
            self.library.aclCreateTensorList((c_void_p * len(tensors))(*tensors), c_int64(len(tensors)))
        )

    def plan(self, inputs, outputs):
        """A sum of squares. Returns the executor, and a function that launches it."""
        size, executor = c_int64(), c_void_p()
        lists = self.list(*inputs), len(inputs), outputs
        self("aclnnMcoSumOfSquaresGetWorkspaceSize", *lists, byref(size), byref(executor))
        workspace = self.memory(size)
        return executor, lambda at=workspace: self("aclnnMcoSumOfSquares", at, size, executor, None)


def at(array):
    return c_void_p(array.ctypes.data)


@pytest.fixture
def cann():
    return Cann()


def test_addresses_are_set_by_the_numbers_of_cann(cann):
    first, second = cann.array(0), cann.array(0)
    inputs, output = [cann.tensor(cann.array(x), []) for x in (1, 2)], cann.tensor(first, [])
    outputs = cann.list(output)
    executor, launch = cann.plan(inputs, outputs)
    cann("aclSetAclOpExecutorRepeatable", executor)
    cann(
        "aclSetTensorAddr", executor, 1, output, at(cann.array(3))
    )  # the list's second member, not the output
    launch()
    cann("aclSetDynamicTensorAddr", executor, 1, 0, outputs, at(second))
    launch()
    assert [*first, *second] == [10, 10]

    with pytest.raises(RuntimeError, match="a tensor that the call does not have"):
        cann("aclSetTensorAddr", executor, 3, output, at(second))
    with pytest.raises(RuntimeError, match="a tensor that the call does not have"):
        launch()


def test_a_launch_spends_its_executor(cann):
    executor, launch = cann.plan([cann.tensor(cann.array(1), [1])], cann.list(cann.tensor(cann.array(0), [])))
    before = counters.read()
    launch()
    assert counters.read() == before | {"launches": before["launches"] + 1}
    for use in (launch, lambda: cann("aclDestroyAclOpExecutor", executor)):
        with pytest.raises(RuntimeError, match="launched without being repeatable"):
            use()


def test_what_cann_refuses(cann):
    x, outputs = cann.array(1, 2, 3), cann.list(cann.tensor(cann.array(0), []))
    plain, strided = cann.tensor(x, [3]), cann.tensor(x, [2], [2])
    for inputs, message in [
        ([plain] * 257, "a list has 257 tensors"),
        ([None], "a tensor is null"),
        ([cann.tensor(x, [3], [2])], "beyond its storage"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            cann.plan(inputs, outputs)
    with pytest.raises(RuntimeError, match="workspace is not in the device's memory"):
        cann.plan([plain], outputs)[1](None)
    with ThreadPoolExecutor() as pool, pytest.raises(RuntimeError, match="this thread has no context"):
        pool.submit(cann.plan, [plain], outputs).result()
    _, launch = cann.plan([strided], outputs)
    cann("aclDestroyTensor", strided)
    with pytest.raises(RuntimeError, match="destroyed before the launch"):
        launch()


IDLE = """
import json
from tests.ascend.test_stand_in import Cann, counters
cann = Cann()
result = cann.array(7)
cann.plan([cann.tensor(cann.array(1), [1])], cann.list(cann.tensor(result, [])))[1]()
cann("aclrtSynchronizeStream", None)
print(json.dumps([counters.read(), result.tolist()]))
"""


def test_an_idle_stand_in_counts_and_computes_nothing():
    output = subprocess.check_output([sys.executable, "-c", IDLE], env=os.environ | {"STAND_IN_IDLE": "1"})
    assert json.loads(output) == [{"plans": 1, "launches": 1, "aclop_launches": 0, "waits": 1}, [7]]
