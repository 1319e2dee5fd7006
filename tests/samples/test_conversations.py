"""Reading conversations as people keep them."""

import json

import pytest

from ms_custom_ops.finetune.data import reading
from ms_custom_ops.finetune.data.conversations import Plain

from .chat_model import DATA, TALKS, talk, write

GOOD = json.dumps({"messages": TALKS[1]})
SYSTEM = {"role": "system", "content": "be"}
TOOL = {"name": "add", "parameters": {"properties": {"A": {"type": "integer"}}}}
CALL = {"name": "add", "arguments": {"A": 2}}


def read(*ignored):
    return [example for batch in reading.read([DATA], ignored=ignored) for _, example in batch]


def share_gpt(*turns):
    return [{"from": speaker, "value": text} for speaker, text in turns]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lines_as_people_save_them(encoding):
    question = {"Role": "User ", "content": [{"type": "text", "text": "a\u2028b"}], "tool_calls": None}
    line = json.dumps(
        {"id": 1, "system": float("nan"), "messages": [question, talk("", "大")[1]]}, ensure_ascii=False
    )
    DATA.write_text(f"\n{line}\n  \n\ufeff{GOOD}", encoding=encoding, newline="\r\n")
    found = {place.record: x.messages for place, x in next(reading.read([DATA]))}
    assert found == {"line 2": talk("a\u2028b", "大"), "line 4": TALKS[1]}


@pytest.mark.parametrize("array", [False, True], ids=["lines", "array"])
def test_every_form_gives_the_same_conversation(array):
    turns = share_gpt(("human", "a"), ("gpt", "b"), ("human", "c\nd"), ("gpt", "e"))
    records = [
        {"messages": [SYSTEM, *talk("a", "b", "c\nd", "e")], "prompt": "a", "prompt_id": 7},
        {"messages": talk("a", "b", "c\nd", "e"), "system": "be", "tools": ""},
        {"conversations": [*share_gpt(("system", "be")), *turns], "source": "here"},
        {"conversations": turns, "system": "be", "tools": "[]"},
        {"conversations": json.dumps(turns), "system": "be", "messages": ""},
        {"conversations": [json.dumps({**x, "weight": ""}) for x in turns], "system": "be"},
        {"conversations": {key: [x[key] for x in turns] for key in ("from", "value")}, "system": "be"},
        {"instruction": "c\nd", "output": "e", "system": "be", "history": '[["a", "b"]]'},
        {"instruction": "c", "input": "d", "output": "e", "system": "be", "history": [["a", "b"]]},
        {"instruction": "c\nd", "input": "", "output": "e", "system": "be", "history": [["a", "b"]]},
    ]
    DATA.write_text(json.dumps(records, indent=2)) if array else write(*records)
    assert read() == [([SYSTEM, *talk("a", "b", "c\nd", "e")], [2, 4], {})] * len(records)


def test_of_a_prompt_and_its_completion_only_the_completion_is_learnt():
    said = talk("a", "b", "c", "d")
    write(
        {"prompt": said[:3], "completion": said[3:]},
        {"prompt": said[:3], "completion": "d"},
        {"prompt": json.dumps(said[:3]), "completion": json.dumps(said[3:])},
        {"prompt": "a", "completion": said[1:]},
        {"prompt": "List: ", "completion": '[{"a": 1}]', "id": 3},
        {"text": "a b", "url": "here"},
    )
    plain = [Plain("List: ", '[{"a": 1}]'), Plain(None, "a b")]
    assert read() == [*[(said, [3], {})] * 3, (said, [1, 3], {}), *plain]


def test_unused_columns_may_be_empty_strings():
    columns = "messages conversations instruction input output history prompt completion text system tools"
    row = dict.fromkeys(f"{columns} functions documents chat_template_kwargs other".split(), "")
    cells = dict.fromkeys(("role", "from", "content", "value", "tool_calls", "function_call", "weight"), "")
    parts = [{"type": "text", "text": "b", "image_url": ""}]
    records = [
        {"messages": talk("a", "b")},
        {"messages": talk("a", parts)},
        {"messages": talk("a", "b"), "functions": [TOOL]},
        {"conversations": share_gpt(("human", "a"), ("gpt", "b"))},
        {"instruction": "a", "output": "b"},
        {"prompt": "a", "completion": "b"},
        {"text": "a"},
    ]
    write(*records)
    expected = read()
    for record in records:
        for key in record.keys() & {"messages", "conversations"}:
            record[key] = [cells | message for message in record[key]]
    write(*(row | record for record in records))
    assert read() == expected


def test_a_switch_for_the_template_may_be_text():
    write(*({"messages": TALKS[1], "enable_thinking": x} for x in ("False", "1", "")))
    assert [x.options for x in read()] == [{"enable_thinking": False}, {"enable_thinking": True}, {}]


def test_every_form_gives_the_same_tool_call():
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
@pytest.mark.parametrize("kind", [bool, int, float, lambda x: str(int(x)), lambda x: str(x).upper()])
def test_an_answer_can_be_marked_as_not_to_be_learnt(key, kind):
    messages = talk("a", "b", "c", "d")
    write([{**x, key: kind((n == 3) != (key == "masked"))} for n, x in enumerate(messages)])
    assert read() == [(messages, [3], {})]


def test_keys_are_dropped_only_when_the_user_says_so():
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
        ('{"instruction": "a", "input": "", "text": "a"}', 'has "instruction", but its "output" is missing'),
        ('{"output": "a"}', 'its "instruction" is missing'),
        ('{"prompt": "a", "completion": null}', 'its "completion" is missing or null'),
        ('{"prompt": "a", "completion": " "}', '"completion" is an empty answer'),
        ('{"prompt": "a", "completion": "b", "label": false, "x": 1}', "--ignore-keys label,x"),
        (json.dumps({"prompt": TALKS[1], "completion": talk("a")}), "no assistant message in its completion"),
        ('{"messages": "hi"}', "needs to be a list of messages"),
        ('{"question": "a", "answer": "b"}', "Its keys with a value are: question, answer"),
        ('{"text": 3}', '"text" has the content 3'),
        (json.dumps({"messages": talk("hi")}), "has no assistant message"),
        (json.dumps({"messages": TALKS[1][::-1]}), "starts with an assistant message"),
        (json.dumps({"messages": TALKS[1], "weight": 0}), 'has "weight", .* --ignore-keys weight'),
        (json.dumps({"messages": TALKS[1], "prompt": "other"}), 'has "prompt"'),
        (json.dumps({"messages": TALKS[1], "tools": "add"}), '"tools" is not JSON'),
        (json.dumps({"messages": [SYSTEM, *TALKS[1]], "system": "no"}), 'another one in "system"'),
        (GOOD.replace("user", "narrator"), "message 1 has the role 'narrator'"),
        (GOOD.replace('"2"', "2"), "message 2 has the content 2"),
        (GOOD.replace('"2"', '" "'), "message 2 is an empty answer"),
        (GOOD.replace('"2"', '"", "tool_calls": "[]"'), "message 2 is an empty answer"),
        ('{"instruction": "a", "output": "", "text": "a"}', "message 2 is an empty answer"),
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
        (f"\n[{GOOD},\n]", "at line 3"),
        (f"[{GOOD}]\n[{GOOD}]", r"at line 2 \(Extra data"),
        (f"[{GOOD},\n{GOOD[:-9]}", "at line 2"),
        ("[]", "is empty"),
    ],
)
def test_a_fault_in_an_array_is_placed(text, message):
    DATA.write_text(text)
    with pytest.raises(ValueError, match=message):
        read()
