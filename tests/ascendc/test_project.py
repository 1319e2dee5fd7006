"""Whole projects: their own definitions, shape inference and tiling decide each launch."""

import json
import shutil

import ml_dtypes
import numpy as np
import pytest

from ms_custom_ops import ascendc, cli

from .conftest import HERE

X = np.arange(32).reshape(2, 16).astype(ml_dtypes.bfloat16)
AS_IN_THE_LIBRARIES = """
#include "base/err_msg.h"
void Report() { REPORT_INNER_ERR_MSG("E1", "%d", 1); }
#include "log/log.h"
static_assert(OP == 63);
#include "base/alog_pub.h"
#include "graph/operator_reg.h"
#include "log/error_code.h"
#include "platform/platform_info.h"

REG_OP(ShiftCustom).INPUT(x, TensorType({DT_BF16, DT_FLOAT})).ATTR(blocks, Int, 1).OP_END_FACTORY_REG(ShiftCustom)

static const bool kLogged = [] {
  fe::PlatformInfo chip;
  fe::OptionalInfo more;
  fe::PlatformInfoManager::Instance().GetPlatformInfoWithOutSocVersion(chip, more);
  if (chip.str_info.short_soc_version != "Ascend910B") std::abort();
  return AlogRecord(OP, DLOG_TYPE_DEBUG, DLOG_INFO, "%d", Ops::Base::VECTOR_INNER_ERROR);
}();
"""


@pytest.fixture(scope="module")
def project(cache):
    return ascendc.load_project(HERE / "project")


@pytest.fixture(scope="module")
def lists(cache):
    return ascendc.load_project(HERE / "lists")


def test_outputs_are_inferred_and_attributes_reach_the_kernel(project):
    y, copy = project.run(X, shifts=[0.5, 7])
    assert (y.shape, y.dtype, copy.shape, copy.dtype) == ((32,), np.float32, X.shape, X.dtype)
    np.testing.assert_array_equal(y, np.arange(32) + 0.5)
    np.testing.assert_array_equal(copy, X)
    np.testing.assert_array_equal(
        project.run(X.T, shifts=(0.5, 7), second=True)[0], X.T.ravel().astype(float) + 7
    )


def test_an_output_may_be_given_and_may_be_an_input(project):
    x, y = X.copy(), np.zeros((4, 8), np.float32)
    results = project.run(x, y, copy=x, shifts=[1, 2])
    assert results[0] is y and results[1] is x
    np.testing.assert_array_equal(y.ravel(), np.arange(32) + 1)


def test_empty_outputs_need_no_launch(project):
    assert project.run(X[:0], shifts=[1, 2], blocks=0)[0].shape == (0,)


def test_lists_values_and_a_templated_entry(lists):
    xs, facts = [np.ones((2, 3), np.float16), np.arange(5, dtype=np.float16)], np.array([100, 0], np.int32)
    ys, _ = lists.run(xs, np.int32(3), facts=facts, soc="Ascend910B4")
    assert [y.tolist() for y in ys] == [[[3] * 3] * 2, [0, 3, 6, 9, 12]]
    assert facts.tolist() == [140, 0]
    lists.run([np.ones(1, np.float32)], np.int32(1), np.ones(1, np.float32), facts=facts)
    assert facts.tolist() == [188, 1]
    with pytest.raises(TypeError, match="no shape inference: pass its output too, as facts="):
        lists.run(xs, np.int32(3))
    with pytest.raises(TypeError, match="x mixes float16 and float32"):
        lists.run([xs[0], np.ones(1, np.float32)], np.int32(3))


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"x": X.astype(np.float32)}, TypeError, r"takes \(x\) as \(bfloat16\), not \(float32\)"),
        ({"x": [X]}, TypeError, "x takes a NumPy array, not list"),
        ({"x": None}, TypeError, "x is required"),
        ({"x": X[0, :5]}, ValueError, "its tiling function refuses the call\nthe length is 5"),
        ({"shifts": None}, TypeError, r"shifts \(list_float\) is required"),
        ({"second": 1.5}, TypeError, "second is bool, and cannot be 1.5"),
        ({"third": 1}, TypeError, "has no argument third"),
        ({"shifts": []}, RuntimeError, "divides by zero|crashes"),
        ({"blocks": 49}, ValueError, "asks for 49 blocks"),
        ({"blocks": 2}, RuntimeError, r"shift_custom.cpp:\d+: \[write-race\]"),
        ({"soc": "Ascend910_9391"}, ValueError, r'needs AddConfig\("ascend910_93"\)'),
    ],
)
def test_bad_calls(project, change, error, message):
    with pytest.raises(error, match=message):
        project.run(**{"x": X, "shifts": [1, 2]} | change)


def test_what_is_no_project():
    with pytest.raises(FileNotFoundError, match="has no folder op_host"):
        ascendc.load_project(HERE)


def test_the_command_profiles_a_folder(project, capsys):
    line = ["profile", str(HERE / "project"), "--args", "bfloat16:2,16", "--attr", "shifts=[1,2]", "--json"]
    assert cli.main(line) == 0
    assert json.loads(capsys.readouterr().out)["time_us"] == project.profile(X, shifts=[1, 2]).time_us


def test_a_project_in_the_style_of_canns_libraries(tmp_path):
    """Its tiling is in a folder for the chip, it has a prototype and a log, and it names a template bare."""
    shutil.copytree(HERE / "project", tmp_path, dirs_exist_ok=True)
    host, kernel = tmp_path / "op_host", tmp_path / "op_kernel/shift_custom.cpp"
    (host / "arch32").mkdir()
    (host / "arch32/tiling.cpp").write_text(AS_IN_THE_LIBRARIES + (host / "shift_custom.cpp").read_text())
    (host / "shift_custom.cpp").unlink()
    kernel.write_text(
        '#include "kernel_operator.h"\n#include "toolchain/slog.h"\n'
        "__aicore__ inline void Sum(AscendC::LocalTensor<float> x) { ReduceSum<float>(x, x, x, 8); }\n"
        + kernel.read_text()
    )
    y, _ = ascendc.load_project(tmp_path).run(X, shifts=[0.5, 7])
    np.testing.assert_array_equal(y, np.arange(32) + 0.5)


def test_a_function_that_op_host_lacks_is_named(tmp_path):
    shutil.copytree(HERE / "project", tmp_path, dirs_exist_ok=True)
    (tmp_path / "op_host/more.cpp").write_text(
        "namespace shared { int Cores(int); }\nint n = shared::Cores(1);\n"
    )
    with pytest.raises(ValueError, match=r"no \.cpp file in op_host defines shared::Cores\(int\)"):
        ascendc.load_project(tmp_path)
