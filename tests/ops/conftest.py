"""One suite over the backends. On an NPU host it runs `ascend`; elsewhere those tests are skipped."""

import mindspore as ms
import pytest

from ms_custom_ops.backends import choice
from ms_custom_ops.runtime.definitions import backend_table
from ms_custom_ops.specs import DTYPES

from .checks import COMPILED, SMALL

FUSED = ["cpu", "emulator", "ascend"]


def pytest_collection_modifyitems(items):
    """Drops the `emulator` cases that would only run the CPU kernel again."""
    same = {name for name, runs in backend_table().items() if runs["emulator"] == "the CPU kernel"}

    def repeats(item):
        params = item.callspec.params if hasattr(item, "callspec") else {}
        if "emulator" not in (params.get("backend"), params.get("fused")):
            return False
        label = params.get("make_call") or params.get("family_call")
        call = SMALL[label]("float32", 1) if label else params.get("call")
        return getattr(call, "name", None) in same

    items[:] = [item for item in items if not repeats(item)]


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


@pytest.fixture(params=COMPILED)
def family_call(request):
    """`make_call` for tests that compile."""
    return SMALL[request.param]


@pytest.fixture(params=DTYPES)
def dtype(request):
    return request.param
