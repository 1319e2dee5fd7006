"""Building an earlier release from the git history, and running a program before and after an upgrade."""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

FIRST, SECOND, THIRD = RELEASES = ("5c8ec8f", "0b5d553", "30d4b68")
HERE = Path(__file__).parent
ROOT = HERE.parent.parent


def python(*args, cwd=".", fails=False, **variables):
    """What it printed: with `fails`, as its error."""
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    done = subprocess.run([sys.executable, *args], cwd=cwd, env=environment, capture_output=True, text=True)
    if bool(done.returncode) != fails:
        pytest.fail(done.stdout[-2000:] + done.stderr[-6000:], pytrace=False)
    return done.stderr if fails else done.stdout


@functools.cache
def built(commit):
    """Its tree, with only the CPU library, unoptimised."""
    tree = ROOT / "build" / f"release-{commit}"
    if not (tree / "ms_custom_ops/_native/libmco_cpu.so").exists():
        tree.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "--exclude=op_impl/emulator"], input=archive, cwd=tree, check=True)
        setup = tree / "setup.py"
        text = setup.read_text().replace(', "libmco_emulator": emulator_units', "")
        setup.write_text(re.sub(r'"-O\d"', '"-O0"', text))
        python(setup, "--quiet", "build_ext", "--inplace", cwd=tree, MS_CUSTOM_OPS_WERROR=0)
    return tree


def upgrade(program, commit, folder):
    """Runs it with the release and then with the current code, at one path: MindIR names the library's."""
    site = folder / "site"
    for tree, action in ((built(commit), "store"), (ROOT, "open")):
        shutil.rmtree(site, ignore_errors=True)
        for part in ("ms_custom_ops", "samples", "docs"):
            shutil.copytree(tree / part, site / part, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(tree / "README.md", site)
        python(HERE / program, action, cwd=folder, PYTHONPATH=site)
    return folder
