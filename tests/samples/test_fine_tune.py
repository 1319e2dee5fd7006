"""What `fine-tune` trains and saves, against PyTorch, and chatting with the result."""

import io
import json
import sys
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from mindspore import nn
from safetensors.numpy import load_file

from ms_custom_ops.finetune import chat, memory
from ms_custom_ops.llama import LlamaConfig, LlamaForCausalLM

from ..llama.models import distance, their_model
from .chat_model import DATA, TALKS, TEMPLATE, byte_tokenizer, figures, talk, write
from .conftest import save_base, saved, start

torch = pytest.importorskip("torch")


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


def test_recomputing_changes_nothing_but_is_asked_of_each_block(fine_tune, monkeypatch):
    asked, recompute = [], nn.Cell.recompute
    monkeypatch.setattr(nn.Cell, "recompute", lambda cell: asked.append(cell) or recompute(cell))
    fine_tune("--steps=2 --output=kept")
    assert not asked
    fine_tune("--steps=2 --recompute")
    assert len(asked) == 1 and distance(saved(), saved("kept")) < 1e-5


def test_lora_on_a_16_bit_base_is_merged_exactly_or_saved_for_peft(fine_tune, command):
    LlamaForCausalLM.from_pretrained("base").save_pretrained("base", dtype="bfloat16")
    options = "--lora=2 --lora-alpha=3 --lora-targets=q_proj,down_proj --steps=5 --learning-rate=0.02"
    before, after = figures("validation loss", fine_tune(f"{options} --validation=data.jsonl"))
    assert after < before - 0.1
    assert after == pytest.approx(their_loss(their_model("fine-tuned")).item(), abs=1e-4)
    base = saved("base")
    for name, change in ((name, x - base[name]) for name, x in saved().items()):
        adapted = "q_proj" in name or "down_proj" in name
        assert np.linalg.matrix_rank(change, 1e-5) == 2 if adapted else not change.any()

    with pytest.raises(SystemExit, match="holds a whole model"):
        fine_tune(f"{options} --save-adapter --overwrite")
    fine_tune(f"{options} --validation=data.jsonl --save-adapter --output=adapter")
    assert not Path("adapter/model.safetensors").exists()
    adapted = pytest.importorskip("peft").PeftModel.from_pretrained(their_model("base"), "adapter")
    assert adapted.peft_config["default"].lora_alpha == 3
    assert after == pytest.approx(their_loss(adapted).item(), abs=1e-4)
    loss, perplexity = figures(
        "(?:loss|perplexity)", command("evaluate data.jsonl --model=adapter --batch=3")
    )
    assert loss == pytest.approx(after, abs=1e-4) and perplexity == pytest.approx(np.exp(after), rel=1e-3)
    command("merge adapter --output=merged")
    assert distance(saved("merged"), saved()) < 1e-6
    with pytest.raises(FileExistsError, match="holds a model"):
        command("merge adapter --output=merged")
    with pytest.raises(ValueError, match="the adapter's base"):
        command("merge adapter --output=base --overwrite")
    with pytest.raises(ValueError, match="nothing to merge"):
        command("merge base --output=other")


@pytest.mark.parametrize("flags", ["", "--lora=2 --lora-targets=v_proj,q_proj --save-adapter"])
def test_pefts_adapter_goes_on_training(flags, fine_tune):
    peft = pytest.importorskip("peft")
    torch.manual_seed(0)
    model = peft.get_peft_model(
        their_model("base"), peft.LoraConfig(r=2, lora_alpha=5, init_lora_weights=False)
    )
    model.save_pretrained("adapter")  # without a tokenizer
    with pytest.raises(SystemExit, match="--lora is 4, but the adapter in adapter has 2"):
        fine_tune("--model=adapter --lora=4")
    fine_tune(f"--model=adapter --batch=3 --steps=1 --clip=0 {flags}")
    their_loss(model).backward()
    torch.optim.Adam([x for x in model.parameters() if x.requires_grad], 5e-4).step()
    expected = {name: x.numpy() for name, x in peft.get_peft_model_state_dict(model).items()}
    assert distance(load_file("fine-tuned/adapter_model.safetensors"), expected) < 1e-5
    assert not Path("fine-tuned/model.safetensors").exists()
    config = peft.PeftConfig.from_pretrained("fine-tuned")
    assert (config.lora_alpha, config.base_model_name_or_path) == (5, str(Path("base").resolve()))


