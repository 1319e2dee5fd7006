"""Which tokens of a conversation are learnt, under chat templates of several kinds."""

from datetime import datetime

import numpy as np
import pytest

from ms_custom_ops.finetune.data import dataset, reading, tokenising
from ms_custom_ops.finetune.data.chat_template import ChatTemplate
from ms_custom_ops.finetune.data.labelling import Labeller

from .chat_model import DATA, TEMPLATE, byte_tokenizer, talk, write


def template(content, start=""):
    return start + TEMPLATE.replace("{{ m.content }}", content)


# As Qwen3's, it keeps the reasoning of the last answer only.
REASONING = template(
    "{% if loop.last and m.role == 'assistant' %}({{ m.reasoning_content }}){% endif %}{{ m.content }}"
)
# As Mistral's, it prints the system message only in a question that has no answer yet.
LATE_SYSTEM = (
    "<s>{% for m in messages if m.role != 'system' %}{% if m.role == 'user' %}"
    "[{{ messages[0].content + '|' if loop.last and messages[0].role == 'system' }}{{ m.content }}]"
    "{% else %} {{ m.content }}</s>{% endif %}{% endfor %}"
)
TOOLS = template(
    "{{ m.content }}{{ m.tool_calls[0].function | tojson if m.tool_calls }}", "{{ tools | tojson }}"
)


def documents(record, tokenizer, length=10**6):
    write(record)
    return Labeller(tokenizer, datetime.now(), length).label(next(reading.read([DATA])))[0]


def label(record, template=TEMPLATE, length=10**6):
    """The documents of one record as text, with what is learnt between asterisks."""
    tokenizer, texts = byte_tokenizer(template), []
    for ids, labels in documents(record, tokenizer, length):
        marked, inside = [], False
        for token, learnt in zip(ids, labels >= 0, strict=True):
            marked += [*tokenizer.encode("*" if learnt != inside else ""), token]
            inside = learnt
        texts.append(tokenizer.decode(marked) + "*" * int(inside))
    return texts


def answer(content, **keys):
    return {"role": "assistant", "content": content, **keys}


@pytest.mark.parametrize("count", [1, 2, 5])
@pytest.mark.parametrize("after", ["", "\n", "\n\n"])
def test_an_answer_is_learnt_up_to_the_token_that_ends_it(count, after):
    messages = talk(*(f"{kind}{n}" for n in range(count) for kind in "qa"))
    expected = after.join(f"<s>u:q{n}</s>{after}<s>a:*a{n}</s>*" for n in range(count))
    assert label(messages, TEMPLATE.replace("</s>", "</s>{{ %r }}" % after)) == [expected]  # noqa: UP031


def test_a_template_without_an_end_token_gets_the_tokenizers():
    texts = label(talk("a", "b", "c", "d"), TEMPLATE.replace("</s>", ";"))
    assert texts == ["<s>u:a;<s>a:*b</s>*", "<s>u:a;<s>a:b;<s>u:c;<s>a:*d</s>*"]


@pytest.mark.parametrize("before", [0, 3])
def test_a_marked_answer_is_read_but_not_learnt(before):
    messages = [
        *talk(*"xy" * before, "a"),
        answer("b", loss_mask=0),
        *talk("c", "d", "e"),
        answer("f", loss=False),
    ]
    assert label(messages) == [
        "<s>u:x</s><s>a:*y</s>*" * before + "<s>u:a</s><s>a:b</s><s>u:c</s><s>a:*d</s>*"
    ]


def test_reasoning_is_learnt_and_each_answer_follows_the_prompt_that_it_is_served():
    messages = [
        x for n in "123" for x in (*talk("q"), answer(n, reasoning_content="why" + n, reasoning="why" + n))
    ]
    assert label(messages, REASONING) == [
        "<s>u:q</s><s>a:*(why1)1</s>*",
        "<s>u:q</s><s>a:1</s><s>u:q</s><s>a:*(why2)2</s>*",
        "<s>u:q</s><s>a:1</s><s>u:q</s><s>a:2</s><s>u:q</s><s>a:*(why3)3</s>*",
    ]


def test_a_system_message_that_moves_is_trained_as_it_is_served():
    assert label([{"role": "system", "content": "be"}, *talk(*"abcdef")], LATE_SYSTEM) == [
        "<s>[be|a]* b</s>*",
        "<s>[a] b</s>[be|c]* d</s>*",
        "<s>[a] b</s>[c] d</s>[be|e]* f</s>*",
    ]


