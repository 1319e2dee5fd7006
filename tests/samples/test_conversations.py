"""Reading conversations as people keep them."""

import json

import pytest

from .chat_model import DATA, TALKS, talk, write

GOOD = json.dumps({"messages": TALKS[1]})
SYSTEM = {"role": "system", "content": "be"}
TOOL = {"name": "add", "parameters": {"properties": {"A": {"type": "integer"}}}}
CALL = {"name": "add", "arguments": {"A": 2}}


@pytest.fixture
def read(sample):
    return lambda *ignored: list(sample("conversations").read(DATA, ignored=ignored).values())


def share_gpt(*turns):
    return [{"from": speaker, "value": text} for speaker, text in turns]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lines_as_people_save_them(encoding, sample):
    question = {"Role": "User ", "content": [{"type": "text", "text": "a\u2028b"}], "tool_calls": None}
    line = json.dumps(
        {"id": 1, "system": float("nan"), "messages": [question, talk("", "大")[1]]}, ensure_ascii=False
    )
    DATA.write_text(f"\n{line}\n  \n\ufeff{GOOD}", encoding=encoding, newline="\r\n")
    found = {place: x.messages for place, x in sample("conversations").read(DATA).items()}
    assert found == {"line 2": talk("a\u2028b", "大"), "line 4": TALKS[1]}


@pytest.mark.parametrize("array", [False, True], ids=["lines", "array"])
def test_every_form_gives_the_same_conversation(array, read):
    turns = share_gpt(("human", "a"), ("gpt", "b"), ("human", "c\nd"), ("gpt", "e"))
    records = [
        {"messages": [SYSTEM, *talk("a", "b", "c\nd", "e")], "prompt": "a", "prompt_id": 7},
        {"messages": talk("a", "b", "c\nd", "e"), "system": "be", "tools": ""},
        {"conversations": [*share_gpt(("system", "be")), *turns], "source": "here"},
        {"conversations": turns, "system": "be", "tools": "[]"},
        {"instruction": "c", "input": "d", "output": "e", "system": "be", "history": [["a", "b"]]},
        {"instruction": "c\nd", "input": "", "output": "e", "system": "be", "history": [["a", "b"]]},
    ]
    DATA.write_text(json.dumps(records, indent=2)) if array else write(*records)
    assert read() == [([SYSTEM, *talk("a", "b", "c\nd", "e")], [2, 4], {})] * len(records)


def test_every_form_gives_the_same_tool_call(read):
    tools, result = [{"type": "function", "function": TOOL}], {"role": "tool", "content": "2"}
    quoted = {**CALL, "arguments": json.dumps(CALL["arguments"])}

    def messages(**call):
        return [*talk("a"), {"role": "assistant", **call}, result, talk("", "b")[1]]

    expected = messages(content="", tool_calls=[{"type": "function", "function": CALL}])
    turns = share_gpt(("human", "a"), ("function_call", json.dumps(CALL)), ("observation", "2"), ("gpt", "b"))
    write(
        {"messages": expected, "tools": tools},
        {
            "messages": messages(content=None, tool_calls=[{"type": "function", "function": quoted}]),
            "tools": tools,
        },
        {"messages": messages(function_call=quoted), "functions": [TOOL]},
        {"conversations": turns, "tools": json.dumps([TOOL])},
    )
    assert read() == [(expected, [1, 3], {"tools": tools})] * 4


@pytest.mark.parametrize(
    "key", ["weight", "loss", "loss_mask", "train", "trainable", "step_loss_mask", "masked"]
)
@pytest.mark.parametrize("kind", [bool, int, float])
def test_an_answer_can_be_marked_as_not_to_be_learnt(key, kind, read):
    messages = talk("a", "b", "c", "d")
    write([{**x, key: kind((n == 3) != (key == "masked"))} for n, x in enumerate(messages)])
    assert read() == [(messages, [3], {})]


def test_keys_are_dropped_only_when_the_user_says_so(read):
    write({"messages": [{**x, "Mood": 1} for x in TALKS[1]], "rejected": "3"})
    assert read("rejected")[0].messages == [{**x, "mood": 1} for x in TALKS[1]]
    assert read("rejected", "Mood")[0].messages == TALKS[1]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (GOOD[:-1], "not JSON at column"),
        ("[" * 10**5, "recursion"),
        (f"[{GOOD}]", "needs to look like"),
        ('{"messages": [], "messages": [1]}', 'gives "messages" twice'),
        ('{"messages": ["hi"]}', "message 1 needs to be an object"),
        ('{"instruction": "a", "output": "b", "history": ["c"]}', '"history" needs to be a list of'),
        ('{"instruction": "a", "output": "b", "context": "c"}', 'has "context", which would not be used'),
        (json.dumps({"messages": talk("hi")}), "has no assistant message"),
        (json.dumps({"messages": TALKS[1][::-1]}), "starts with an assistant message"),
        (json.dumps({"messages": TALKS[1], "weight": 0}), 'has "weight", .* --ignore-keys weight'),
        (json.dumps({"messages": TALKS[1], "prompt": "other"}), 'has "prompt"'),
        (json.dumps({"messages": TALKS[1], "tools": "add"}), '"tools" is not JSON'),
        (json.dumps({"messages": [SYSTEM, *TALKS[1]], "system": "no"}), 'another one in "system"'),
        (GOOD.replace("user", "narrator"), "message 1 has the role 'narrator'"),
        (GOOD.replace('"2"', "2"), "message 2 has the content 2"),
        (GOOD.replace('"2"', '" "'), "message 2 is an empty answer"),
        (GOOD.replace('"2"', '"2", "weight": 0.5'), 'has "weight": 0.5, but an answer counts fully'),
        (GOOD.replace('"2"', '"2", "loss": "no"'), "has \"loss\": 'no'"),
        (GOOD.replace('"2"', '"2", "loss": 1, "train": 0'), "loss and train, which disagree"),
        (GOOD.replace('"two"', '"two", "train": true'), "only the assistant's messages are learnt"),
        (GOOD.replace('"2"', '[{"text": "2", "loss": false}]'), 'a part with "loss"'),
        (GOOD.replace('"2"', '[{"type": "image"}]'), "a part of the type 'image'"),
        (GOOD.replace('"2"', 'null, "tool_calls": [1]'), "names no function"),
        (GOOD.replace("two", "\\ud800"), "surrogates not allowed"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_line_is_named_before_a_model_is_looked_for(line, message, run):
    DATA.write_text(f"{GOOD}\n\n{line}\n")
    with pytest.raises(SystemExit, match=f"data.jsonl, line 3: .*{message}"):
        run("fine_tune.py", str(DATA), "--model=./absent")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"[\n{GOOD},\n{{}}]", "conversation 2: needs"),
        (f"[\n{GOOD}\n{GOOD}]", "at line 3"),
        ("[]", "is empty"),
    ],
)
def test_a_fault_in_an_array_is_placed(text, message, read):
    DATA.write_text(text)
    with pytest.raises(ValueError, match=message):
        read()
