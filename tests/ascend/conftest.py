"""Tests of the launch path. They need MindSpore's device to be Ascend: `make test-ascend` sees to that."""

import os

import mindspore as ms
import pytest


@pytest.fixture(autouse=True, scope="session")
def _on_ascend():
    if "ASCEND_HOME_PATH" not in os.environ:
        pytest.skip("needs the stand-in for CANN; run `make test-ascend`")
    if ms.get_context("device_target") != "Ascend":
        ms.set_device("Ascend")  # raises the reason why the plugin did not load