@pytest.mark.parametrize("added", [False, True], ids=["merged", "added"])
@pytest.mark.parametrize("header", ["\n", "\n\n", ": "])
def test_a_prompt_has_the_tokens_that_it_is_served_with(header, added):
    tokenizer = byte_tokenizer(TEMPLATE.replace(":", "{{ %r }}" % header), ["Ġy", "ĊĊ"][: 2 - added])  # noqa: UP031
    tokenizer.add_tokens(["\n\n"] * added)
    messages = talk("a", "x", "b", "\n\ny", "c", "y", "d", "\nz", "e", "w")
    found = []
    for ids, labels in documents(messages, tokenizer):
        edges = np.flatnonzero(np.diff(labels >= 0, prepend=False, append=False)).reshape(-1, 2)
        found += [(ids[:start].tolist(), ids[start:end].tolist()) for start, end in edges]
    for index, (prompt, said) in zip(range(1, 10, 2), found, strict=True):
        assert (
            prompt == tokenizer.apply_chat_template(messages[:index], add_generation_prompt=True)["input_ids"]
        )
        assert tokenizer.decode(said) == messages[index]["content"] + "</s>"


@pytest.mark.parametrize("scheme", ["first", "always"])
def test_plain_text_gets_the_opening_token_and_a_completion_no_space_of_its_own(scheme):
    tokenizers, transformers = pytest.importorskip("tokenizers"), pytest.importorskip("transformers")
    words = ["<s>", "</s>", "\n", "▁", "a", "b", "▁a", "▁b"]
    inner = tokenizers.Tokenizer(
        tokenizers.models.BPE({x: n for n, x in enumerate(words)}, [("▁", "a"), ("▁", "b")])
    )
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme=scheme)
    inner.decoder = tokenizers.decoders.Metaspace(prepend_scheme=scheme)
    inner.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, bos_token="<s>", eos_token="</s>"
    )
    for record, expected, learnt in (
        ({"prompt": "a ", "completion": "b"}, "<s> ▁a ▁ b </s>", 2),
        ({"prompt": "a", "completion": " b</s>"}, "<s> ▁a ▁b </s>", 2),
        ({"text": "a b"}, "<s> ▁a ▁b </s>", 3),
        ({"text": "<s> a b"}, "<s> ▁a ▁b </s>", 3),
    ):
        ((ids, labels),) = documents(record, tokenizer)
        assert [words[token] for token in ids] == expected.split()
        assert labels.tolist() == [-100] * (len(ids) - learnt) + ids[-learnt:].tolist()


def test_running_text_goes_on_in_the_next_row_and_needs_no_template():
    assert label({"text": "abcdefg"}, None, length=4) == ["a*bcd*", "d*efg*", "g*</s>*"]
    with pytest.raises(ValueError, match=r"^the model has no chat template"):
        label(talk("a", "b"), None)


@pytest.fixture
def handed(monkeypatch):
    """The size of each text that the tokenizer gets."""
    sizes, whole = [], tokenising.whole
    monkeypatch.setattr(
        tokenising, "whole", lambda x, texts: sizes.extend(map(len, texts)) or whole(x, texts)
    )
    return sizes


@pytest.mark.parametrize("form", [TEMPLATE, REASONING], ids=["appends", "rewrites"])
def test_only_the_start_of_a_huge_record_is_tokenised(form, handed, monkeypatch, capsys):
    tokenizer, huge = byte_tokenizer(form, ["aa", "Ġb"]), "aaa b" * 8000
    tokenizer.add_tokens(["x" * 50])  # so that a first try gives too few tokens
    write(
        talk("q", huge),
        talk(huge, "late", "q", "late"),
        talk("q", "a", huge, "late", "q", "late"),
        talk("q", "x" * 5000 + huge),
        {"prompt": "q", "completion": huge},
    )

    def rows():
        found = dataset.all_rows(reading.read([DATA]), Labeller(tokenizer, datetime.now(), 64), 64)
        return sorted(found[np.arange(len(found))].tolist()), capsys.readouterr().out

    found = rows()
    assert max(handed) < 10**4 and "1 of 5 conversations are left out" in found[1]
    monkeypatch.setattr(tokenising, "MARGIN", 10**6)
    assert found == rows() and max(handed) > len(huge)


