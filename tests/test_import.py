"""Importing the package: it loads MindSpore late, and survives the loss of MindSpore's private names."""

import json
from pathlib import Path

import mindspore as ms
import pytest
from mindspore import nn

import ms_custom_ops as mco
from ms_custom_ops import cli
from ms_custom_ops._mindspore import cells
from ms_custom_ops.verify import selftest

from .test_process import python


def run(text, *arguments):
    Path("script.py").write_text(text)
    done = python("script.py", *arguments)
    assert done.returncode == 0, done.stderr
    return done


def test_the_command_line_answers_without_mindspore():
    run("""
import sys, pytest
from ms_custom_ops import cli

for arguments in [["--version"], ["--help"], *([command, "--help"] for command in cli.COMMANDS)]:
    with pytest.raises(SystemExit, match="0"):
        cli.main(arguments)
assert not {"mindspore", "torch"} & set(sys.modules)
""")


@pytest.mark.parametrize("package", ["mindformers", "vllm_mindspore"])
def test_a_probe_for_the_namesake_finds_nothing(package):
    Path(package).mkdir()
    Path(package, "__init__.py").touch()
    Path(package, "plugins.py").write_text("import plugin")
    Path(package, "probe.py").write_text("""
def found():
    try:
        import ms_custom_ops
    except ModuleNotFoundError as error:
        assert error.name == "ms_custom_ops" and "ms-custom-ops-llama" in str(error)
        return False
    return True
""")
    Path("plugin.py").write_text("import ms_custom_ops")
    run(f"""
import sys
from {package}.probe import found

assert not found() and not found()
assert not any(name.startswith("ms_custom_ops") for name in sys.modules)
import {package}.plugins  # a user's file that it loads does get this package
""")


def test_a_graph_may_be_the_first_to_use_an_export():
    run("""
import ms_custom_ops as mco, mindspore as ms

@ms.jit(fullgraph=True)
def gated(x):
    return mco.swiglu(x, x)

assert "swiglu" not in vars(mco)
assert abs(float(gated(ms.Tensor([1.0]))) - 0.7310586) < 1e-6
""")


def test_exports_are_listed():
    namespace = {}
    exec("from ms_custom_ops import *", namespace)
    assert {"rope", "RMSNorm", "patch"} <= set(namespace) & set(dir(mco))
    assert all(callable(getattr(mco, name)) for name in mco.__all__)


def test_without_private_names_only_their_features_fail():
    done = run("""
import mindspore as ms, pytest
from mindspore import _c_expression
from mindspore.rewrite.common import namespace
from mindspore.rewrite.parsers.assign_parser import AssignParser

del _c_expression.MixedPrecisionType, _c_expression.PyNativeExecutor_, _c_expression.MSContext
del namespace._subtree_black_list, AssignParser._function_parse_black_list

import ms_custom_ops as mco
from ms_custom_ops._mindspore import npu

x = ms.Tensor([1.0])
assert abs(float(ms.grad(mco.SwiGLU())(x, x + 0)) - 0.9276705) < 1e-6
assert abs(float(mco.SwiGLU().to_float(ms.float16)(x, x)) - 0.7310586) < 1e-3
with pytest.raises(RuntimeError, match="mixed precision needs .*MixedPrecisionType"):
    mco.RotaryEmbedding(2).to_float(ms.float16)
assert npu.ascend_soc_version() is None
""")
    assert "AMP level O1 needs" in done.stderr


def test_without_any_private_name_the_model_still_trains():
    """Our look-ups fail, while MindSpore keeps what it needs itself."""
    script = f"""
import pkgutil, sys, mindspore as ms, numpy as np
sys.path.append({str(Path(__file__).parents[1])!r})

def gone(*_):
    raise AttributeError

if sys.argv[1:]:
    pkgutil.resolve_name = gone
    from ms_custom_ops._mindspore import names
    names.getattr = gone

from tests.llama.models import tiny, token_ids

model, ids = tiny(num_hidden_layers=1).set_train(), ms.Tensor(token_ids(2, 5))
loss, gradients = ms.value_and_grad(model, None, model.trainable_params())(ids, ids)
print([float(loss), *(float(np.abs(x.asnumpy()).sum()) for x in gradients)])
"""
    whole, without = json.loads(run(script).stdout), run(script, "without")
    assert json.loads(without.stdout) == pytest.approx(whole, rel=1e-5)
    assert "running at full speed needs" in without.stderr


@pytest.mark.parametrize(("version", "untested"), [("2.7.1", False), ("2.10.3", False), ("2.11.0rc1", True)])
def test_a_newer_mindspore_is_called_untested(version, untested, monkeypatch, capsys):
    monkeypatch.setattr(ms, "__version__", version)
    monkeypatch.setattr(selftest, "sample_calls", lambda _: [])
    for command in ("info", "selftest"):
        assert cli.main([command]) == 0
        assert (f"MindSpore {version} is untested" in capsys.readouterr().out) == untested


def test_a_renamed_attribute_is_not_set_in_vain():
    cell = nn.ReLU()
    del cell._create_time
    with pytest.raises(RuntimeError, match="patch needs `_create_time`"):
        cells.forget_graphs(cell)
