from pathlib import Path

import pytest

from ms_custom_ops import ascendc

HERE = Path(__file__).parent


@pytest.fixture(scope="package", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("a cache")
        patch.setenv("XDG_CACHE_HOME", str(folder))
        yield folder


@pytest.fixture(scope="package")
def scale(cache):
    return ascendc.load(HERE / "scale.asc", "scale<64>")


@pytest.fixture(scope="package")
def shift(cache):
    return ascendc.load(HERE / "project/op_kernel/shift_custom.cpp", "shift_custom", {"DTYPE_X": "bfloat16"})
