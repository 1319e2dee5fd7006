"""Running a sample as a user does."""

import importlib
import runpy
import sys
from pathlib import Path

import pytest

from ms_custom_ops.llama import LlamaForCausalLM

from ..llama.models import tiny, weights
from .chat_model import DATA, TALKS, byte_tokenizer, write

SAMPLES = Path(__file__).parents[2] / "samples"


@pytest.fixture
def run(monkeypatch, capsys):
    def run(sample, *args):
        monkeypatch.syspath_prepend(SAMPLES)
        monkeypatch.setattr(sys, "argv", [sample, *args])
        capsys.readouterr()  # what a refused run left
        runpy.run_path(str(SAMPLES / sample), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture
def sample(monkeypatch):
    monkeypatch.syspath_prepend(SAMPLES)
    return lambda name: importlib.import_module(name if name == "chat" else f"ms_custom_ops.finetune.{name}")


@pytest.fixture
def fine_tune(run):
    save_base()
    write(*TALKS)
    return lambda options="": run("fine_tune.py", str(DATA), "--model=base", "--length=32", *options.split())


def save_base(folder="base", **changes):
    tiny(vocab_size=260, **{"num_hidden_layers": 1, "eos_token_id": 1, **changes}).save_pretrained(folder)
    byte_tokenizer().save_pretrained(folder)


def saved(folder="fine-tuned"):
    return weights(LlamaForCausalLM.from_pretrained(Path(folder)))
