"""What a stranger does: install outside the checkout, into a clean environment, and use it."""

import os
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from .samples.chat_model import TALKS, write
from .samples.conftest import save_base

ROOT = Path(__file__).parents[1]
LAUNCH = """
import sys, mindspore as ms, numpy as np
from ms_custom_ops import ascendc, swiglu
assert abs(float(swiglu(ms.Tensor([1.0]), ms.Tensor([2.0]), backend="emulator")) - 1.462117) < 1e-5
x = np.ones(64, np.float32)
ascendc.load(sys.argv[1], "scale<64>").launch(1, x, x, 3, 0, bytes(8))
print(x.mean())
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--sdist", "--outdir", folder, ROOT)
    return next(folder.glob("*.tar.gz"))


@pytest.fixture(params=["wheel", "sdist", "git_url"])
def source(request, tmp_path):
    if request.param == "git_url":
        return f"git+{ROOT.as_uri()}"
    archive = request.getfixturevalue("archive")
    if request.param == "sdist":
        return archive
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path / "wheels", archive)
    return next((tmp_path / "wheels").glob("*.whl"))


@pytest.mark.install
def test_a_clean_install(source, tmp_path):
    venv, work, home = tmp_path / "a path with spaces", tmp_path / "work", tmp_path / "home"
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    run(sys.executable, "-m", "venv", venv, env=env)
    run(venv / "bin/python", "-m", "pip", "install", source, f"mindspore=={version('mindspore')}", env=env)
    assert list(venv.glob("lib/*/site-packages/ms_custom_ops/py.typed"))
    assert list(venv.glob("lib/*/site-packages/ms_custom_ops_llama-*/licenses/LICENSE"))

    work.mkdir()
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    options = {"cwd": work, "env": {**env, "HOME": str(home)}}
    obeying_modes = (
        ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.geteuid() == 0 else []
    )
    command = [*obeying_modes, venv / "bin/ms-custom-ops"]
    run("chmod", "-R", "a-w", venv)
    try:
        assert " 0 failed" in run(*command, "selftest", **options)
        assert "cmake" in run(*command, "build-ascend", "--dry-run", **options)
        assert list(home.rglob("mco_swiglu.cpp"))
        sample = [*obeying_modes, venv / "bin/python", tmp_path / "samples/train_llama.py", "--steps", "24"]
        (line,) = [line for line in run(*sample, **options).splitlines() if line.startswith("loss:")]
        losses = [float(word) for word in line.removeprefix("loss:").split("->")]
        assert losses[-1] < losses[0] - 0.5
        kernel = shutil.copy(ROOT / "tests/ascendc/scale.asc", tmp_path)
        launch = [*obeying_modes, venv / "bin/python", "-c", LAUNCH, kernel]
        assert run(*launch, **options) == "3.0\n"
        args = ["--cores", "1", "--args", "float32:64", "float32:64", "3", "0", "struct:int32=0,float32=0"]
        assert "Modelled" in run(*command, "profile", kernel, "--entry", "scale<64>", *args, **options)
        assert not os.listdir(work)

        refusal = subprocess.run([*command, "chat"], capture_output=True, text=True, **options).stderr
        run("chmod", "-R", "u+w", venv)
        run(
            venv / "bin/python",
            "-m",
            "pip",
            "install",
            *shlex.split(refusal.split("pip install")[1]),
            env=env,
        )
        run("chmod", "-R", "a-w", venv)
        save_base(work / "base")
        write(*TALKS, path=work / "data.jsonl")
        flags = ["--model=base", "--batch=3", "--length=32", "--steps=80", "--learning-rate=0.02"]
        run(*command, "fine-tune", "data.jsonl", *flags, **options)
        assert run(*command, "chat", "--max-new-tokens=8", input="hi\nand?\n", **options) == "yo\né大\n"
    finally:
        run("chmod", "-R", "u+w", venv)
        shutil.rmtree(venv)


def test_a_missing_compiler_gets_advice(tmp_path):
    command = [sys.executable, "setup.py", "build_ext", "--build-lib", tmp_path]
    done = subprocess.run(
        command, cwd=ROOT, env={**os.environ, "CXX": "no-such-c++"}, capture_output=True, text=True
    )
    assert done.returncode != 0
    assert "found no C++ compiler 'no-such-c++'. Install g++" in done.stderr
