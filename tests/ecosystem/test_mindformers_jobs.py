"""Whole mindformers programs on the stand-in for CANN: its Trainer from a YAML file, and two workers."""

import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from mindspore.mindrecord import FileWriter
from safetensors.numpy import load_file

from ..workers import run_all, run_workers
from .qwen3 import BATCH, LENGTH, VOCABULARY, assert_close, on_release

HERE = Path(__file__).parent


def test_its_probe_does_not_take_us_for_the_namesake():
    probe = "from mindformers.parallel_core.inference import utils; assert not utils.use_ms_custom_ops()"
    subprocess.run([sys.executable, "-c", probe], check=True)


def train(folder, workers, job, *launcher):
    """Each worker's result of run_job.py, and the weights in the checkpoints of all."""
    folder, arguments = Path(folder).absolute(), ["--config", job]
    folder.mkdir()
    module = launcher[0] if launcher else f"{__package__}.run_job"
    arguments = [HERE / "run_job.py", *arguments] if launcher else arguments
    results = (
        run_workers(folder, workers, module, arguments)
        if workers > 1
        else run_all(folder, [{}], module, arguments)
    )
    checkpoints = list(folder.glob("output/checkpoint/**/*.safetensors"))
    assert len(results) == len(checkpoints) == workers
    return results, {name: x for file in checkpoints for name, x in load_file(file).items()}


@on_release("2.0.0")
@pytest.mark.parametrize("stages", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_yaml_job_gives_the_same_losses_and_checkpoint(stages, monkeypatch):
    ids = np.arange(1, LENGTH + 1, dtype=np.int32)
    row = {"input_ids": ids, "labels": ids + 1, "loss_mask": np.ones_like(ids), "position_ids": ids - 1}
    writer = FileWriter("rows.mindrecord")
    writer.add_schema({name: {"type": "int32", "shape": [-1]} for name in row})
    writer.write_raw_data([row] * 8 * stages)
    writer.commit()
    job, file = yaml.safe_load((HERE / "job.yaml").read_text()), Path("job.yaml").absolute()
    job["use_parallel"] = stages > 1
    job["parallel_config"] |= {"pipeline_stage": stages, "micro_batch_num": stages}
    job["model"]["model_config"]["num_hidden_layers"] = stages
    file.write_text(yaml.safe_dump(job))
    # With few cores, MindSpore cannot run an inlined branch, such as the trainer's test for overflow.
    monkeypatch.setenv("MS_DEV_RUNTIME_CONF", "switch_inline:False")

    plain, expected = train("plain", stages, file)
    patched, saved = train("patched", stages, file, "ms_custom_ops.patched")
    assert not any(each["ours"] for each in plain)
    assert all({"aclnnMcoAddRmsNorm", "aclnnMcoSwigluPacked"} <= set(each["ours"]) for each in patched)
    assert "aclnnMcoCrossEntropyGrad" in patched[-1]["ours"]
    assert all(each["sunk"] == 4 for each in plain + patched)
    losses = plain[-1]["losses"]
    assert len(losses) == 4 and losses[-1] < losses[0] - 0.3
    np.testing.assert_allclose(patched[-1]["losses"], losses, atol=1e-3)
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