def test_a_folder_of_data_may_hold_the_validation_and_the_output(fine_tune, command):
    Path("set").mkdir()
    write(*TALKS[:3], path=Path("set/log.jsonl"))
    write(TALKS[3], path=Path("set/held.jsonl"))
    for more in ("--steps=1", "--steps=2 --resume"):
        output = command(f"fine-tune set --model=base --validation=set/held.jsonl --output=set/run {more}")
        assert "training: 3 conv" in output and "validation: 1 conv" in output
    for data in ("set", "set/log.jsonl", "data.jsonl --validation=set/log.jsonl"):
        with pytest.raises(ValueError, match="is data, but the run would write there"):
            command(f"fine-tune {data} --model=base --output=set --overwrite")


def test_what_a_shell_expands_is_trained_only_if_it_is_for_training(fine_tune, command):
    for name, count in (("train-0", 1), ("train-1", 2), ("val-0", 4), ("val-1", 8), ("test-0", 16)):
        write(*[TALKS[1]] * count, path=Path(name))

    def counts(paths):
        output = command(f"fine-tune --model=base --steps=1 --overwrite {paths}")
        return figures("(?:training|validation):", output)

    assert counts("train-0 train-1 val-0 val-1 --validation val-0 val-1") == [3, 12]
    assert counts("train-0 test-0 --all-files --validation val-0 --validation val-1") == [17, 12]
    assert counts("--validation val-0 test-0") == [16, 4]  # whatever its name, as in version 0.1
    for paths in ("--validation val-0 val-1 train-0", "--validation val-0 --validation train-0", ""):
        with pytest.raises(ValueError, match="DATA is missing"):
            counts(paths)
    for name in ("fine-tune", "evaluate"):
        with pytest.raises(ValueError, match="several splits, such as test-0 and train-0"):
            command(f"{name} test-0 train-0 train-1")


