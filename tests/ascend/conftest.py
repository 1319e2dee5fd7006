"""Tests of the launch path. They need MindSpore's device to be Ascend: `make test-ascend` sees to that."""

import os

import mindspore as ms
import pytest
from mindspore.ops.primitive import _pynative_executor


@pytest.fixture(autouse=True, scope="session")
def _on_ascend():
    if "ASCEND_HOME_PATH" not in os.environ:
        pytest.skip("needs the stand-in for CANN; run `make test-ascend`")
    if ms.get_context("device_target") != "Ascend":
        ms.set_device("Ascend")  # raises the reason why the plugin did not load


@pytest.fixture(autouse=True)
def _outside_any_gradient():
    """After an error inside `ms.grad`, as an earlier test may raise, MindSpore goes on recording."""
    if _pynative_executor.grad_flag():
        _pynative_executor.clear_res()
