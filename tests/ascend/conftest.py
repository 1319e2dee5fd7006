"""Tests of the launch path. They need MindSpore's device to be Ascend: `make test-ascend` sees to that."""

import mindspore as ms
import pytest


@pytest.fixture(autouse=True, scope="session")
def _on_ascend():
    if ms.get_context("device_target") != "Ascend":
        pytest.skip("needs MindSpore's device to be Ascend; run `make test-ascend`")
