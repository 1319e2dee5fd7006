"""A learner's mistake gets a short message, whose first line names the place and the cause."""

import numpy as np
import pytest

from ms_custom_ops import ascendc

KERNEL = """#include "kernel_operator.h"
using namespace AscendC;
extern "C" __global__ __aicore__ void {entry}(GM_ADDR x) {{
  GlobalTensor<half> gm; gm.SetGlobalBuffer((__gm__ half*)x); LocalTensor<half> t; float f = 1;
  {statement};
}}
"""


def load(folder, statement, entry="run"):
    (folder / "k.cpp").write_text(KERNEL.format(entry=entry, statement=statement))
    return ascendc.load(folder / "k.cpp", entry)


@pytest.mark.parametrize(
    ("statement", "cause", "most_lines"),
    [
        ("double sum = f", "an AI Core has no double", 1),
        ("f = 1 + std::exp(f)", "a kernel cannot call the C library's exp", 1),
        ("Muls(t, t, -1.0f, 8)", "the scalar of Muls needs the tensor's dtype", 1),
        ("TopK(t, t, t, 1)", "AscendC::TopK is not emulated", 1),
        ("t(0) = t.GetValue(0) * t.GetValue(1)", "the scalar unit has no * for half", 31),
        ("vtranspose(x, x)", "vtranspose is not declared. If it is CANN's, it is not emulated", 31),
        ("DataCopy(t, gm)", "DataCopy does not take these arguments", 31),
        ('\n#include "lib/other.h"\n', "there is no header lib/other.h", 31),
    ],
)
def test_the_first_line(tmp_path, statement, cause, most_lines):
    with pytest.raises(RuntimeError) as error:
        load(tmp_path, statement)
    lines = str(error.value).splitlines()
    assert lines[0].startswith(f"k.cpp does not compile: k.cpp:{5 + statement.startswith(chr(10))}: {cause}")
    assert len(lines) <= most_lines


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """Its entry has the name of a function in libm, and ASSERT's argument does not compile."""
    statement = """TPipe pipe; TQue<TPosition::VECIN, 1> in; pipe.InitBuffer(in, 1, 64);
      ASSERT(no_such_name); t = in.AllocTensor<half>(); DataCopy(t, gm, 32); in.EnQue(t); t = in.DeQue<half>();
      if (gm.GetValue(0) == 1) in.AllocTensor<half>();
      void (*call)(const LocalTensor<half>&, const LocalTensor<half>&, const int32_t&) = Abs;
      if (gm.GetValue(0) == 2) call(t, t, 33);
      gm.SetValue(0, gm.GetValue(0) == 3 ? t.GetValue(31) : t.GetValue(19)); in.FreeTensor(t)"""
    return load(tmp_path_factory.mktemp("k"), statement, "sqrt")


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.zeros(32, np.float32), r"k.cpp:6: .* reads x as 16-bit floats, but the array holds 32-bit ones"),
        (
            np.ones(32, np.float16),
            r"k.cpp:7: .* the queue from k.cpp:5: the tensor from k.cpp:6 needs a FreeTensor",
        ),
        (np.full(32, 2, np.float16), r"k.cpp:9: \[bounds\] Abs"),
        (
            np.zeros(20, np.float16),
            r"k.cpp:6: \[tail\] .* 0..64 of x, which has 40; .*MS_CUSTOM_OPS_WAIVE=tail",
        ),
    ],
)
def test_faults(kernel, x, message):
    with pytest.raises(RuntimeError, match=message):
        kernel.launch(1, x)


def test_a_waived_tail_brings_nothing_from_beyond_the_array(kernel, monkeypatch):
    monkeypatch.setenv("MS_CUSTOM_OPS_WAIVE", "tail")
    x = np.arange(32, dtype=np.float16)
    kernel.launch(1, x[:20])
    assert x[0] == 19
    x[0] = 3
    with pytest.raises(RuntimeError, match=r"\[uninitialised\] GetValue"):
        kernel.launch(1, x[:20])
