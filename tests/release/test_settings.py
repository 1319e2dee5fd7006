"""The environment variables that the earlier releases read, and the keys of their JSON."""

import json

import pytest

from .releases import ROOT, SECOND, built, python

pytestmark = pytest.mark.release


def command(*argv, **options):
    return python("-m", "ms_custom_ops", *argv, PYTHONPATH=ROOT, **options)


def test_backend_isa_threads_and_the_keys_of_info():
    variables = {
        "MS_CUSTOM_OPS_BACKEND": "reference",
        "MS_CUSTOM_OPS_ISA": "baseline",
        "MS_CUSTOM_OPS_THREADS": 1,
    }
    old = json.loads(python("-m", "ms_custom_ops", "info", "--json", PYTHONPATH=built(SECOND)))
    new = json.loads(command("info", "--json", **variables))
    assert (new["default_backend"], new["isa"], new["threads"]) == ("reference", "baseline", 1)
    assert old.keys() <= new.keys() and old["backends"].keys() <= new["backends"].keys()


def test_the_chip_and_the_keys_of_profile():
    report = json.loads(
        command("profile", "swiglu", "--shape", "64", "--json", MS_CUSTOM_OPS_SOC="Ascend910B4")
    )
    assert report["soc"] == "Ascend910B4"
    assert report.keys() >= {
        "modelled", "notice", "operator", "shape", "dtype", "time_us", "bound_us", "utilisation", "bandwidth_gb_s",
        "ub_bytes", "plans", "bottleneck",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("variable", "home"), [("MS_CUSTOM_OPS_HOME", "."), ("XDG_DATA_HOME", "ms_custom_ops")]
)
def test_where_build_ascend_writes(variable, home, tmp_path):
    command("build-ascend", "--dry-run", **{"MS_CUSTOM_OPS_HOME": "", variable: tmp_path})
    assert (tmp_path / home / "build.lock").exists() and list((tmp_path / home).rglob("mco_swiglu.cpp"))


@pytest.mark.parametrize("variable", ["ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"])
def test_where_build_ascend_looks_for_cann(variable, tmp_path):
    variables = {"MS_CUSTOM_OPS_HOME": tmp_path, "ASCEND_HOME_PATH": "", variable: tmp_path / "named"}
    assert f"no CANN toolkit in {tmp_path / 'named'}" in command("build-ascend", fails=True, **variables)


LEAKING = """
#include "kernel_operator.h"
using namespace AscendC;
extern "C" __global__ __aicore__ void leak() {
  TPipe pipe;
  TQue<TPosition::VECIN, 1> queue;
  pipe.InitBuffer(queue, 1, 32);
  queue.AllocTensor<float>();
}
"""


def test_waived_rules_and_where_compiled_kernels_are_kept(tmp_path):
    (tmp_path / "leak.cpp").write_text(LEAKING)
    launch = ["-c", "from ms_custom_ops import ascendc; ascendc.load('leak.cpp', 'leak').launch(1)"]
    variables = {"PYTHONPATH": ROOT, "XDG_CACHE_HOME": tmp_path}
    python(*launch, MS_CUSTOM_OPS_WAIVE="leak", **variables)
    assert list((tmp_path / "ms_custom_ops/kernels").rglob("*.so"))
    assert "leak.cpp:8" in python(*launch, fails=True, **variables)


def test_the_compiler_and_its_flags(tmp_path):
    """This compiler names its machine, and fails at anything else."""
    (tmp_path / "compiler").write_text('[ "$1" = -dumpmachine ] && echo x86_64-linux-gnu')
    variables = {"CXX": f"sh {tmp_path}/compiler", "CXXFLAGS": "-DCHOSEN", "MS_CUSTOM_OPS_WERROR": 1}
    build = ["setup.py", "build_ext", "--build-lib", tmp_path, "--build-temp", tmp_path]
    error = python(*build, cwd=ROOT, fails=True, **variables)
    assert f"this command failed: {variables['CXX']} " in error and " -DCHOSEN -Werror " in error
