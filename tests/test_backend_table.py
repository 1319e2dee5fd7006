"""Operators that lack a kernel on a backend, and the table that says what runs there.

Run as a module, this writes the table into the manual.
"""

import dataclasses
import json
import re
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest

import ms_custom_ops as mco
from ms_custom_ops import info
from ms_custom_ops.backends import library
from ms_custom_ops.cli import main
from ms_custom_ops.ops.swiglu import swiglu
from ms_custom_ops.runtime import definitions, dispatch
from ms_custom_ops.runtime.definitions import Fallback, backend_table

PAGE = Path(__file__).parents[1] / "docs/backends.md"


def true_page():
    table = info.as_table(backend_table()) + "\n"
    page, count = re.subn(r"(?<=test_backend_table -->\n)(\|.*\n)+", table, PAGE.read_text())
    assert count == 1
    return page


def test_the_manuals_table_is_true():
    assert PAGE.read_text() == true_page(), "run: python -m tests.test_backend_table"


def test_info_prints_the_table(capsys):
    assert main(["info", "--json"]) == 0
    operators = json.loads(capsys.readouterr().out)["operators"]
    assert operators["rope"] == {"cpu": "C++", "emulator": "Ascend C", "ascend": "Ascend C"}
    assert main(["info"]) == 0
    assert re.search(r"\| rope +\| C\+\+ +\| Ascend C", capsys.readouterr().out)


@pytest.fixture
def declare(monkeypatch):
    """Takes SwiGLU's kernel from the emulator. Returns a function that declares what runs instead."""
    schemas = library.load("cpu").schemas
    monkeypatch.setitem(schemas, "swiglu", dataclasses.replace(schemas["swiglu"], backends=["cpu", "ascend"]))

    def declare(fallback):
        changed = dataclasses.replace(definitions.definitions["swiglu"], fallbacks={"emulator": fallback})
        monkeypatch.setitem(definitions.definitions, "swiglu", changed)

    dispatch.forget_kernels()
    yield declare
    dispatch.forget_kernels()


GATE, UP = ms.Tensor([1.0]), ms.Tensor([2.0])


def test_the_cpu_kernel_instead(declare, graph_mode):
    declare(Fallback("the CPU kernel", "cpu"))
    layer = mco.SwiGLU("emulator")
    assert float(layer(GATE, UP)) == pytest.approx(2 / (1 + np.exp(-1)))
    assert set(re.findall(rb"libmco_(\w+)", layer.get_func_graph_proto())) == {b"cpu"}
    assert backend_table()["swiglu"]["emulator"] == "the CPU kernel"


def product(gate, up):
    return gate * up


def test_a_function_instead(declare, mode):
    declare(Fallback("a product", {"emulator": product}.get))
    assert float(ms.grad(mco.SwiGLU("emulator"))(GATE, UP)) == 2


def test_neither_kernel_nor_declaration_is_an_error(declare):
    for use in (backend_table, lambda: swiglu(GATE, UP, backend="emulator")):
        with pytest.raises(RuntimeError, match="swiglu has no kernel for backend 'emulator'"):
            use()


if __name__ == "__main__":
    PAGE.write_text(true_page())
