"""printf, DumpTensor and the assertions, as a user's kernel sees them."""

import numpy as np
import pytest

KERNEL = r"""
#include "kernel_operator.h"
using namespace AscendC;

void Check(int which) {
  ascendc_assert(which != 1, "got %d and %f\n", which, half(0.5));
  assert(which != 2, "two");
  ASCENDC_ASSERT(which < 0, { KERNEL_LOG(KERNEL_ERROR, "dropped, as by CANN"); });
}

#include <cassert>

__global__ __aicore__ void run(__gm__ half* x, int which) {
  Check(which);
  assert(which != 4);
  GlobalTensor<half> from;
  from.SetGlobalBuffer(x);
  LocalTensor<half> local(TPosition::VECIN, 0, 32);
  DataCopyPad(local, from, {1, 4, 0, 0, 0}, {});
  printf("%s %d: %5.2f %u %x 100%% %d\n", "core", block_idx, from.GetValue(1), uint64_t{1} << 40, 255);
  DumpTensor(local, 7, 3);
  DumpAccChkPoint(from, 8, 1, which == 5 ? 4 : 2);
  if (which == 6) Abs(local[16], local[16], 16, 1, {});
}
"""


@pytest.fixture(scope="module")
def kernel(load_text):
    return load_text(KERNEL)


@pytest.fixture
def x():
    return np.array([1, -2.5, 3, 4], np.float16)


def test_printing(kernel, x, capfd):
    kernel.launch(2, x, 0)
    assert capfd.readouterr().out == "".join(
        f"core {core}: -2.50 1099511627776 ff 100% %d\n"
        f"DumpTensor: desc=7, core={core}, data_type=half, position=UB, dump_size=3\n[1.000000, -2.500000, ?]\n"
        f"DumpTensor: desc=8, core={core}, data_type=half, position=GM, dump_size=2\n[-2.500000, 3.000000]\n"
        for core in range(2)
    )


def test_a_profile_prints_nothing(kernel, x, capfd):
    kernel.profile(1, x, 0)
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("which", "message"),
    [
        (1, r":6: \[assert\] which != 1 is false: got 1 and 0.500000$"),
        (2, r":7: \[assert\] which != 2 is false: two$"),
        (4, r":15: \[assert\] which != 4 is false$"),
        (5, r":22: \[bounds\] DumpTensor"),
        (6, r":23: \[uninitialised\] .* start with a TPipe or InitSocState"),
    ],
)
def test_a_failure_names_its_line(kernel, x, which, message):
    with pytest.raises(RuntimeError, match="kernel.cpp" + message):
        kernel.launch(1, x, which)
