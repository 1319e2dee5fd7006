"""build-ascend, with the real CMake and a fake CANN of each generation."""

import argparse
import fcntl
import os
import shutil
import sys
from pathlib import Path

import pytest

from ms_custom_ops.backends import ascend_build, ascend_package, eager_build

FAKE = Path(__file__).parent / "fake_cann"
needs_cmake = pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")


def write(file, text=""):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)


def build_ascend(*words):
    parser = argparse.ArgumentParser()
    ascend_build.add_arguments(parser)
    return ascend_build.run(parser.parse_args(map(str, words)))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A machine without CANN, and a working directory that must stay empty."""
    for variable in ascend_build.CANN_VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(ascend_build, "CANN_FOLDERS", [str(tmp_path / "Ascend/latest")])
    monkeypatch.setattr(ascend_build, "TEMPLATE_IMPORTS", ["json"])
    monkeypatch.setenv("MS_CUSTOM_OPS_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(eager_build, "build", (tmp_path / "eager module").touch)
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    yield tmp_path / "home"
    assert os.listdir(tmp_path / "cwd") == []


@pytest.fixture
def sources(tmp_path, monkeypatch):
    """Read-only sources: our CMake files around one small operator."""
    root = tmp_path / "src"
    ignore = shutil.ignore_patterns("*.cpp", "*.h")
    shutil.copytree(ascend_package.SOURCES / "op_impl/common", root / "op_impl/common", ignore=ignore)
    write(root / "op_impl/add/op_host/add.cpp", '#include "add_plan.h"\n')
    write(root / "tiling/add_plan.h", '#include "add_tiling.h"\n')
    write(root / "tiling/add_tiling.h")
    write(root / "op_impl/add/op_kernel/mco_add.cpp")
    for path in root.rglob("*.*"):
        path.chmod(0o444)
    monkeypatch.setattr(ascend_package, "SOURCES", root)
    return root


def make_cann(tmp_path, version):
    cann = tmp_path / "Ascend/latest"
    write(cann.parent / "set_env.sh", "echo a greeting; export FAKE_CANN_SOURCED=1\n")
    templates = cann / ascend_build.TEMPLATES
    if version == 8:
        lines = "cmake_minimum_required(VERSION 3.16)", "project(opp NONE)", "include(cmake/util/tools.cmake)"
        write(templates / "customize/CMakeLists.txt", "\n".join([*lines, "add_fake_targets()\n"]))
        shutil.copytree(FAKE, templates / "common/util")
    else:
        (cann / ascend_build.CMAKE_MODULES).mkdir(parents=True)
        shutil.copytree(FAKE, cann / "lib64/cmake")
        (cann / "lib64/cmake/packager.sh").chmod(0o755)
    return cann


def installed_socs():
    return sorted(os.listdir(ascend_package.location() / ascend_package.TBE / "kernel"))


def test_dry_run_needs_no_cann_and_lays_out_the_shipped_sources(home, capsys):
    assert build_ascend("--dry-run", "--soc", "Ascend910B3", "910b4") == 0
    printed = capsys.readouterr().out
    assert "found no CANN" in printed
    assert "-DASCEND_COMPUTE_UNIT=ascend910b " in printed
    assert "--target binary" in printed
    project = home / "dry-run"
    shipped = [file.name for file in ascend_package.SOURCES.rglob("*") if file.suffix in (".h", ".cpp")]
    laid_out = [file.name for file in project.glob("*/*") if file.suffix in (".h", ".cpp")]
    assert sorted(laid_out) == sorted(shipped)  # so no two families have a file of one name
    assert {"layout.h", "rope_tiling.h", "mco_rope.cpp"} <= set(os.listdir(project / "op_kernel"))
    assert {"schema.h", "rope_plan.h", "rope.cpp"} <= set(os.listdir(project / "op_host"))
    assert not ascend_package.installed_dir().exists()


def test_no_cann_names_the_places_tried_and_the_log(home, tmp_path):
    with pytest.raises(RuntimeError, match=rf"no CANN toolkit in {tmp_path}/Ascend.*{home}/build.log"):
        build_ascend()
    assert "no CANN" in (home / "build.log").read_text()


def test_a_named_cann_is_not_replaced_by_another(tmp_path, monkeypatch):
    cann = make_cann(tmp_path, 8)
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path / "typo"))
    with pytest.raises(RuntimeError, match=r"no CANN toolkit in \S+typo"):
        build_ascend()
    assert ascend_build.find_cann(cann) == cann


@needs_cmake
@pytest.mark.parametrize("version", [8, 9])
def test_builds_and_installs(version, sources, home, tmp_path, monkeypatch):
    make_cann(tmp_path, version)
    write(tmp_path / "other/python3", "#!/bin/sh\nexit 1\n")
    (tmp_path / "other/python3").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "other"), prepend=":")
    assert build_ascend() == 0
    assert installed_socs() == ["ascend910_93", "ascend910b"]
    assert f"compiling with {sys.executable}" in (home / "build.log").read_text()
    assert (ascend_package.location() / "scripts").stat().st_mode & 0o700 == 0o700  # its owner can delete it
    assert (tmp_path / "eager module").exists()


def test_a_failed_eager_module_is_only_a_warning(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(ascend_build, "build_with_log", lambda *_: None)
    monkeypatch.setattr(eager_build, "build", (tmp_path / "no/compiler").touch)
    assert build_ascend() == 0
    assert "the module for eager calls was not built" in capsys.readouterr().err


def test_a_package_that_the_compiler_lacks_is_named_before_the_build(sources, tmp_path, monkeypatch):
    make_cann(tmp_path, 8)
    monkeypatch.setattr(ascend_build, "TEMPLATE_IMPORTS", ["json", "no_such_module"])
    with pytest.raises(RuntimeError, match=r"imports no_such_module, which .* lacks. Run `pip install"):
        build_ascend()


@needs_cmake
def test_only_a_complete_build_replaces_the_installed_one(sources, home, tmp_path, monkeypatch, capsys):
    make_cann(tmp_path, 8)
    build_ascend("--soc", "ascend910b")
    faults = {
        "binary": "compiling the kernels failed",
        "package": "packaging failed",
        "no_installer": "left no .run file",
        "install": "installing failed",
        "no_kernel": "lacks 1 of its files, such as .*mco_add",
    }
    for fault, message in faults.items():
        monkeypatch.setenv("FAKE_CANN_FAULT", fault)
        with pytest.raises(RuntimeError, match=f"{message}.*{home}/build.log"):
            build_ascend("--soc", "ascend910_93")
        for text in ((home / "build.log").read_text(), capsys.readouterr().err):
            assert ("ccec: fatal error" in text) == (fault in ("binary", "package"))
        assert installed_socs() == ["ascend910b"]
    monkeypatch.delenv("FAKE_CANN_FAULT")
    build_ascend("--soc", "ascend910_93")
    assert installed_socs() == ["ascend910_93"]
    assert len(os.listdir(home / "packages")) == 1


def test_missing_cmake_is_named(sources, tmp_path):
    write(make_cann(tmp_path, 8) / "set_env.sh", f"ln -s $(type -P env) {tmp_path}; PATH={tmp_path}\n")
    with pytest.raises(RuntimeError, match="needs cmake, which is not on PATH"):
        build_ascend()


def test_one_build_at_a_time(home):
    home.mkdir()
    with open(home / "build.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(RuntimeError, match="another build-ascend"):
            build_ascend()


def test_refuses_a_home_that_cann_cannot_handle(tmp_path, monkeypatch):
    monkeypatch.setenv("MS_CUSTOM_OPS_HOME", str(tmp_path / "my files"))
    with pytest.raises(ValueError, match="MS_CUSTOM_OPS_HOME"):
        build_ascend()


def test_refuses_other_chips(capsys):
    with pytest.raises(SystemExit):
        build_ascend("--soc", "Ascend310P3")
    assert "ascend910b and ascend910_93, not Ascend310P3" in capsys.readouterr().err
