"""How the ascend backend finds its package, and what it says when it cannot run."""

import os
from unittest import mock

import pytest

from ms_custom_ops.backends import ascend, ascend_package


@pytest.fixture
def npu(tmp_path, monkeypatch):
    """An Atlas A2 host with CANN but without our package. Returns MindSpore's context."""
    context = mock.Mock(**{"get_ascend_soc_version.return_value": "ascend910b"})
    monkeypatch.setattr(ascend.npu, "ascend_soc_version", context.get_ascend_soc_version)
    monkeypatch.setattr(ascend.ms, "get_context", {"device_target": "Ascend"}.get)
    monkeypatch.setenv("MS_CUSTOM_OPS_HOME", str(tmp_path))
    monkeypatch.setenv("ASCEND_OPP_PATH", str(tmp_path / "cann/opp"))
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", "/other/vendor")
    return context


def install():
    file = ascend_package.ops_info(ascend_package.location(), "ascend910b")
    file.parent.mkdir(parents=True)
    file.touch()


def refusal():
    with pytest.raises(RuntimeError, match="the ascend backend") as caught:
        ascend.require()
    return str(caught.value)


def test_the_package_is_announced_once_and_ahead_of_others(npu):
    ascend_package.announce()
    assert os.environ["ASCEND_CUSTOM_OPP_PATH"] == "/other/vendor"
    assert "not installed" in refusal()
    install()
    assert "Restart" in refusal()
    ascend_package.announce()
    ascend_package.announce()
    assert os.environ["ASCEND_CUSTOM_OPP_PATH"] == f"{ascend_package.location()}:/other/vendor"
    ascend.require()


def test_a_package_of_other_sources_is_not_used(npu, tmp_path, monkeypatch):
    for version in ("old", "new"):
        (tmp_path / version).mkdir()
        (tmp_path / version / "kernel.h").write_text(version)
    monkeypatch.setattr(ascend_package, "SOURCES", tmp_path / "old")
    install()
    monkeypatch.setattr(ascend_package, "SOURCES", tmp_path / "new")
    ascend_package.announce()
    assert os.environ["ASCEND_CUSTOM_OPP_PATH"] == "/other/vendor"
    assert "other sources" in refusal()


@pytest.mark.parametrize(
    ("soc", "advice"), [("ascend910_93", "build-ascend --soc ascend910_93"), ("ascend310p", "'reference'")]
)
def test_another_chip(npu, soc, advice):
    install()
    npu.get_ascend_soc_version.return_value = soc
    assert advice in refusal()


def test_cann_not_sourced(npu, monkeypatch):
    monkeypatch.delenv("ASCEND_OPP_PATH")
    assert "set_env.sh" in refusal()


def test_no_npu(monkeypatch):
    monkeypatch.setattr(ascend.ms, "get_context", {"device_target": "CPU"}.get)
    assert "device is CPU" in refusal()


def test_a_mindspore_that_cannot_name_the_chip_keeps_the_backend(npu):
    install()
    ascend_package.announce()
    npu.get_ascend_soc_version.return_value = "ascend310p"
    assert "ascend310p" in refusal()
    npu.get_ascend_soc_version.return_value = None
    ascend.require()
