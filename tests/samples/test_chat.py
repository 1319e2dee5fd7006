"""Fine-tuning on conversations, and chatting with the result."""

import importlib
import io
import json
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

from ms_custom_ops.llama import LlamaForCausalLM

from ..llama.models import distance, their_model, tiny, weights
from .chat_model import TEMPLATE, byte_tokenizer
from .conftest import SAMPLES

torch = pytest.importorskip("torch")
DATA = Path("data.jsonl")


def talk(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


TALKS = [talk("hi", "yo", "and?", "é大"), talk("two", "2"), talk("three", "3!"), talk("a longer one", "ok")]
GOOD = json.dumps({"messages": TALKS[1]})


@pytest.fixture
def sample(monkeypatch):
    monkeypatch.syspath_prepend(SAMPLES)
    return importlib.import_module


@pytest.fixture
def fine_tune(run):
    tiny(vocab_size=258, num_hidden_layers=1, eos_token_id=1).save_pretrained("base")
    byte_tokenizer().save_pretrained("base")
    DATA.write_text("".join(json.dumps({"messages": messages}) + "\n" for messages in TALKS))
    return lambda options: run("fine_tune.py", str(DATA), "--model=base", "--length=32", *options.split())


def figures(name, output):
    return [float(x) for x in re.findall(rf"{name} ([\d.]+)", output)]


def saved(folder):
    return weights(LlamaForCausalLM.from_pretrained(Path(folder)))


def their_loss(model):
    """Each conversation alone and unpadded, with its answers found by their spelling."""
    tokenizer, losses = byte_tokenizer(), []
    for messages in TALKS:
        ids, answer = [], []
        for message in messages:
            head, body = (
                tokenizer.encode(x) for x in (f"<s>{message['role'][0]}:", message["content"] + "</s>")
            )
            ids += head + body
            answer += [False] * len(head) + [message["role"] == "assistant"] * len(body)
        ids = torch.tensor(ids)
        each = torch.nn.functional.cross_entropy(model(ids[None]).logits[0, :-1], ids[1:], reduction="none")
        losses.append(each[answer[1:]])
    return torch.cat(losses).mean()


def test_packed_accumulated_clipped_steps_are_pytorchs_on_single_conversations(fine_tune):
    output = fine_tune(
        "--validation=data.jsonl --batch=2 --accumulate=2 --steps=4 --warmup=0.5 --learning-rate=0.01"
    )
    assert "training: 4 conversations in 3 rows, 17 answer tokens" in output
    model, losses, norms = their_model("base"), [], []
    optimizer = torch.optim.Adam(model.parameters())
    for rate in (0.005, 0.01, 0.01, 0.005):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        (loss := their_loss(model)).backward()
        losses.append(loss.item())
        norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), 1).item())
        optimizer.step()
    assert min(norms) > 1
    np.testing.assert_allclose(figures(": loss", output), losses, atol=1e-3)
    np.testing.assert_allclose(figures("norm", output), norms, rtol=1e-3)
    after = their_loss(their_model("fine-tuned")).item()
    np.testing.assert_allclose(figures("validation loss", output), [losses[0], after], atol=1e-4)


def test_a_stopped_lora_run_resumes_exactly_and_is_merged(fine_tune, sample, monkeypatch):
    options = "--hold-out=0 --lora=2 --steps=5 --learning-rate=0.01"
    output = fine_tune(f"{options} --validation=data.jsonl --output=whole")
    before, after = figures("validation loss", output)
    assert after < before - 0.2 and after == pytest.approx(their_loss(their_model("whole")).item(), abs=1e-4)
    base = saved("base")
    for name, change in ((name, x - base[name]) for name, x in saved("whole").items()):
        assert np.linalg.matrix_rank(change, 1e-5) == 2 if "_proj" in name else not change.any()

    trainer, calls = sample("trainer").Trainer, []

    def step(self, rows, step=trainer.step):
        calls.append(rows)
        if len(calls) == 2:
            signal.raise_signal(signal.SIGINT)
        return step(self, rows)

    monkeypatch.setattr(trainer, "step", step)
    with pytest.raises(SystemExit, match="stopped after step 2"):
        fine_tune(options)
    with pytest.raises(SystemExit, match="holds an unfinished run"):
        fine_tune(options)
    with pytest.raises(SystemExit, match="--batch was 1, and is now 2"):
        fine_tune(f"{options} --resume --batch=2")
    fine_tune(f"{options} --resume")
    assert len(calls) == 5 and distance(saved("fine-tuned"), saved("whole")) < 1e-6


