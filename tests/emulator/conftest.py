import ml_dtypes
import numpy as np
import pytest

from ms_custom_ops import ascendc


@pytest.fixture(params=["Ascend910B1", "Ascend910B4"])
def soc(request, monkeypatch):
    monkeypatch.setenv("MS_CUSTOM_OPS_SOC", request.param)


@pytest.fixture(scope="session")
def load_text(tmp_path_factory):
    """Compiles the text of a kernel whose entry is `run`."""

    def load(text):
        source = tmp_path_factory.mktemp("kernel") / "kernel.cpp"
        source.write_text(text)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("XDG_CACHE_HOME", str(source.parent))
            return ascendc.load(source, "run")

    return load


@pytest.fixture
def assert_within_bound():
    """Checks a result against the sum of float64 terms: 2e-6 of the largest, and a last place if 16-bit."""

    def check(got, *terms):
        want = sum(terms)
        allowed = 2e-6 * np.max(np.abs(terms), axis=0)
        if got.itemsize == 2:
            info = ml_dtypes.finfo(got.dtype)
            allowed += float(info.eps) * 2 ** np.floor(np.log2(np.maximum(np.abs(want), float(info.tiny))))
        assert got.shape == want.shape
        assert (np.abs(got.astype(np.float64) - want) <= allowed).all()

    return check
