"""Check every operator's values and gradients against float64. The output suits a bug report."""

import argparse
import contextlib
import itertools
import json
import math
import os
import tempfile
from collections.abc import Iterator
from typing import Any

from .. import info, specs
from ..backends import BACKENDS

MODES = {"graph": 0, "pynative": 1}  # mindspore.GRAPH_MODE and PYNATIVE_MODE

# `reference` is only as good as MindSpore's own exp, which is off by up to 4.5 of our bounds.
REFERENCE_BOUNDS = 10


def sample_calls(dtype: str) -> list[specs.Call]:
    return [call for spec in specs.families().values() for call in spec.samples(dtype)]


def _check(call: specs.Call, backend: str, dtype: str, mode: str) -> dict[str, Any]:
    import mindspore as ms

    from .calls import worst_error

    name = " ".join([call.name, *[key for key, value in call.options.items() if value is True], dtype, mode])
    ms.set_context(mode=MODES[mode])
    try:
        error = worst_error(call, backend)
    except Exception as failure:  # reported, and the other checks still run
        return {
            "name": name,
            "passed": False,
            "error": None,
            "exception": f"{type(failure).__name__}: {failure}",
        }
    passed = error <= (REFERENCE_BOUNDS if backend == "reference" else 1)
    return {"name": name, "passed": passed, "error": error if math.isfinite(error) else None}


@contextlib.contextmanager
def _in_scratch_folder() -> Iterator[None]:
    """MindSpore leaves dumps of failed compilations in the working directory."""
    home = os.getcwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            yield
        finally:
            os.chdir(home)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", choices=BACKENDS)
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> int:
    from tqdm import tqdm

    from ..backends import choice

    backend, facts = choice.resolve(args.backend), info.describe()
    todo = [
        (call, dtype, mode)
        for dtype in specs.DTYPES
        for call, mode in itertools.product(sample_calls(dtype), MODES)
    ]
    with _in_scratch_folder():
        checks = [
            _check(call, backend, *rest) for call, *rest in tqdm(todo, backend, disable=None, leave=False)
        ]
    failed = sum(not check["passed"] for check in checks)
    if args.json:
        print(json.dumps({"info": facts, "backend": backend, "checks": checks, "failed": failed}, indent=1))
    else:
        print(
            info.as_text(facts),
            f"\nBackend {backend}. Worst error against float64, as a share of its bound:",
            sep="\n",
        )
        for check in checks:
            error = (
                check.get("exception", "not finite") if check["error"] is None else f"{check['error']:.2f}"
            )
            print(f"{'ok' if check['passed'] else 'FAILED':7}{check['name']:46}{error}")
        print(f"{len(checks) - failed} passed, {failed} failed")
    return 1 if failed else 0
