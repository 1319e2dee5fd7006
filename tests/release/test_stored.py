"""What the earlier releases stored, opened by the current code."""

import re

import numpy as np
import pytest

from .releases import FIRST, RELEASES, SECOND, THIRD, upgrade

pytestmark = pytest.mark.release

PROGRAMS = {FIRST: "stored_first.py", SECOND: "stored_second.py", THIRD: "stored_third.py"}
# What each added. McoCachedAttention is only in graphs that `generate` keeps to itself, and McoSoftmax* in
# those of several devices.
SYMBOLS = {
    FIRST: {
        "McoSwiglu", "McoSwigluGrad", "McoSwigluPacked", "McoSwigluPackedGrad", "McoSwigluQuant", "McoLinearSwiglu",
        "McoRope", "McoRopeQk", "McoRmsNorm", "McoRmsNormGrad", "McoAddRmsNorm", "McoAddRmsNormGrad",
    },
    SECOND: {
        "McoSwigluClamped", "McoSwigluClampedGrad", "McoSwigluClampedPacked", "McoSwigluClampedPackedGrad",
        "McoGeglu", "McoGegluGrad", "McoRmsNormOffset", "McoRmsNormOffsetGrad", "McoAddRmsNormOffset",
        "McoAddRmsNormOffsetGrad", "McoAttention", "McoAttentionGrad", "McoCrossEntropy", "McoCrossEntropyGrad",
        "McoLinearCrossEntropy", "McoLinearCrossEntropyGrad", "McoLinearCrossEntropySum", "McoMatmul",
    },
    THIRD: {
        "McoLogProbs", "McoLogProbsGrad", "McoRmsNormRopeQk", "McoRmsNormRopeQkGrad", "McoLinearSwigluMixed",
        "McoLinear", "McoLookup", "McoResidualAdd", "McoSumOfSquares", "McoAdamW",
    },
}  # fmt: skip


@pytest.fixture(scope="module", params=RELEASES)
def commit(request):
    return request.param


@pytest.fixture(scope="module")
def stored(commit, tmp_path_factory):
    return upgrade(PROGRAMS[commit], commit, tmp_path_factory.mktemp("stored"))


@pytest.mark.parametrize("kind", ["folder", "ckpt", "pickle", "mindir"])
def test_it_gives_the_same_results(stored, kind):
    old, new = np.load(stored / "store.npz"), np.load(stored / "open.npz")
    assert old["package"] == new["package"] == str(stored / "site/ms_custom_ops/__init__.py")
    names = [name for name in old if name.startswith(kind)]
    assert names and names == [name for name in new if name.startswith(kind)]
    for name in names:
        assert np.isfinite(old[name]).all() and old[name].any(), name
        assert (new[name].shape, new[name].dtype) == (old[name].shape, old[name].dtype), name
        np.testing.assert_allclose(new[name], old[name], rtol=2e-5, atol=2e-5, err_msg=name)


def test_the_graphs_call_every_symbol_in_the_upgraded_library(commit, stored):
    library = re.escape(bytes(stored / "site/ms_custom_ops/_native/libmco_cpu.so"))
    graphs = b"".join(path.read_bytes() for path in stored.glob("*.mindir"))
    assert {name.decode() for name in re.findall(library + rb":(Mco[A-Za-z]+)", graphs)} >= SYMBOLS[commit]
