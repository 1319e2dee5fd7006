"""One suite over the backends. On an NPU host it runs `ascend`; elsewhere those tests are skipped."""

import mindspore as ms
import pytest

from ms_custom_ops.backends import choice
from ms_custom_ops.specs import DTYPES

from .checks import SMALL

FUSED = ["cpu", "emulator", "ascend"]


def available(name):
    device = ms.get_context("device_target")
    needed = {"ascend": "Ascend", "reference": device}.get(name, "CPU")
    if device != needed:
        pytest.skip(f"backend {name} needs MindSpore's device to be {needed}")
    return choice.resolve(name)


@pytest.fixture(params=[*FUSED, "reference"])
def backend(request):
    return available(request.param)


@pytest.fixture(params=FUSED)
def fused(request):
    """The backends that the error bound and the size guarantees hold for."""
    return available(request.param)


@pytest.fixture(params=["cpu", "ascend"])
def device(request):
    """For tests of how MindSpore calls a kernel: `emulator` is called through the same code as `cpu`."""
    return available(request.param)


@pytest.fixture(params=SMALL)
def make_call(request):
    """Of a dtype, and the length of an axis that changes between batches."""
    return SMALL[request.param]


@pytest.fixture(params=DTYPES)
def dtype(request):
    return request.param
