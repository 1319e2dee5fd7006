"""Reading conversations: JSON Lines or one JSON array, with `messages` or in ShareGPT's or Alpaca's form."""

import json
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from . import corpus, messages

SHAPE = '{"messages": [{"role": "user", "content": "..."}, {"role": "assistant", "content": "..."}]}'

# Keys that describe a conversation, and say nothing about what to learn from it.
_LABELS = frozenset(
    """id idx index uuid hash source dataset split subset category task topic domain type tags lang language
    title url author license model date timestamp created_at meta metadata notes comment score""".split()  # noqa: SIM905
)


class Conversation(NamedTuple):
    messages: list[messages.Message]
    trained: list[int]  # which of the messages are answers to learn
    options: dict[str, Any]  # for the chat template, such as the tools


def read(path: Path, encoding: str = "utf-8", ignored: Collection[str] = ()) -> dict[str, Conversation]:
    """By their place in the file. The `ignored` keys of conversations and messages are dropped."""
    text, ignored = corpus.read_text(path, encoding), {key.lower() for key in ignored}
    if text.lstrip().startswith("["):
        try:
            records = _json(text)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path}: {error}") from None
        places = ((f"conversation {number}", record) for number, record in enumerate(records, 1))
        conversations = convert_all(path, places, lambda record: _conversation(record, ignored))
    else:
        lines = enumerate(text.split("\n"), 1)  # splitlines would also break inside JSON's strings
        places = ((f"line {number}", line) for number, line in lines if line.strip())
        conversations = convert_all(path, places, lambda line: _conversation(_json(line), ignored))
    if not conversations:
        raise ValueError(f"{path} is empty, but needs lines such as {SHAPE}")
    return conversations


def convert_all(
    path: Path, places: Iterable[tuple[str, Any]], convert: Callable[[Any], Any]
) -> dict[str, Any]:
    """Names the first ten faults at once."""
    results, faults = {}, []
    for place, item in places:
        try:
            results[place] = convert(item)
        except (ValueError, RecursionError) as error:
            faults.append(f"{path}, {place}: {error}")
    if faults:
        raise ValueError("\n".join(faults[:10]) + (f"\nand {len(faults) - 10} more" if faults[10:] else ""))
    return results


def _json(text: str) -> Any:
    try:
        return json.loads(text.lstrip("\ufeff"), object_pairs_hook=messages.unique)  # joined files keep marks
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text else ""
        raise ValueError(
            f"not JSON at {line}column {error.colno} ({error.msg}); "
            "the file needs one whole object on each line, or one array"
        ) from None


def _conversation(record: Any, ignored: Collection[str]) -> Conversation:
    if not isinstance(record, dict):
        raise ValueError(f"needs to look like {SHAPE}")
    record = messages.fields(record, ignored)
    system, turns, options = record.pop("system", ""), _take_turns(record), _take_options(record)
    parsed = [messages.parse(turn, f"message {number}", ignored) for number, turn in enumerate(turns, 1)]
    if system and (first := messages.parse({"role": "system", "content": system}, '"system"')) not in parsed:
        if any(message["role"] == "system" for message, _ in parsed):
            raise ValueError('has a system message, and another one in "system"')
        parsed.insert(0, first)
    said = [message for message, _ in parsed]
    roles = [message["role"] for message in said]
    if "assistant" not in roles:
        raise ValueError("has no assistant message, so there is nothing to learn")
    if roles[0] == "assistant" and parsed[0][1]:
        raise ValueError("starts with an assistant message, which answers nothing")
    _require_harmless(record, said)
    json.dumps([said, options], ensure_ascii=False).encode()  # a tokenizer cannot take half a surrogate pair
    return Conversation(said, [index for index, (_, trained) in enumerate(parsed) if trained], options)


def _take_turns(record: dict[str, Any]) -> list[Any]:
    for key in ("messages", "conversations", "conversation"):
        if isinstance(record.get(key), list):
            return record.pop(key)
    if "instruction" in record and "output" in record:
        parts = [record.pop("instruction"), record.pop("input", "")]
        if not all(isinstance(part, str) for part in parts):
            raise ValueError('"instruction" and "input" need to be text in quotes')
        history = record.pop("history", [])
        if not isinstance(history, list) or not all(isinstance(x, list) and len(x) == 2 for x in history):
            raise ValueError('"history" needs to be a list of [question, answer] pairs')
        pairs = [*history, ["\n".join(filter(None, parts)), record.pop("output")]]
        return [
            {"role": role, "content": content}
            for pair in pairs
            for role, content in zip(("user", "assistant"), pair, strict=True)
        ]
    raise ValueError(f'needs to look like {SHAPE}, or to have "conversations", or "instruction" and "output"')


def _take_options(record: dict[str, Any]) -> dict[str, Any]:
    options = messages.unquoted(record.pop("chat_template_kwargs", {}), dict, '"chat_template_kwargs"')
    if "tools" in record or "functions" in record:
        key = "tools" if "tools" in record else "functions"
        bare = key == "functions" or isinstance(record[key], str)  # ShareGPT quotes its list of functions
        if tools := messages.unquoted(record.pop(key), list, f'"{key}"'):
            options["tools"] = [messages.as_function(tool) for tool in tools] if bare else tools
    options.update({key: record.pop(key) for key in ("documents", "enable_thinking") if key in record})
    return options


def _require_harmless(rest: dict[str, Any], said: list[messages.Message]) -> None:
    """Data sets often repeat the question in "prompt", or the whole exchange in "text"."""
    contents = [message["content"] for message in said]
    for key, value in rest.items():
        repeats = (key == "prompt" and value in contents) or (key == "text" and contents[-1] in str(value))
        if not (key in _LABELS or key.endswith("_id") or repeats or value == ""):
            raise ValueError(f'has "{key}", which would not be used; to drop it, pass --ignore-keys {key}')
