"""The samples on an NPU: one device and several workers, against a CPU."""

import io
import re
import signal
import sys
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest

from ms_custom_ops.finetune import trainer
from ms_custom_ops.finetune.trainer import Trainer
from tests.llama.models import distance
from tests.samples.chat_model import TALKS, figures, talk, write
from tests.samples.conftest import run, save_base, saved, start, two_workers  # noqa: F401  (run is a fixture)

from .stand_in.device import recording

# ruff: noqa: F811

QWEN3 = {"model_type": "qwen3", "head_dim": 16, "num_attention_heads": 4, "num_key_value_heads": 2}
COMMAND = "data.jsonl --model=base --length=32 --learning-rate=0.003"
VALIDATION = "--validation=data.jsonl"
LORA = "--lora=2 --accumulate=2 --recompute"
WORKER = Path(__file__).with_name("samples_worker.py")


TWENTY = f"{COMMAND} --steps=20"
SHARED = f"{COMMAND} --model=wide --steps=3 --precision=float32 {VALIDATION}"
# The flags of one worker on a CPU, and of each run of two. LoRA is first, as the others leave a parallel mode set.
WAYS = {
    "LoRA": (LORA, [f"{LORA} --interrupt", f"{LORA} --resume"]),
    "data-parallel": ("--accumulate=2", ["--accumulate=2 --interrupt", "--accumulate=2 --resume"]),
    "tensor-parallel": ("", ["--batch=2 --tensor-parallel=2"]),
}
shares_runs = pytest.mark.xdist_group("samples")  # so that one process makes the two fixtures below


def write_data():
    write(*TALKS, talk("x", "y"), talk("one", "1"))


def by_output(printed):
    """What the runs printed, for each output folder."""
    parts, found = re.split(r"^run into (\S+)$", printed, flags=re.MULTILINE), {}
    for name, text in zip(parts[1::2], parts[2::2], strict=True):
        found[name] = found.get(name, "") + text
    return found


@pytest.fixture(autouse=True)
def _data(_clean_state):
    write_data()


@pytest.fixture(scope="module")
def cpu(tmp_path_factory):
    """A folder with every run on a CPU, and what each printed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("runs"))
        write_data()
        save_base(**QWEN3)
        save_base("deep", **QWEN3, num_hidden_layers=2)
        # MindSpore splits only large states.
        save_base("wide", **QWEN3, intermediate_size=640, tie_word_embeddings=True)
        runs = [
            f"{TWENTY} --model=deep --output=twenty",
            f"{COMMAND} --batch=4 --steps=80 --learning-rate=0.02 --output=trained",
            *(f"{SHARED} {alone} --batch=2 --output=one-{way}" for way, (alone, _) in WAYS.items()),
        ]
        return folder, by_output(start(sys.executable, WORKER, "--cpu", *runs))


@pytest.fixture(scope="module")
def two(cpu):
    """What each of two workers printed. They save into the CPU's folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(cpu[0])
        runs = (f"{SHARED} {flags} --output={way}" for way, (_, each) in WAYS.items() for flags in each)
        return [by_output(printed) for printed in two_workers(WORKER, *runs)]


@shares_runs
def test_twenty_packed_steps_follow_the_cpus(run, cpu):
    folder, printed = cpu
    command, expected = f"{TWENTY} --model={folder}/deep", figures(": loss", printed["twenty"])
    assert len(expected) == 20 and expected[-1] < 0.8 * expected[0]
    for flags, dtype, tolerance in (("--precision=float32", "float32", 1e-4), ("", "bfloat16", 2e-2)):
        with recording() as launches:
            output = run("fine_tune.py", *f"{command} {flags} --output={dtype}".split())
            launched = launches()
        np.testing.assert_allclose(figures(": loss", output), expected, rtol=tolerance)
        assert {x[0][0] for name, x in launched if "FlashAttention" in name} == {dtype}
        assert not [name for name, _ in launched if "Softmax" in name and "Mco" not in name]
    assert distance(saved("float32"), saved(folder / "twenty")) < 1e-3


