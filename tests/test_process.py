"""The package in a process of its own: settings, warnings, threads, fork, memory and exit."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import ms_custom_ops as mco

PRELUDE = """
import mindspore as ms, numpy as np, ms_custom_ops as mco
ones = lambda *shape: ms.Tensor(np.ones(shape, np.float32))
right = lambda y: bool(np.allclose(y.asnumpy(), 0.7310586))
"""


def python(*arguments, **variables):
    env = {**os.environ, "PYTHONPATH": str(Path(mco.__file__).parents[1]), **variables}
    return subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True, timeout=280)


def script(text, **variables):
    Path("script.py").write_text(PRELUDE + textwrap.dedent(text))
    done = python("script.py", **variables)
    assert done.returncode == 0, done.stderr  # which includes a clean exit, with our threads alive
    return done


def test_the_environment_picks_backend_isa_and_threads():
    variables = {
        "MS_CUSTOM_OPS_BACKEND": "emulator",
        "MS_CUSTOM_OPS_ISA": "baseline",
        "MS_CUSTOM_OPS_THREADS": "3",
    }
    facts = json.loads(python("-m", "ms_custom_ops", "info", "--json", **variables).stdout)
    assert (facts["default_backend"], facts["isa"], facts["threads"]) == ("emulator", "baseline", 3)
    assert not os.listdir()


@pytest.mark.parametrize("backend", ["cpu", "emulator"])
def test_a_bad_position_is_reported_once(backend):
    done = script(
        """
        for position in (9, -4):
            mco.rope(ones(1, 1, 1, 2), ones(5, 2), ones(5, 2), ms.Tensor([position])).asnumpy()
        """,
        MS_CUSTOM_OPS_BACKEND=backend,
    )
    (warning,) = [line for line in done.stderr.splitlines() if "ms_custom_ops warning" in line]
    assert "position 9" in warning and "P = 5" in warning


def test_threads_start_only_for_large_inputs_and_survive_callers_and_forks():
    script(
        """
        import glob, os
        from concurrent.futures import ThreadPoolExecutor
        from ms_custom_ops.backends import library

        def workers():
            return [open(name).read() for name in glob.glob("/proc/self/task/*/comm")].count("ms_custom_ops\\n")

        assert right(mco.swiglu(ones(11008), ones(11008))) and workers() == 0
        x = ones(256, 11008)
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(lambda _: right(mco.swiglu(x, x)), range(200)))
        assert workers() == 2

        rows = ms.dataset.GeneratorDataset(
            [(np.full(3, i),) for i in range(8)], ["row"], num_parallel_workers=2, shuffle=False
        )
        assert [row[0] for (row,) in rows.create_tuple_iterator(num_epochs=1, output_numpy=True)] == list(range(8))

        array = x.asnumpy()
        if os.fork() == 0:  # MindSpore's operators hang in a child, but the kernels themselves must not
            os._exit(not np.allclose(library.load("cpu").run("swiglu", [array, array])[0], 0.7310586))
        assert os.wait()[1] == 0 and right(mco.swiglu(x, x))
        """,
        MS_CUSTOM_OPS_THREADS="3",
    )


def test_memory_stays_flat_over_100_000_calls():
    done = script(
        """
        import psutil
        x, table = ones(1, 2, 2, 8), ones(2, 8)
        for calls in (20_000, 50_000):  # MindSpore itself grows by a few MB at first
            before = psutil.Process().memory_info().rss
            for i in range(calls):
                y = mco.rope(mco.swiglu(x, x), table, table)
                if i % 100 == 99:
                    y.asnumpy()
        print(psutil.Process().memory_info().rss - before)
        """
    )
    assert int(done.stdout) < 3e6  # a leak of one small allocation a call is 3.2 MB


def test_numpy_2_and_other_systems_are_refused_with_advice():
    done = python("-c", "import numpy; numpy.__version__ = '2.1.0'; import ms_custom_ops")
    assert "pip install 'numpy<2'" in done.stderr
    done = python("-c", "import numpy, sys; sys.platform = 'darwin'; import ms_custom_ops")
    assert "needs Linux" in done.stderr and "WSL" in done.stderr


def test_memory_stays_flat_over_new_shapes():
    done = script(
        """
        import psutil
        for rows in (range(1, 15), range(15, 30)):
            before = psutil.Process().memory_info().rss
            for row in rows:
                results = [mco.swiglu(ones(row, column), ones(row, column)) for column in range(1, 41)]
                assert right(results[-1])
        print((psutil.Process().memory_info().rss - before) // 600)
        """
    )
    assert int(done.stdout) < 5000  # bytes for each shape; MindSpore would keep 30,000


def test_a_model_trains_and_generates_as_on_a_machine_with_many_cores():
    """With more than one actor thread, MindSpore runs a graph by another route."""
    script(
        f"""
        import sys
        sys.path.insert(0, {str(Path(__file__).parents[1])!r})
        ms.runtime.dispatch_threads_num(3)
        ms.set_context(mode=ms.GRAPH_MODE)
        from tests.llama.models import *

        model, ids = tiny(), token_ids(2, 6)
        twin = their_twin(model)
        assert distance(loss_and_grads(model, ids)[1], their_results(twin, ids)[2]) < 1e-4

        def hook(cell, inputs, output):  # so that decoding is a graph
            return output

        model.model.norm.register_forward_hook(hook)
        for _ in range(2):
            np.testing.assert_array_equal(model.generate(ids, 8).asnumpy(), their_tokens(twin, ids, 8))
        """
    )
