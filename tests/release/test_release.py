"""What the first release offered and stored, against the current code. Needs the git history."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.release

COMMIT = "5c8ec8f"
HERE = Path(__file__).parent
ROOT = HERE.parent.parent
SYMBOLS = {
    "McoSwiglu", "McoSwigluGrad", "McoSwigluPacked", "McoSwigluPackedGrad", "McoSwigluQuant", "McoLinearSwiglu",
    "McoRope", "McoRopeQk", "McoRmsNorm", "McoRmsNormGrad", "McoAddRmsNorm", "McoAddRmsNormGrad",
}  # fmt: skip


def python(*args, cwd, **variables):
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    done = subprocess.run([sys.executable, *args], cwd=cwd, env=environment, capture_output=True, text=True)
    if done.returncode:
        pytest.fail(done.stdout[-2000:] + done.stderr[-6000:], pytrace=False)
    return done.stdout


@pytest.fixture(scope="module")
def release():
    """Its tree, with the CPU library built."""
    tree = ROOT / "build" / f"release-{COMMIT}"
    if not (tree / "ms_custom_ops/_native/libmco_cpu.so").exists():
        tree.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "archive", COMMIT], cwd=ROOT)
        subprocess.run(["tar", "-x", "--exclude=op_impl/emulator"], input=archive, cwd=tree, check=True)
        setup = tree / "setup.py"
        setup.write_text(setup.read_text().replace(', "libmco_emulator": emulator_units', ""))
        python(setup, "--quiet", "build_ext", "--inplace", cwd=tree, MS_CUSTOM_OPS_WERROR=0)
    return tree


def upgrade(program, release, folder):
    """Runs it with the release and then with the current code, at one path: MindIR names the library's."""
    site = folder / "site"
    for tree, action in ((release, "store"), (ROOT, "open")):
        shutil.rmtree(site, ignore_errors=True)
        for part in ("ms_custom_ops", "samples"):
            shutil.copytree(tree / part, site / part)
        python(HERE / program, action, cwd=folder, PYTHONPATH=site)
    return folder


@pytest.fixture(scope="module")
def stored(release, tmp_path_factory):
    return upgrade("stored.py", release, tmp_path_factory.mktemp("stored"))


@pytest.fixture(scope="module")
def interfaces(release, tmp_path_factory):
    folder = upgrade("interface.py", release, tmp_path_factory.mktemp("interface"))
    return [json.loads((folder / f"{action}.json").read_text()) for action in ("store", "open")]


@pytest.mark.parametrize("kind", ["folder", "ckpt", "pickle", "cache", "mindir"])
def test_what_it_stored_gives_the_same_results(stored, kind):
    old, new = np.load(stored / "store.npz"), np.load(stored / "open.npz")
    assert old["package"] == new["package"] == str(stored / "site/ms_custom_ops/__init__.py")
    names = [name for name in old if name.startswith(kind)]
    assert names and names == [name for name in new if name.startswith(kind)]
    for name in names:
        assert np.isfinite(old[name]).all() and old[name].any(), name
        assert (new[name].shape, new[name].dtype) == (old[name].shape, old[name].dtype), name
        np.testing.assert_allclose(new[name], old[name], rtol=2e-5, atol=2e-5, err_msg=name)


def test_the_graphs_call_every_symbol_in_the_upgraded_library(stored):
    library = re.escape(bytes(stored / "site/ms_custom_ops/_native/libmco_cpu.so"))
    graph = (stored / "operators.mindir").read_bytes()
    assert {name.decode() for name in re.findall(library + rb":(Mco[A-Za-z]+)", graph)} == SYMBOLS


def test_its_signatures_are_kept(interfaces):
    old, new = (interface["signatures"] for interface in interfaces)
    assert ["unseen", "POSITIONAL_OR_KEYWORD", "None"] in old["ms_custom_ops.llama.LlamaBlock.construct"]
    for name, parameters in old.items():
        assert name in new
        for index, parameter in enumerate(parameters):
            if parameter[1] == "POSITIONAL_OR_KEYWORD":
                assert new[name][index] == parameter, name
            else:
                assert parameter[::2] in [other[::2] for other in new[name]], name
        for added in (other for other in new[name] if other not in parameters):
            assert added[1].startswith("VAR") or "_empty" not in added[2], f"{name} needs {added[0]}"


def test_its_command_lines_are_accepted(interfaces):
    old, new = (interface["lines"] for interface in interfaces)
    assert ["ms_custom_ops", ["profile", "swiglu", "--shape", "2", "--buffers", "1"]] in old
    assert [line for line in old if line not in new] == []


def command(*argv, **variables):
    return python("-m", "ms_custom_ops", *argv, cwd=".", PYTHONPATH=ROOT, **variables)


def test_its_settings_and_the_keys_of_info_are_kept(release):
    variables = {
        "MS_CUSTOM_OPS_BACKEND": "reference",
        "MS_CUSTOM_OPS_ISA": "baseline",
        "MS_CUSTOM_OPS_THREADS": 1,
    }
    old = json.loads(python("-m", "ms_custom_ops", "info", "--json", cwd=".", PYTHONPATH=release))
    new = json.loads(command("info", "--json", **variables))
    assert (new["default_backend"], new["isa"], new["threads"]) == ("reference", "baseline", 1)
    assert old.keys() <= new.keys() and old["backends"].keys() <= new["backends"].keys()


def test_the_chip_variable_and_the_keys_of_profile_are_kept():
    report = json.loads(
        command("profile", "swiglu", "--shape", "64", "--json", MS_CUSTOM_OPS_SOC="Ascend910B4")
    )
    assert report["soc"] == "Ascend910B4"
    assert report.keys() >= {
        "modelled", "notice", "operator", "shape", "dtype", "time_us", "bound_us", "utilisation", "bandwidth_gb_s",
        "ub_bytes", "plans", "bottleneck",
    }  # fmt: skip


def test_the_home_variable_is_kept(tmp_path):
    assert str(tmp_path / "home") in command(
        "build-ascend", "--dry-run", MS_CUSTOM_OPS_HOME=tmp_path / "home"
    )


def test_every_variable_that_it_read_is_still_read(release):
    def variables(tree):
        files = [tree / "setup.py", *tree.glob("ms_custom_ops/**/*.py"), *tree.glob("op_impl/**/*.cpp")]
        pattern = r'"((?:MS_CUSTOM|ASCEND|XDG)_[A-Z_]+|CXX|CXXFLAGS)"'
        return {name for file in files for name in re.findall(pattern, file.read_text())}

    assert {"XDG_DATA_HOME", "MS_CUSTOM_OPS_WERROR"} <= variables(release) <= variables(ROOT)