def test_plain_text_has_pytorchs_loss_and_a_run_leaves_its_settings_and_a_plot(command):
    save_base(eos_token_id=None)
    (tokenizer := byte_tokenizer(None)).save_pretrained("base")
    Path("base/chat_template.jinja").unlink()
    write({"text": "one two"}, {"text": ""}, {"prompt": "2+2=", "completion": "4"})
    output = command("fine-tune data.jsonl --model=base --steps=1 --learning-rate=0.002")
    assert "1 of 3 texts are left out, as their text is empty, from line 2" in output
    model, losses = their_model("base"), []
    for text, learnt in (("one two</s>", 7), ("2+2=4</s>", 2)):
        ids = torch.tensor(tokenizer.encode(text))
        each = torch.nn.functional.cross_entropy(model(ids[None]).logits[0, :-1], ids[1:], reduction="none")
        losses.append(each[-learnt:])
    assert figures(": loss", output) == pytest.approx([torch.cat(losses).mean().item()], abs=1e-4)
    assert LlamaForCausalLM.from_pretrained("fine-tuned").stop_tokens == [1]
    settings = json.loads(Path("fine-tuned/settings.json").read_text())
    assert (settings["data"], settings["learning_rate"], settings["length"]) == (["data.jsonl"], 0.002, 64)
    assert Path("fine-tuned/loss.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["fine-tune data.jsonl", "evaluate data.jsonl", "chat"])
def test_a_missing_package_is_named_with_its_install_command(name, command, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(RuntimeError, match="pip install 'transformers>=5' jinja2"):
        command(name)


def test_the_command_tokenises_without_pytorch():
    byte_tokenizer().save_pretrained("base")
    program = """
import sys
from ms_custom_ops.finetune import command
command.require_transformers(own_process=True)
from transformers import AutoTokenizer
AutoTokenizer.from_pretrained("base").apply_chat_template([{"role": "user", "content": "hi"}])
print("torch" in sys.modules)
"""
    assert start(sys.executable, "-c", program) == "False\n"


def test_a_base_model_learns_to_answer_and_to_stop_in_the_chat_and_in_a_pipeline(fine_tune, run, monkeypatch):
    tokenizer = byte_tokenizer(TEMPLATE.replace("</s>", "<|im_end|>\n"))
    tokenizer.add_tokens(["<|im_end|>"], special_tokens=True)
    tokenizer.save_pretrained("base")
    fine_tune("--batch=3 --epochs=80 --learning-rate=0.02 --dtype=bfloat16")
    monkeypatch.setattr(sys, "stdin", io.StringIO("hi\n\nand?\n"))
    assert run("chat.py", "--max-new-tokens=8") == "yo\né大\n"
    monkeypatch.setattr(sys, "stdin", io.StringIO("three\n"))
    assert run("chat.py", "--max-new-tokens=8", "--top-k=1", "--seed=0") == "3!\n"
    pipeline = pytest.importorskip("transformers").pipeline("text-generation", "fine-tuned")
    assert pipeline(talk("two"), do_sample=False, max_new_tokens=8)[0]["generated_text"] == TALKS[1]
    assert LlamaForCausalLM.from_pretrained("fine-tuned").stop_tokens == [1, 258]


def test_the_chat_reads_only_the_new_turn_and_follows_the_checkpoint(run, monkeypatch):
    save_base(max_position_embeddings=256)
    letters = byte_tokenizer().encode("abcdefgh")
    settings = {"suppress_tokens": [x for x in range(260) if x not in letters], "repetition_penalty": 3.0}
    Path("base/generation_config.json").write_text(json.dumps({**settings, "max_new_tokens": 6}))
    unread, stream = [], LlamaForCausalLM.stream

    def counting(model, ids, *args, cache, **options):
        unread.append(len(ids[0]) - cache.length)
        return stream(model, ids, *args, cache=cache, **options)

    monkeypatch.setattr(LlamaForCausalLM, "stream", counting)
    monkeypatch.setattr(sys, "stdin", io.StringIO("hi\n" * 10))
    answers = run("chat.py", "--model=base").split()
    assert len(unread) == 10 and len(set(unread[1:])) == 1 and unread[-1] <= unread[0] + 2
    pipeline, messages = pytest.importorskip("transformers").pipeline("text-generation", "base"), []
    for answer in answers[:3]:
        messages = pipeline(messages + talk("hi"), do_sample=False, max_new_tokens=6)[0]["generated_text"]
        assert messages[-1]["content"] == answer


def test_the_chat_holds_back_half_a_character_and_forgets_what_does_not_fit():
    tokenizer = byte_tokenizer()
    assert list(chat.pieces(tokenizer, tokenizer.encode("a大b"))) == ["a", "大", "b"]
    template = chat.ChatTemplate(tokenizer, datetime.now())
    messages = [{"role": "system", "content": "be"}, *talk("old", "x", "new")]
    assert tokenizer.decode(chat.prompt_ids(template, messages, 20)) == "<s>s:be</s><s>u:new</s><s>a:"
    with pytest.raises(ValueError, match="the prompt has 16 tokens"):
        chat.prompt_ids(template, messages, 15)


def test_the_counts_are_what_is_trained(fine_tune):
    unlearnt = [*talk("a"), {"role": "assistant", "content": "b", "loss": False}]
    write(*TALKS, *[talk("long" * 9, "x")] * 9, unlearnt)
    output = fine_tune("--length=24 --steps=1")
    assert "1 of 14 conversations are left out, as no answer is marked to be learnt, from line 14" in output
    assert "9 of 14 conversations are left out, as no answer starts within --length, from line 5" in output
    assert "1 of 14 conversations are cut at --length, from line 1" in output
    assert f"training: 4 conversations in 4 rows, {3 + 1 + 2 + 3 + 3} answer tokens" in output
    with pytest.raises(SystemExit, match=f"no answer in {DATA} starts within 4 tokens"):
        fine_tune("--length=4")


@pytest.mark.parametrize(("count", "held"), [(2, 0), (19, 0), (20, 1), (60, 3)])
def test_no_more_than_the_share_is_held_out(count, held, fine_tune):
    write(*[TALKS[1]] * count, *[talk("long" * 9, "x")] * 40)
    output = fine_tune("--steps=1")
    assert f"training: {count - held} conv" in output and f"validation: {held} conv" in output


def test_the_memory_estimate_counts_the_parameters_and_names_flags_that_fit():
    config = LlamaConfig()
    parts = memory.Plan(config, 1024).parts()
    assert parts["weights"] == parts["optimiser"] / 2 == pytest.approx(4 * 6_738_415_616, rel=1e-4)
    assert memory.Plan(config, 1024, lora=8).parts()["gradients"] == 4 * 19_988_480  # as peft counts them
    assert memory.Plan(config, 1024, data=10**9).total() == sum(parts.values()) + 10**9
    plan = memory.Plan(config, 4096, batch=4, on_npu=True, width=2, workers=8)
    assert "will not fit" not in memory.report(plan, 200 * 10**9)
    assert "With --recompute it needs" in memory.report(plan, 64 * 10**9)
    assert "With --recompute --batch 1 --accumulate 4 --tensor-parallel 2 it" in memory.report(
        plan, 30 * 10**9
    )
    assert "With --recompute --lora 8 it" in memory.report(memory.Plan(config, 1024), 20 * 10**9)
    assert "a smaller model" in memory.report(plan, 10**9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--precision=bfloat16", "needs an NPU"),
        ("--tensor-parallel=2", "needs to divide the number of workers, 1"),
        ("--length=65", "the model has 64 positions"),
        ("--lora=2 --lora-targets=nothing", "nothing"),
    ],
)
def test_a_setting_that_cannot_work_is_named(options, message, fine_tune):
    with pytest.raises(SystemExit, match=message):
        fine_tune(options)
