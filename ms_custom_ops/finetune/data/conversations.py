"""What a record says: `messages`, ShareGPT's or Alpaca's keys, TRL's `prompt` and `completion`, or `text`."""

import json
from collections.abc import Collection
from typing import Any, NamedTuple

from . import messages

SHAPE = '{"messages": [{"role": "user", "content": "..."}, {"role": "assistant", "content": "..."}]}'

# Keys that describe a conversation, and say nothing about what to learn from it.
_LABELS = frozenset(
    """id idx index uuid hash source dataset split subset category task topic domain type tags lang language
    title url author license model date timestamp created_at meta metadata notes comment score
    dump file_path language_score token_count int_score __index_level_0__""".split()  # noqa: SIM905
)
_TURNS = ("messages", "conversations", "conversation")
_PAIRS = (("instruction", "output"), ("prompt", "completion"))


class Conversation(NamedTuple):
    messages: list[messages.Message]
    trained: list[int]  # which of the messages are answers to learn
    options: dict[str, Any]  # for the chat template, such as the tools


class Plain(NamedTuple):
    """Text that takes no chat template. Without a prompt it is running text, which may fill many rows."""

    prompt: str | None
    text: str  # what is learnt


Example = Conversation | Plain


def parse(record: Any, ignored: Collection[str] = ()) -> Example:
    """The `ignored` keys, in lower case, are dropped from the record and from its messages."""
    if not isinstance(record, dict):
        raise ValueError(f"needs to look like {SHAPE}")
    record = messages.fields(record, ignored)
    # An export fills a row's unused columns with "". That is a value only as text, or beside its pair's other half.
    kept = {"text", *(key for pair in _PAIRS if any(record.get(x, "") != "" for x in pair) for key in pair)}
    record = {key: value for key, value in record.items() if value != "" or key in kept}
    for key in _TURNS:
        if turns := messages.listed(record.get(key)):
            del record[key]
            return _conversation(record, turns, ignored)
    if "instruction" in record and "output" in record:
        return _conversation(record, _take_alpaca(record), ignored)
    if "prompt" in record and "completion" in record:
        return _prompted(record.pop("prompt"), record.pop("completion"), record, ignored)
    for key in record.keys() & _TURNS:
        raise ValueError(f'"{key}" is {record[key]!r:.40}, but needs to be a list of messages')
    for pair in _PAIRS:
        for present, absent in (pair, pair[::-1]):
            if record.get(present):
                raise ValueError(f'has "{present}", but its "{absent}" is missing or null')
    if "text" in record:
        return _plain(None, messages.text(record.pop("text"), '"text"'), record)
    raise ValueError(
        f'needs to look like {SHAPE}, or to have "conversations", "instruction" and "output", "prompt" and '
        f'"completion", or "text". Its keys with a value are: {", ".join(record) or "none"}'
    )


def _prompted(prompt: Any, completion: Any, record: dict[str, Any], ignored: Collection[str]) -> Example:
    """As in TRL, two strings take no template, and no answer within the prompt is learnt."""
    before, after = (None if isinstance(x, str) else messages.listed(x) for x in (prompt, completion))
    if _quotes_messages(prompt) and _quotes_messages(completion):
        before, after = messages.listed(prompt), messages.listed(completion)
    if before or after:
        before = before or [{"role": "user", "content": prompt}]
        after = after or [{"role": "assistant", "content": completion}]
        return _conversation(record, before + after, ignored, unlearnt=len(before))
    if not (completion := messages.text(completion, '"completion"')).strip():
        raise ValueError('"completion" is an empty answer')
    return _plain(messages.text(prompt, '"prompt"'), completion, record)


def _quotes_messages(value: Any) -> bool:
    """Any other JSON in a prompt or a completion is text to learn."""
    items = messages.listed(value) if isinstance(value, str) else None
    return bool(items and all(isinstance(item, dict) and "role" in item for item in items))