def test_the_result_answers_in_the_chat_and_in_a_pipeline(fine_tune, run, monkeypatch):
    fine_tune("--hold-out=0 --batch=3 --epochs=80 --learning-rate=0.02 --dtype=bfloat16")
    monkeypatch.setattr(sys, "stdin", io.StringIO("hi\n\nand?\n"))
    assert run("chat.py", "--max-new-tokens=8") == "yo\né大\n"
    monkeypatch.setattr(sys, "stdin", io.StringIO("three\n"))
    assert run("chat.py", "--max-new-tokens=8", "--top-k=1", "--seed=0") == "3!\n"
    pipeline = pytest.importorskip("transformers").pipeline("text-generation", "fine-tuned")
    assert pipeline(talk("two"), do_sample=False, max_new_tokens=8)[0]["generated_text"] == TALKS[1]


def test_the_chat_holds_back_half_a_character_and_forgets_what_does_not_fit(sample):
    chat, tokenizer = sample("chat"), byte_tokenizer()
    assert list(chat.pieces(tokenizer, tokenizer.encode("a大b"))) == ["a", "大", "b", ""]
    messages = [{"role": "system", "content": "be"}, *talk("old", "x", "new")]
    assert tokenizer.decode(chat.prompt_ids(tokenizer, messages, 20)) == "<s>s:be</s><s>u:new</s><s>a:"
    with pytest.raises(ValueError, match="the prompt has 16 tokens"):
        chat.prompt_ids(tokenizer, messages, 15)


def test_held_out_and_cut_conversations_are_reported(fine_tune, sample, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", str(DATA), "--model=base", "--length=24"])
    module = sample("fine_tune")
    rows, held = module.load_rows(module.arguments())
    output = capsys.readouterr().out
    assert "1 of 4 conversations are cut at --length, from line 1" in output and "training: 3 conv" in output
    assert (rows[:, 1] >= 0).sum() + (held[:, 1] >= 0).sum() == 3 + 2 + 3 + 3 + 1
    with pytest.raises(SystemExit, match="no answer for training starts within 4 tokens"):
        fine_tune("--length=4")


def test_a_template_that_rewrites_earlier_answers_gives_a_document_for_each(sample):
    tokenizer = byte_tokenizer(
        TEMPLATE.replace("{{ m.c", "{{ '~' if loop.last and m.role != 'user' }}{{ m.c")
    )
    documents = sample("conversations").tokenize(DATA, {1: TALKS[0]}, tokenizer)[1]
    assert [tokenizer.decode(labels[labels >= 0]) for _, labels in documents] == ["~yo</s>", "~é大</s>"]
    with pytest.raises(ValueError, match="line 7: the model's chat template refuses it: no"):
        sample("conversations").tokenize(DATA, {7: TALKS[0]}, byte_tokenizer("{{ raise_exception('no') }}"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_conversations_as_people_save_them(encoding, sample):
    question = {"Role": "User ", "content": [{"type": "text", "text": "a\u2028b"}], "name": "me"}
    line = json.dumps({"id": 1, "messages": [question, talk("", "大")[1]]}, ensure_ascii=False)
    DATA.write_text(f"\n{line}\n  \n\ufeff{GOOD}", encoding=encoding, newline="\r\n")
    assert sample("conversations").read(DATA) == {2: talk("a\u2028b", "大"), 4: TALKS[1]}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (GOOD[:-1], "not JSON at column"),
        ("[" * 10**5, "recursion"),
        (f"[{GOOD}]", "needs to look like"),
        ('{"messages": [], "messages": [1]}', 'gives "messages" twice'),
        ('{"messages": ["hi"]}', "message 1 needs to be an object"),
        (json.dumps({"messages": talk("hi")}), "has no assistant message"),
        (json.dumps({"messages": TALKS[1][::-1]}), "starts with an assistant message"),
        (json.dumps({"messages": TALKS[1], "system": "be"}), 'has "system" beside'),
        (GOOD.replace("user", "human"), "message 1 has the role 'human'"),
        (GOOD.replace('"2"', "2"), "message 2 has the content 2"),
        (GOOD.replace('"2"', '" "'), "message 2 is an empty answer"),
        (GOOD.replace('"2"', '"2", "weight": 0'), "has the weight 0"),
        (GOOD.replace('"2"', 'null, "tool_calls": [1]'), 'has "tool_calls"'),
        (GOOD.replace("two", "\\ud800"), "surrogates not allowed"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_line_is_named_before_a_model_is_looked_for(line, message, run):
    DATA.write_text(f"{GOOD}\n\n{line}\n")
    with pytest.raises(SystemExit, match=f"data.jsonl, line 3: .*{message}"):
        run("fine_tune.py", str(DATA), "--model=./absent")
