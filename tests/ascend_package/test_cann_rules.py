"""A schema that CANN could not build, or that MindSpore would launch wrongly, does not load."""

import dataclasses

import pytest

from ms_custom_ops.backends import cann_rules, library

SCHEMAS = library.load("cpu").schemas
STEP = SCHEMAS["apply_adam_w"]

FAULTS = [
    ("rope_qk", {"inputs": ["dq_out", "x"], "outputs": ["dq", "dk"]}, "two arguments the name dqOut"),
    ("swiglu", {"inputs": ["out", "up"]}, "two arguments the name out"),
    ("swiglu", {"inputs": ["x_1", "up"], "attrs": [["x1", "int"]]}, "two arguments the name x1"),
    ("swiglu", {"outputs": ["gate"]}, "gate is also an output"),
    ("swiglu", {"attrs": [["workspace_size", "int"]]}, "the name workspaceSize is taken"),
    ("swiglu", {"attrs": [["default", "bool"]]}, "the name default is taken"),
    ("swiglu", {"attrs": [["lambda", "float"]]}, "the name lambda is taken"),
    ("swiglu", {"outputs": ["max"]}, "the name max is taken"),
    ("swiglu", {"name": "adam_w_step"}, "two letters in all but the last"),
    ("swiglu", {"name": "rope2d"}, "letters and then digits"),
    ("swiglu", {"outputs": []}, "needs an output"),
    ("swiglu", {"inputs": [f"x{i}" for i in range(11)]}, "would mix up their dtypes"),
    ("swiglu", {"attrs": [[f"a{i}", "float"] for i in range(9)]}, "at most 8 float attributes"),
    ("swiglu", {"attrs": [[f"a{i}", "int"] for i in range(28)]}, "30 other arguments"),
    ("apply_adam_w", {"inputs": STEP.inputs[1:] + STEP.inputs[:1]}, "no list follows a list"),
    (
        "apply_adam_w",
        {"outputs": ["norm", "next_step"], "dtypes": [[*call, "int32"] for call in STEP.dtypes]},
        "need one dtype",
    ),
    ("apply_adam_w", {"attrs": STEP.attrs[::-1]}, "first attribute needs to be the int `count`"),
]


@pytest.mark.parametrize(("name", "changes", "message"), FAULTS)
def test_a_faulty_schema_is_refused(name, changes, message):
    with pytest.raises(RuntimeError, match=f"cannot work on an NPU: .*{message}"):
        cann_rules.require(dataclasses.replace(SCHEMAS[name], **changes))
    cann_rules.require(dataclasses.replace(SCHEMAS[name], **changes, backends=["cpu"]))


def test_the_rules_hold_when_the_library_loads(monkeypatch):
    monkeypatch.setattr(cann_rules, "_MOST_TENSORS", 2)
    with pytest.raises(RuntimeError, match="cannot work on an NPU"):
        library.load.__wrapped__("cpu")
    assert "swiglu" in library.load.__wrapped__("emulator").schemas
