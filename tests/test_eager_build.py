"""Compiling the eager module once, and doing without it."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mindspore as ms
import pytest

import ms_custom_ops as mco
from ms_custom_ops.backends import eager_build
from ms_custom_ops.runtime import dispatch, eager

COMPILER = """\
#!{python}
import sys, time
open({calls!r}, "a").write("-c\\n" if "-c" in sys.argv else "link\\n")
time.sleep(0.3)
{action}
"""
WRITES = 'open(sys.argv[-1], "w").write("not a library")'
FAILS = 'sys.exit("module.cpp:1: error: no Python.h")'


@pytest.fixture
def compiler(monkeypatch, tmp_path):
    """Installs one in a new home, and returns what lists its calls."""
    monkeypatch.setenv("MS_CUSTOM_OPS_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CXX", str(tmp_path / "cxx"))
    calls = tmp_path / "calls"

    def install(action):
        Path("cxx").write_text(COMPILER.format(python=sys.executable, calls=str(calls), action=action))
        Path("cxx").chmod(0o755)
        return lambda: calls.read_text().split()

    return install


@pytest.fixture
def first_call():
    for clear in (clears := (eager.module.cache_clear, dispatch.forget_kernels)):
        clear()
    yield
    for clear in clears:
        clear()


def together(count):
    """Each opens the lock file for itself, as a process would."""
    with ThreadPoolExecutor(count) as pool:
        return [pool.submit(eager_build.build) for _ in range(count)]


def test_eight_workers_compile_once_and_later_runs_never(compiler, capsys):
    calls = compiler(WRITES)
    assert {worker.result() for worker in together(8)} == {eager_build.build()}
    assert calls() == ["-c", "link"]
    assert capsys.readouterr().err.count("compiling its module for eager calls") == 1


def test_workers_share_a_failure_and_a_later_run_tries_again(compiler):
    calls = compiler(FAILS)
    assert all("no Python.h" in str(worker.exception()) for worker in together(8))
    assert calls() == ["-c"]
    compiler(WRITES)
    assert eager_build.build().exists()


def test_other_sources_or_another_mindspore_get_another_file(monkeypatch, tmp_path):
    files = {eager_build.location()}
    monkeypatch.setattr(eager_build, "SOURCES", shutil.copytree(eager_build.SOURCES, tmp_path / "sources"))
    (tmp_path / "sources/kernel.h").write_text("")
    files.add(eager_build.location())
    monkeypatch.setattr(ms, "__version__", "9.9")
    files.add(eager_build.location())
    monkeypatch.setattr(ms, "__file__", str(tmp_path / "__init__.py"))
    (tmp_path / ".commit_id").write_text("a nightly build of that version")
    assert len(files | {eager_build.location()}) == 4


@pytest.mark.parametrize(
    ("action", "reason"), [(None, "No such file"), (FAILS, "no Python.h"), (WRITES, "too short")]
)
def test_without_the_module_calls_work_after_one_warning(action, reason, compiler, first_call):
    if action:
        compiler(action)
    with pytest.warns(UserWarning, match=f"cannot use its module for eager calls.*{reason}") as warnings:
        for length in (1, 2):
            gate = ms.ops.ones(length, ms.float32)
            y, dup = ms.value_and_grad(mco.swiglu, 1)(gate, gate * 2)
            assert [y[0].item(), dup[0].item()] == pytest.approx([1.462117, 0.731059])
    assert sum("eager calls" in str(each.message) for each in warnings) == 1
