"""Loading and launching a user's kernel, in both styles of entry."""

import platform
import re
import signal

import ml_dtypes
import numpy as np
import pytest

from ms_custom_ops import ascendc
from ms_custom_ops.ascendc import Output, Placeholder

from . import kernels
from .kernels import Options, ShiftTiling, site_of


@pytest.fixture
def x():
    return np.arange(4 * 64, dtype=np.float32)


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


def test_direct_arguments(scale, x):
    y = np.zeros_like(x)
    scale.launch(4, read_only(x), Output(y), 1.5, 0, Options(0, -2))
    np.testing.assert_array_equal(y, 1.5 * x - 2)
    assert repr(scale) == "<kernel scale<64>(x, y, factor, first, options)>"


def test_an_array_in_place_keeps_what_is_not_written(scale, x):
    want = np.concatenate([x[:64], 3 * x[64:]])
    scale.launch(4, x, x, 3, np.int64(1), Options())
    np.testing.assert_array_equal(x, want)


@pytest.mark.parametrize(("key", "added"), [(1, 0.5), (27, 8)])
def test_tiling_data_dtype_macros_and_keys(shift, key, added):
    x = np.arange(32).astype(ml_dtypes.bfloat16)
    y, copy = np.empty(32, np.float32), np.empty_like(x)
    shift.launch(1, x, y, copy, None, ShiftTiling(32, (0.5, 8)), tiling_key=key)
    np.testing.assert_array_equal(y, np.arange(32) + added)


@pytest.mark.parametrize(
    ("tiling", "key", "message"),
    [
        (ShiftTiling(32), 2, r"shift_custom.cpp:10: \[range\] tiling_key is 2, .* only for 1, 27"),
        (bytes(8), 1, r"shift_custom.cpp:12: .* struct has 12 bytes, but tiling has 8"),
        (bytes(24), 1, "struct has 12 bytes, but tiling has 24"),
        (None, 1, "GET_TILING_DATA needs an argument that was given as a ctypes struct"),
    ],
)
def test_wrong_tiling(shift, tiling, key, message):
    x = np.zeros(32, ml_dtypes.bfloat16)
    with pytest.raises(RuntimeError, match=message):
        shift.launch(1, x, np.empty(32, np.float32), x.copy(), None, tiling, tiling_key=key)


def test_a_dtype_macro_checks_its_array(shift):
    x = np.zeros(32, np.float16)
    with pytest.raises(TypeError, match="x is float16, but needs to be bfloat16"):
        shift.launch(1, x, x.copy(), x.copy(), None, ShiftTiling(32), tiling_key=1)


@pytest.mark.parametrize(
    ("mistake", "line", "rule"),
    [
        (kernels.NO_BARRIER, "Muls(", "sync"),
        (kernels.SAME_PLACE, "DataCopy(ys,", "write-race"),
        (kernels.RAW_POINTER, "= x[0]", "bounds"),
        pytest.param(
            *(kernels.DIVISION, "/ first", "range"),
            marks=pytest.mark.skipif(
                platform.machine() != "x86_64", reason="only x86 traps a division by zero"
            ),
        ),
    ],
)
def test_a_fault_names_its_line_and_the_process_lives(scale, x, mistake, line, rule):
    y, handler = np.zeros_like(x), signal.getsignal(signal.SIGSEGV)
    with pytest.raises(RuntimeError, match=re.escape(f"{site_of(line)}: [{rule}]")):
        scale.launch(4, x, y, 1, 0, Options(mistake))
    scale.launch(4, x, y, 2, 0, Options())
    np.testing.assert_array_equal(y, 2 * x)
    assert signal.getsignal(signal.SIGSEGV) == handler


