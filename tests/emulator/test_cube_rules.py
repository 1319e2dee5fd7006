"""The emulator's Matmul: its product, its trace, and each of its rules."""

import ctypes
from pathlib import Path

import numpy as np
import pytest

from .compiling import compile_kernels

A, B = (np.random.default_rng(rows).integers(-9, 9, (rows, 24)).astype(np.float32) for rows in (20, 40))
MISTAKES = {
    "ragged base": "[alignment] a base block has a side of 24",
    "large base": "[range] the base block's size in L0C is 262144",
    "ragged depth": "[alignment] baseK is 12",
    "deep base": "[range] an operand's base block in L0 is 131072",
    "three buffers": "[range] a depth in L1 is 3, but needs to be one or two steps of 1",
    "full L1": "[range] the operands' size in L1 is 525312",
    "long rows": "[range] K without intrinsicsCheck is 65536",
    "odd cores": "[range] each cube has two vector cores",
    "large tail": "[range] singleM is 21, outside 1..20",
    "not transposed": "[range] SetTensorB does not transpose B",
    "buffer first": "[queue] REGIST_MATMUL_OBJ has to come before InitBuffer",
    "unregistered": "[uninitialised] this Matmul has not been through REGIST_MATMUL_OBJ",
    "no operand": "[uninitialised] IterateAll needs SetTensorA",
    "overrun": "[bounds] IterateAll reads bytes 1540..1924 of a",
    "shared result": "[write-race] IterateAll writes byte 0 of c, which core 0 writes",
    "result still being read": "[sync] IterateAll may start before DataCopy",
}


@pytest.fixture(scope="module")
def multiply(tmp_path_factory):
    source = Path(__file__).with_name("faulty_matmuls.cpp")
    function = compile_kernels(source, tmp_path_factory.mktemp("cube")).multiply
    function.restype = ctypes.c_char_p

    def run(mistake, cycles=None):
        c = np.zeros((20, 40), np.float32)
        return function(mistake.encode(), A.ctypes, B.ctypes, c.ctypes, cycles).decode(), c

    return run


def test_the_product_of_several_base_blocks(multiply):
    message, c = multiply("none")
    assert message == ""
    np.testing.assert_array_equal(c, A.astype(np.float64) @ B.T)


def test_the_trace_has_the_cubes_cycles(multiply):
    cycles = ctypes.c_int64()
    multiply("none", ctypes.byref(cycles))
    assert cycles.value == 2 * (2 * 3 * 6)  # two products of 2 x 3 fractals, 4 of 24 floats at a time


@pytest.mark.parametrize("mistake", MISTAKES)
def test_rule(multiply, mistake):
    message, _ = multiply(mistake)
    assert MISTAKES[mistake] in message
    assert "faulty_matmuls.cpp:" in message