@pytest.mark.parametrize(
    "piece", ["aaa b 大😀\n", "a", "x" * 50, "大"], ids=["words", "one word", "long tokens", "bytes"]
)
def test_a_huge_text_is_tokenised_in_windows_to_the_tokens_of_the_whole(piece, handed, monkeypatch):
    monkeypatch.setattr(tokenising, "WINDOW", 301)
    monkeypatch.setattr(tokenising, "MARGIN", 8)
    tokenizer, text = byte_tokenizer(None, ["aa", "Ġb"]), piece * (20000 // len(piece))
    tokenizer.add_tokens(["x" * 50])
    ((ids, labels),) = documents({"text": text}, tokenizer)
    assert ids.tolist() == tokenizer.encode(text + "</s>") and (labels[1:] == ids[1:]).all()
    assert max(handed) < len(text) / 4


def test_a_word_is_not_cut_where_its_end_decides_its_start(monkeypatch):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    monkeypatch.setattr(tokenising, "WINDOW", 300)
    monkeypatch.setattr(tokenising, "MARGIN", 8)
    unigram = Tokenizer(models.Unigram([("b", -1.0), ("a", -9.0), ("aa", -1.0), ("ba", -1.0)]))
    unigram.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=unigram)
    for count in (1000, 1001):
        ids = tokenizer.encode(text := "b" + "a" * count + " b" * 2000)
        ((start, found),) = tokenising.starts(tokenizer, [text], 4)
        assert found.ids[:4] == ids[:4] and len(start) < len(text) / 2
        assert tokenising.running(tokenizer, text).tolist() == ids


def test_a_key_that_an_empty_one_hides_is_named_in_any_record():
    shown = template("{{ m.why if m.why is defined else m.thoughts }}{{ m.content }}")
    write(*([*talk("q"), answer("a", why=why, thoughts="so")] for why in ("so", "")))
    with pytest.raises(ValueError, match=r'line 2: .* not use "thoughts"'):
        Labeller(byte_tokenizer(shown), datetime.now(), 64).label(next(reading.read([DATA])))


def test_a_template_that_numbers_the_turns():
    expected = "".join(f"<s>u:{n}q</s><s>a:*{n + 1}a</s>*" for n in (1, 3, 5, 7))
    assert label(talk(*"qa" * 4), template("{{ loop.index }}{{ m.content }}")) == [expected]


def test_tools_and_calls_are_rendered_and_results_are_not_learnt():
    call = {"function": {"name": "f", "arguments": '{"X": 1}'}}
    messages = [*talk("q"), answer(None, tool_calls=[call]), {"role": "tool", "content": "r"}, answer("a")]
    assert label({"messages": messages, "tools": [{"name": "f"}]}, TOOLS) == [
        '[{"name": "f"}]<s>u:q</s><s>a:*{"name": "f", "arguments": {"X": 1}}</s>*<s>t:r</s><s>a:*a</s>*'
    ]


@pytest.mark.parametrize(
    ("record", "template", "message"),
    [
        (
            [*talk("q"), answer("a", reasoning_content="why")],
            TEMPLATE,
            'not use "reasoning_content" of message 2',
        ),
        ([*talk("q"), answer("a", thoughts="why")], REASONING, "--ignore-keys thoughts"),
        ([*talk("q"), answer("a", skip=True)], TEMPLATE, 'not use "skip"'),
        ([*talk("q"), answer("a", tool_calls=[{"name": "f"}])], TEMPLATE, 'not use "tool_calls"'),
        ({"messages": talk("q", "a"), "tools": [{"name": "f"}]}, TEMPLATE, 'not use "tools"'),
        ({"messages": talk("q", "a"), "enable_thinking": False}, TEMPLATE, 'not use "enable_thinking"'),
        (
            {"messages": talk("q", "a"), "system": "be"},
            TEMPLATE.replace("in messages", "in messages if m.role != 'system'"),
            r'not use "content" of message 1 \(system\)',
        ),
        (talk("q", "why|a"), template("{{ m.content.split('|')[-1] }}"), "leaves 'why' out of message 2"),
        (talk("q", "a"), TEMPLATE.replace("<s>a:", "<s>a:<think>"), "not put message 2 after its prompt"),
        (talk("q", "a"), "{{ raise_exception('no') }}", "refuses it: no"),
    ],
    ids=lambda x: x[:20] if isinstance(x, str) else "",
)
def test_what_a_template_would_pass_over_is_named(record, template, message):
    with pytest.raises(ValueError, match=message):
        label(record, template)


@pytest.mark.parametrize(
    ("template", "length"), [(TEMPLATE, 10**6), (REASONING, 200)], ids=["appends", "rewrites"]
)
def test_the_work_grows_in_line_with_a_conversation(template, length, monkeypatch):
    kind, rendered = ChatTemplate, []

    def render(self, messages, *args, render=kind.render, **options):
        rendered[-1] += len(messages)
        return render(self, messages, *args, **options)

    monkeypatch.setattr(kind, "render", render)
    for exchanges in (100, 1000):
        rendered.append(0)
        texts = label(talk(*"qa" * exchanges), template, length)
    assert rendered[1] < 11 * rendered[0]
    assert "".join(texts).count("*") == 2 * (1000 if template == TEMPLATE else 21)
