"""Whole mindformers programs on the stand-in for CANN: its Trainer from a YAML file, and two workers."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from mindspore.mindrecord import FileWriter
from safetensors.numpy import load_file

from ..workers import run_workers
from .qwen3 import BATCH, LENGTH, VOCABULARY, assert_close, on_release

HERE = Path(__file__).parent


def python(*arguments, folder=".", **variables):
    Path(folder).mkdir(exist_ok=True)
    environment = {**os.environ, **variables}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done


def test_its_probe_does_not_take_us_for_the_namesake():
    python(
        "-c", "from mindformers.parallel_core.inference import utils; assert not utils.use_ms_custom_ops()"
    )


def train(folder, *launcher):
    """The result of run_job.py, and the checkpoint."""
    # With few cores, MindSpore cannot run an inlined branch, such as the trainer's test for overflow.
    branches = {"MS_DEV_RUNTIME_CONF": "switch_inline:False"}
    python(*launcher, HERE / "run_job.py", "--config", HERE / "job.yaml", folder=folder, **branches)
    (checkpoint,) = Path(folder).glob("output/checkpoint/**/*.safetensors")
    return json.loads(Path(folder, "result.json").read_text()), load_file(checkpoint)


@on_release("2.0.0")
def test_a_yaml_job_gives_the_same_losses_and_checkpoint():
    ids = np.arange(1, LENGTH + 1, dtype=np.int32)
    row = {"input_ids": ids, "labels": ids + 1, "loss_mask": np.ones_like(ids), "position_ids": ids - 1}
    writer = FileWriter("rows.mindrecord")
    writer.add_schema({name: {"type": "int32", "shape": [-1]} for name in row})
    writer.write_raw_data([row] * 8)
    writer.commit()

    (plain, expected), (patched, saved) = train("plain"), train("patched", "-m", "ms_custom_ops.patched")
    assert not plain["ours"]
    assert {"aclnnMcoAddRmsNorm", "aclnnMcoSwigluPacked", "aclnnMcoCrossEntropyGrad"} <= set(patched["ours"])
    assert len(plain["losses"]) == 4 and plain["losses"][-1] < plain["losses"][0] - 0.3
    np.testing.assert_allclose(patched["losses"], plain["losses"], atol=1e-3)
    assert {name: x.shape for name, x in saved.items()} == {name: x.shape for name, x in expected.items()}
    for name in (name for name in saved if name.endswith("weight") and not name.startswith("adam")):
        assert np.abs(saved[name] - expected[name]).mean() < 1e-4, name  # a step moves each by 1e-3


def two_workers(case):
    results = run_workers(Path.cwd(), 2, f"{__package__}.qwen3_worker", [case])
    assert len(results) == 2
    return results


@on_release("2.0.0")
@pytest.mark.parametrize(
    "case", ["sequence", *(pytest.param(case, marks=pytest.mark.slow) for case in ("tensor", "data"))]
)
def test_two_workers_give_the_unpatched_values(case):
    for plain, patched, report in two_workers(case):
        assert not report.skipped
        assert_close(patched, plain)
        assert not {"RmsNorm", "Silu", "Neg", "OneHot"} & patched.counts.keys()
        gathered = [arguments[1][1:] for name, arguments in patched.launches if name == "HcclAllGather"]
        assert all(math.prod(shape) < BATCH * LENGTH * VOCABULARY for shape in gathered)


@on_release("2.1.0")
@pytest.mark.slow
def test_a_split_vocabulary_in_pynative_mode():
    for plain, patched in two_workers("pynative"):
        assert_close(patched, plain, gradients=1e-5)
        assert "Exp" in plain.counts and "Exp" not in patched.counts
