"""Choosing a backend."""

import re

import mindspore as ms
import numpy as np
import pytest

import ms_custom_ops as mco
from ms_custom_ops.backends import choice, cpu, library
from ms_custom_ops.backends.primitive import check_path
from ms_custom_ops.runtime import dispatch

X = ms.Tensor(np.ones(2, np.float32))


@pytest.fixture(autouse=True)
def _fresh_choices():
    dispatch.forget_kernels()
    yield
    dispatch.forget_kernels()


def libraries_used(backend=None):
    layer = mco.SwiGLU(backend)
    layer(X, X)
    return set(re.findall(rb"libmco_(\w+)", layer.get_func_graph_proto()))


def test_the_argument_beats_set_backend_which_beats_the_environment(monkeypatch, graph_mode):
    assert libraries_used() == {b"cpu"}
    monkeypatch.setenv("MS_CUSTOM_OPS_BACKEND", "emulator")
    assert libraries_used() == {b"emulator"}
    mco.set_backend("reference")
    assert libraries_used() == set()
    assert libraries_used("cpu") == {b"cpu"}
    mco.set_backend(None)
    assert libraries_used() == {b"emulator"}


def test_a_backend_that_cannot_run_does_not_turn_into_another(mode):
    with pytest.raises(RuntimeError, match=r"needs an NPU.*build-ascend"):
        mco.SwiGLU("ascend")(X, X)


def test_another_device_gets_the_reference_with_one_warning(monkeypatch):
    monkeypatch.setattr(ms, "get_context", lambda _: "GPU")
    with pytest.warns(UserWarning, match="no kernels for GPU") as warnings:
        assert [choice.resolve(), choice.resolve("auto")] == ["reference"] * 2
    assert len(warnings) == 1
    with pytest.raises(RuntimeError, match=r"device is GPU.*set_device"):
        choice.resolve("cpu")


@pytest.mark.parametrize(
    ("variable", "value", "advice"),
    [
        ("MS_CUSTOM_OPS_BACKEND", "npu", "one of: auto, ascend, cpu"),
        ("MS_CUSTOM_OPS_ISA", "sve", "one of: baseline"),
        ("MS_CUSTOM_OPS_THREADS", "0", "a whole number from 1"),
        ("MS_CUSTOM_OPS_THREADS", "2x", "a whole number from 1"),
    ],
)
def test_a_bad_setting_is_named(variable, value, advice, monkeypatch, mode):
    with monkeypatch.context() as patch:
        patch.setenv(variable, value)
        with pytest.raises((ValueError, RuntimeError), match=f"{variable} is '{value}'.*{advice}"):
            mco.SwiGLU()(X, X)
    cpu.configure()
    assert mco.SwiGLU()(X, X).shape == (2,)


def test_a_bad_name_is_refused_where_it_is_given():
    for give in (mco.set_backend, mco.SwiGLU):
        with pytest.raises(ValueError, match="backend is 'npu', but needs one of"):
            give("npu")


def test_paths_that_mindspore_refuses_are_explained(monkeypatch, tmp_path):
    path = library.load("cpu").path
    with pytest.raises(RuntimeError, match="colon"):
        check_path(tmp_path / "a:b" / path.name)
    monkeypatch.setenv("MS_CUSTOM_AOT_WHITE_LIST", str(tmp_path))
    with pytest.raises(
        RuntimeError, match=f"MS_CUSTOM_AOT_WHITE_LIST.*Unset it.*{re.escape(str(path.parent))}"
    ):
        check_path(path)
    monkeypatch.setenv("MS_CUSTOM_AOT_WHITE_LIST", str(path.parents[1]))
    check_path(path)


def test_a_missing_library_says_how_to_build_it(tmp_path):
    with pytest.raises(RuntimeError, match="pip install"):
        library.Library(tmp_path / "libmco_cpu.so")


def test_the_namesakes_operators_are_explained():
    with pytest.raises(AttributeError, match="mindspore-ai/ms_custom_ops"):
        mco.apply_rotary_pos_emb  # noqa: B018
    assert not hasattr(mco, "anything_else")


@pytest.mark.parametrize("backend", ["cpu", "emulator"])
def test_the_signatures_that_exported_graphs_name_are_kept(backend):
    """Add to this list, but never change it: stored MindIR files call these symbols with these attributes."""
    rope = ["layout", "interleaved", "lookup", "backward"]
    released = {
        "McoSwiglu": (2, [], 1),
        "McoSwigluGrad": (3, [], 2),
        "McoSwigluPacked": (1, ["interleaved"], 1),
        "McoSwigluPackedGrad": (2, ["interleaved"], 1),
        "McoRope": (4, rope, 1),
        "McoRopeQk": (5, rope, 2),
        "McoRmsNorm": (2, ["eps"], 1),
        "McoRmsNormGrad": (3, ["eps"], 2),
        "McoAddRmsNorm": (3, ["eps"], 2),
        "McoAddRmsNormGrad": (5, ["eps"], 2),
        "McoSwigluQuant": (3, ["smoothed"], 2),
        "McoLinearSwiglu": (5, ["gate_bias", "up_bias"], 1),
    }
    native = library.load(backend)
    found = {
        s.symbol: (len(s.inputs), [name for name, _ in s.attrs], len(s.outputs))
        for s in native.schemas.values()
    }
    assert {symbol: found.get(symbol) for symbol in released} == released
    assert all(hasattr(native.dll, symbol + suffix) for symbol in released for suffix in ("", "InferShape"))