def _plain(prompt: str | None, text: str, rest: dict[str, Any]) -> Plain:
    _require_harmless(rest, [text])
    ((prompt or "") + text).encode()  # a tokenizer cannot take half a surrogate pair
    return Plain(prompt, text)


def _conversation(
    record: dict[str, Any], turns: list[Any], ignored: Collection[str], unlearnt: int = 0
) -> Conversation:
    """No answer among the first `unlearnt` turns is learnt."""
    system, options = record.pop("system", ""), _take_options(record)
    parsed = [messages.parse(turn, f"message {number}", ignored) for number, turn in enumerate(turns, 1)]
    parsed[:unlearnt] = [(message, False) for message, _ in parsed[:unlearnt]]
    if all(message["role"] != "assistant" for message, _ in parsed[unlearnt:]):
        raise ValueError(
            f"has no assistant message{' in its completion' * bool(unlearnt)}, so there is nothing to learn"
        )
    if system and (first := messages.parse({"role": "system", "content": system}, '"system"')) not in parsed:
        if any(message["role"] == "system" for message, _ in parsed):
            raise ValueError('has a system message, and another one in "system"')
        parsed.insert(0, first)
    said = [message for message, _ in parsed]
    if said[0]["role"] == "assistant" and parsed[0][1]:
        raise ValueError("starts with an assistant message, which answers nothing")
    _require_harmless(record, [message["content"] for message in said])
    json.dumps([said, options], ensure_ascii=False, default=str).encode()  # as in `_plain`
    return Conversation(said, [index for index, (_, trained) in enumerate(parsed) if trained], options)


def _take_alpaca(record: dict[str, Any]) -> list[Any]:
    parts = [record.pop("instruction"), record.pop("input", "")]
    if not all(isinstance(part, str) for part in parts):
        raise ValueError('"instruction" and "input" need to be text in quotes')
    history = messages.unquoted(record.pop("history", []), list, '"history"') or []
    if not all(isinstance(pair, list) and len(pair) == 2 for pair in history):
        raise ValueError('"history" needs to be a list of [question, answer] pairs')
    pairs = [*history, ["\n".join(filter(None, parts)), record.pop("output")]]
    return [
        {"role": role, "content": content}
        for pair in pairs
        for role, content in zip(("user", "assistant"), pair, strict=True)
    ]


def _take_options(record: dict[str, Any]) -> dict[str, Any]:
    options = messages.unquoted(record.pop("chat_template_kwargs", {}), dict, '"chat_template_kwargs"')
    if "tools" in record or "functions" in record:
        key = "tools" if "tools" in record else "functions"
        bare = key == "functions" or isinstance(record[key], str)  # ShareGPT quotes its list of functions
        if tools := messages.unquoted(record.pop(key), list, f'"{key}"'):
            options["tools"] = [messages.as_function(tool) for tool in tools] if bare else tools
    options.update({key: record.pop(key) for key in ("documents", "enable_thinking") if key in record})
    if isinstance(options.get("enable_thinking"), str):  # a template would take "false" for true
        if (value := messages.switch(given := options.pop("enable_thinking"))) not in (0, 1, None):
            raise ValueError(f'has "enable_thinking": {given!r:.40}, but needs true or false')
        options |= {} if value is None else {"enable_thinking": bool(value)}
    return options


def _require_harmless(rest: dict[str, Any], contents: list[str]) -> None:
    """Data sets often repeat the question in "prompt", or the whole exchange in "text"."""
    unused = []
    for key, value in rest.items():
        repeats = (key == "prompt" and value in contents) or (key == "text" and contents[-1] in str(value))
        if not (key in _LABELS or key.endswith("_id") or repeats or value == ""):
            unused.append(key)
    if unused:
        named, them = ", ".join(f'"{key}"' for key in unused), "them" if unused[1:] else "it"
        raise ValueError(
            f"has {named}, which would not be used; to drop {them}, pass --ignore-keys {','.join(unused)}"
        )
