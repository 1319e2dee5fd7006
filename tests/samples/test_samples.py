"""The samples, run as a user runs them."""

import re
from pathlib import Path

import pytest

from ms_custom_ops.finetune.corpus import read_text
from ms_custom_ops.llama import LlamaForCausalLM

from ..llama.models import distance, tiny, weights
from .conftest import SAMPLES, two_workers

TEXT = "Größe, размер, 大小\nsecond line\n"


def losses(output):
    return [float(x) for x in re.search("loss: (.*)", output)[1].split(" -> ")]


def test_training_reports_the_loss_and_the_unfused_run(run):
    output = run("train_llama.py", "--steps", "18", "--batch", "2", "--length", "32", "--backend", "cpu")
    assert "backend: cpu, instruction set: " in output and " ms unfused" in output
    assert losses(output)[-1] < 0.8 * losses(output)[0]
    assert float(re.search(r"(\S+) at most", output)[1]) < 1e-4


def test_a_fine_tuned_folder_completes_its_text(run):
    tokenizers = pytest.importorskip("tokenizers")
    words = ["?", "one", "two", "three", "four", "five"]
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({x: n for n, x in enumerate(words)}, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tiny(num_hidden_layers=1).save_pretrained("model")
    tokenizer.save("model/tokenizer.json")
    Path("text").write_text("one two three four five " * 20)
    run("train_llama.py", "--model", "model", "--text", "text", "--length", "16", "--learning-rate", "0.02")
    output = run("generate.py", "two", "four five one", "--model", "fine-tuned", "--max-new-tokens", "3")
    assert output.splitlines() == ["two three four five", "four five one two three four"]


@pytest.mark.slow
def test_smollm2_is_fine_tuned_and_completes_a_prompt(run):
    assert run("generate.py").startswith("The capital of France is ")
    Path("text").write_text("The capital of France is a kernel that rotates every row. " * 30)
    history = losses(run("train_llama.py", "--model", "HuggingFaceTB/SmolLM2-135M", "--text", "text"))
    assert history[-1] < history[0] / 2
    assert "a kernel that rotates" in run("generate.py", "--model", "fine-tuned")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "gb18030"])
def test_text_as_people_save_it(encoding, newline):
    Path("text").write_text(TEXT, encoding=encoding, newline=newline)
    assert read_text(Path("text"), "gb18030" if encoding == "gb18030" else "utf-8") == TEXT


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT.encode("gb18030"), "is not utf-8 text .* --encoding"),
        ("no mark".encode("utf-16-le"), "holds NUL characters"),
        (b"", "the text has 0 tokens, but one sequence needs 128"),
        (2**26 + 1, "limit of 64 MiB"),
        (None, "No such file"),
    ],
)
def test_unusable_text_is_named(content, message, run):
    if content is not None:
        Path("text").write_bytes(bytes(content))
    with pytest.raises(SystemExit, match=message):
        run("train_llama.py", "--text", "text")


def test_two_workers_match_one_on_the_joint_batch(run):
    two_workers(SAMPLES / "train_data_parallel.py", "--steps=5", "--output=two")
    assert "worker 1 of 2, step 1" in Path("worker_1.log").read_text()
    run("train_data_parallel.py", "--steps=5", "--output=one")
    one, two = (weights(LlamaForCausalLM.from_pretrained(Path(folder))) for folder in ("one", "two"))
    assert distance(two, one) < 1e-5
