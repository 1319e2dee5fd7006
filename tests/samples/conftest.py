"""Running a sample or a command as a user does."""

import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from ms_custom_ops import cli
from ms_custom_ops.finetune.log import Log
from ms_custom_ops.llama import LlamaForCausalLM

from ..llama.models import tiny, weights
from .chat_model import DATA, TALKS, byte_tokenizer, write

SAMPLES = Path(__file__).parents[2] / "samples"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(sample, *args):
        monkeypatch.setattr(sys, "argv", [sample, *args])
        capsys.readouterr()  # what a refused run left
        runpy.run_path(str(SAMPLES / sample), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture
def command(capsys):
    def command(line):
        capsys.readouterr()
        assert cli.run(line.split()) == 0
        return capsys.readouterr().out

    return command


@pytest.fixture
def fine_tune(run, monkeypatch):
    monkeypatch.setattr(Log, "plot", lambda _: None)  # takes longer than the run
    save_base()
    write(*TALKS)
    return lambda options="": run("fine_tune.py", str(DATA), "--model=base", "--length=32", *options.split())


def start(*command, **environment):
    """A process, and what it printed."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"  # msrun starts the first `python` there
    modules = f"{SAMPLES.parent}:{os.environ.get('PYTHONPATH', '')}"
    own = {"PYTHONPATH": modules, "PATH": path, "TMPDIR": os.getcwd()}
    done = subprocess.run(
        command, env={**os.environ, **own, **environment}, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def two_workers(*program):
    """What each printed."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        cluster = [
            "--master_addr=127.0.0.1",
            f"--master_port={free.getsockname()[1]}",
            "--cluster_time_out=200",
        ]
    start("msrun", "--worker_num=2", "--local_worker_num=2", "--join=True", *cluster, *program)
    return [Path(f"worker_{rank}.log").read_text() for rank in range(2)]


def save_base(folder="base", **changes):
    tiny(vocab_size=260, **{"num_hidden_layers": 1, "eos_token_id": 1, **changes}).save_pretrained(folder)
    byte_tokenizer().save_pretrained(folder)


def saved(folder="fine-tuned"):
    return weights(LlamaForCausalLM.from_pretrained(Path(folder)))