def test_bfloat16_weights_take_the_steps_of_float32_ones_and_resume(run, monkeypatch):
    save_base(**QWEN3)
    command = [
        *COMMAND.split(),
        "--learning-rate=1e-5",
        "--accumulate=2",
        "--warmup=0",
    ]  # far below a last place
    held, step = [], Trainer.step

    def stopping(self, rows):
        held.append({x.dtype for x in self.optimizer.parameters if "proj" in x.name})
        signal.raise_signal(signal.SIGINT)
        return step(self, rows)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="stopped after step 1"):
        patch.setattr(Trainer, "step", stopping)
        run("fine_tune.py", *command, "--steps=2")
    run("fine_tune.py", *command, "--steps=2", "--resume")
    monkeypatch.setattr(trainer, "_narrow_projections", lambda _: {})
    run("fine_tune.py", *command, "--steps=2", "--output=float32")
    assert held == [{ms.bfloat16}]
    assert distance(saved(), saved("float32")) < 0.02 * distance(saved(), saved("base"))


def test_lora_on_a_rounded_base_is_merged_into_the_exact_one_and_recomputed(run):
    save_base(**QWEN3)
    with recording() as launches:
        run("fine_tune.py", *f"{COMMAND} --steps=1 --lora=2 --lora-targets=down_proj --recompute".split())
        launched = launches()
    assert [name for name, _ in launched].count("aclnnMcoSwiglu") == 2
    assert not [x for name, x in launched if ["float32", 44, 32] in x]  # the projections are held in 16 bits
    base = saved("base")
    for name, change in ((name, x - base[name]) for name, x in saved().items()):
        assert np.linalg.matrix_rank(change, 1e-6) == 2 if "down_proj" in name else not change.any()


@shares_runs
def test_a_trained_model_chats_and_completes_in_16_bits(run, monkeypatch, cpu):
    Path("fine-tuned").symlink_to(cpu[0] / "trained")
    monkeypatch.setattr(sys, "stdin", io.StringIO("hi\nand?\n"))
    with recording() as launches:
        assert run("chat.py", "--max-new-tokens=8") == "yo\né大\n"
        assert run("generate.py", "<s>u:two</s><s>a:", "--model=fine-tuned") == "u:twoa:2\n"
        assert {x[0][0] for name, x in launches() if "Swiglu" in name} == {"bfloat16"}


def test_the_other_samples_run(run):
    save_base(**QWEN3)
    Path("text").write_text("one two three " * 9)
    output = run("train_llama.py", "--steps=2", "--batch=1", "--length=8")
    assert "backend: ascend" in output and float(re.search(r"(\S+) at most", output)[1]) < 1e-4
    assert figures("loss", run("train_data_parallel.py", "--steps=1", "--batch=1"))[0] > 5
    output = run("quantised_perplexity.py", "--model=base", "--text=text", "--windows=1", "--length=8")
    exact, *quantised = figures(": *", output)
    assert quantised == pytest.approx([exact] * 2, rel=0.05)


@shares_runs
@pytest.mark.parametrize("way", WAYS)
def test_two_workers_give_the_weights_of_one(way, cpu, two):
    (folder, printed), (alone, runs) = cpu, WAYS[way]
    expected, (first, second) = printed[f"one-{way}"], (worker[way] for worker in two)
    assert first.count("resuming after step 2") == len(runs) - 1
    assert second.count("DistributedTrainer" if alone == LORA else "part: (320, 32)") == 3
    assert "loss" not in second
    for name in (": loss", "gradient norm"):
        np.testing.assert_allclose(figures(name, first), figures(name, expected), rtol=1e-3)
    last, expected_last = (figures("validation loss", output)[-1] for output in (first, expected))
    assert last == pytest.approx(expected_last, abs=1e-3)
    assert distance(saved(folder / way), saved(folder / f"one-{way}")) < 1e-3


def test_one_rank_of_eight_compiles():
    save_base(**{**QWEN3, "num_key_value_heads": 4}, intermediate_size=4096)
    flags = f"{COMMAND} --steps=1 --tensor-parallel=4 --recompute {VALIDATION}"
    output = start(sys.executable, WORKER, flags, MS_SIMULATION_LEVEL="3", RANK_SIZE="8", RANK_ID="5")
    assert "part: (512, 32)" in output
