"""What a trace charges for each kind of instruction, against the vendor's table of peak rates."""

import pytest

# For n elements: how many the chip does in a cycle, or None where the vendor does not say.
RATES = {
    "Ln(f, g, n)": 32,
    "Ln(h, k, n)": 32,
    "Reciprocal(h, k, n)": 128,
    "MulAddDst(f, g, g, n)": 32,
    "Compares(bits, f, 0.0f, CMPMODE::LT, n)": 64,
    "Cast(f.ReinterpretCast<int64_t>(), g, RoundMode::CAST_RINT, n)": 32,
    "BlockReduceSum(h, k, n / 128, 128, 1, 1, 8)": 128 / 7,
    "WholeReduceMin(f, g, 64, n / 64, 1, 1, 8)": 64 / 7,
    "Gather(f, g, offsets, 0, n)": 5,
    "Gatherb(f.ReinterpretCast<uint32_t>(), g.ReinterpretCast<uint32_t>(), offsets, n / 64, {})": 21,
    "ReduceMax(f, g, f, n)": None,
    "Sigmoid(f, g, n)": None,
    "Copy(f, g, 64, n / 64, {1, 1, 8, 8})": None,
}

KERNEL = """
#include "kernel_operator.h"
using namespace AscendC;

__global__ __aicore__ void run(int which, int n) {
  InitSocState();
  LocalMemAllocator<> ub;
  const auto f = ub.Alloc<float>(16384), g = ub.Alloc<float>(8192);
  const auto h = f.ReinterpretCast<half>(), k = g.ReinterpretCast<half>();
  const auto offsets = ub.Alloc<uint32_t>(8192);
  const auto bits = ub.Alloc<uint8_t>(1024);
  Duplicate(f, 1.0f, 16384);
  Duplicate(g, 1.0f, 8192);
  Duplicate(offsets, 0u, 8192);
  PipeBarrier<PIPE_ALL>();
  %s
  if (which < 0) {
    Exp(g, g, 8192);
    for (int i = 0; i < n; ++i) (which == -1 ? f : g).GetValue(0);
  }
}
"""


@pytest.fixture(scope="module")
def kernel(load_text):
    return load_text(KERNEL % "\n".join(f"if (which == {i}) {call};" for i, call in enumerate(RATES)))


@pytest.mark.parametrize("call", RATES)
def test_rate(kernel, call):
    short, long = (kernel.profile(1, list(RATES).index(call), n, soc="Ascend910B1") for n in (4096, 8192))
    if RATES[call] is None:
        assert long.guessed == [call.split("(")[0]]
    else:
        assert long.guessed == []
        assert 4096 / ((long.time_us - short.time_us) * 1850) == pytest.approx(RATES[call], rel=0.02)


def test_the_scalar_unit_waits_for_the_buffer_that_it_reads(kernel):
    beside, after = (kernel.profile(1, which, 1000).time_us for which in (-1, -2))
    assert after > beside