def test_the_rules_of_each_kind_of_array(scale, x):
    with pytest.raises(RuntimeError, match=r"\[input-written\] DataCopy writes input y"):
        scale.launch(4, x, read_only(x.copy()), 1, 0, Options())
    with pytest.raises(RuntimeError, match=site_of("void scale") + r": \[unwritten\] .* 0..256 of y"):
        scale.launch(4, x, Output(x.copy()), 1, 1, Options())
    with pytest.raises(RuntimeError, match=r"\[uninitialised\] DataCopy reads bytes 0..256 of x"):
        scale.launch(4, Output(x), x.copy(), 1, 0, Options())
    with pytest.raises(RuntimeError, match=r"\[bounds\] DataCopy reads bytes 1024..1280 of x"):
        scale.launch(5, x, x.copy(), 1, 0, Options())
    with pytest.raises(RuntimeError, match=r"\[sync\] DataCopy writes byte 256 of x, which core 0 reads"):
        scale.launch(4, x, x, 1, 0, Options(kernels.READS_NEIGHBOUR))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"cores": 0}, ValueError, "cores is 0, but needs to be 1 to 48"),
        ({"cores": 49}, ValueError, "cores is 49"),
        ({"cores": 4.0}, TypeError, "cores takes an integer, not float"),
        ({"x": np.zeros(256)}, TypeError, "x is float64, but needs to be float32"),
        ({"y": np.zeros(256, complex)}, TypeError, "y is complex128, but needs to be float32 or float16"),
        ({"x": np.zeros(512, np.float32)[::2]}, ValueError, "x is not contiguous"),
        ({"x": [1.0]}, TypeError, r"x\[0\] is a pointer, and takes a NumPy array"),
        ({"x": Placeholder((256,), "float32")}, TypeError, "only `profile` takes"),
        ({"y": Output(read_only(np.zeros(256, np.float32)))}, ValueError, "y is an Output, but read-only"),
        ({"factor": "1"}, TypeError, "factor is float16, and takes a number, not str"),
        ({"first": 1.0}, TypeError, "first is uint8, and takes an integer, not float"),
        ({"first": 256}, ValueError, "first is 256, which uint8 cannot hold"),
        ({"options": ShiftTiling()}, TypeError, "options is a struct of 8 bytes, but this one has 12"),
        ({"options": 0}, TypeError, "options is a struct, and takes a ctypes struct"),
        ({"more": 0}, TypeError, r"takes 5 arguments after cores \(x, y, factor, first, options\), not 6"),
    ],
)
def test_wrong_arguments_are_refused(scale, x, change, error, message):
    y = np.zeros_like(x)
    args = {"cores": 4, "x": x, "y": y, "factor": 1, "first": 0, "options": Options()} | change
    with pytest.raises(error, match=message):
        scale.launch(*args.values())
    assert not y.any()


def test_arrays_that_overlap_in_part_are_refused(scale, x):
    with pytest.raises(ValueError, match="x and y overlap in part"):
        scale.launch(2, x[:128], x[64:192], 1, 0, Options())


def test_the_cache_follows_every_included_file(cache, tmp_path):
    (tmp_path / "include").mkdir()
    header, file = tmp_path / "include/value.h", tmp_path / "a kernel.cpp"
    file.write_text(
        '#include "value.h"\n'
        "void check(int n) { if (n != VALUE + EXTRA) AscendC::SetFlag<AscendC::HardEvent::V_S>(0); }"
    )

    def libraries_after_load(value):
        header.write_text(f"#define VALUE {value}\n")
        kernel = ascendc.load(file, "check", {"EXTRA": 10}, [header.parent])
        kernel.launch(1, value + 10)
        with pytest.raises(RuntimeError, match=r"a kernel.cpp:2: \[flag\]"):
            kernel.launch(1, value)
        return {path: path.stat().st_mtime_ns for path in cache.rglob("a kernel-*")}

    first = libraries_after_load(1)
    assert len(first) == 1
    assert libraries_after_load(1) == first
    assert len(libraries_after_load(2)) == 2


def test_what_cannot_be_loaded(tmp_path, monkeypatch):
    file = tmp_path / "broken.cpp"
    with pytest.raises(FileNotFoundError, match=r"broken\.cpp"):
        ascendc.load(file, "entry")
    file.write_text("void entry() {\n  missing();\n}\n")
    with pytest.raises(
        RuntimeError, match=r"(?s)broken.cpp does not compile.*broken.cpp:2:.*missing is not declared"
    ):
        ascendc.load(file, "entry")
    with pytest.raises(ValueError, match="defines no function other"):
        ascendc.load(file, "other")
    with pytest.raises(ValueError, match="DTYPE_X is complex128"):
        ascendc.load(file, "entry", {"DTYPE_X": np.complex128})
    monkeypatch.setenv("CXX", "no-such-c++")
    with pytest.raises(RuntimeError, match=r"there is no 'no-such-c\+\+'. Install g\+\+"):
        ascendc.load(file, "entry")
