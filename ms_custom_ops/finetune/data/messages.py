"""One message of a conversation, from the spellings of several tools to the one that chat templates take."""

import contextlib
import json
from collections.abc import Collection, Iterable
from typing import Any

Message = dict[str, Any]

_ROLES = {
    **{role: role for role in ("system", "user", "assistant", "tool")},
    **{"developer": "system", "human": "user", "gpt": "assistant", "function_call": "assistant"},
    **dict.fromkeys(("function", "observation", "ipython"), "tool"),
}
_KEYS = {"from": "role", "value": "content"}
_CALLS = ("tool_calls", "function_call")
# Keys that say whether an answer is learnt, each with the value that means yes.
_SWITCHES = {
    **dict.fromkeys(("weight", "loss", "loss_mask", "loss_weight", "loss_scale", "step_loss_mask"), True),
    **dict.fromkeys(("train", "training", "trainable"), True),
    "masked": False,
}


def parse(given: Any, name: str, ignored: Collection[str] = ()) -> tuple[Message, bool]:
    """The message, with every key that is not known here as it was, and whether it is an answer to learn."""
    if not isinstance(given, dict):
        raise ValueError(f'{name} needs to be an object with "role" and "content"')
    message = _respelt(fields(given, ignored))
    role = str(message.get("role")).strip().lower()
    if role not in _ROLES:
        raise ValueError(
            f"{name} has the role {message.get('role')!r:.40}, but needs one of: system, user, assistant, tool"
        )
    message["role"] = _ROLES[role]
    if role == "function_call":  # ShareGPT's form
        message["function_call"] = message.pop("content", None)
    if "function_call" in message and "tool_calls" not in message:
        calls = unquoted(message.pop("function_call"), dict | list, f"the call in {name}")
        message["tool_calls"] = [
            as_function(call) for call in (calls if isinstance(calls, list) else [calls])
        ]
    if calls := unquoted(message.pop("tool_calls", None), list, f'"tool_calls" of {name}'):
        message["tool_calls"] = [_tool_call(call, name) for call in calls]
        message.setdefault("content", "")
    message["content"] = text(message.get("content"), name)
    trained = _take_switches(message, name)
    if trained and not message["content"].strip() and "tool_calls" not in message:
        raise ValueError(f"{name} is an empty answer")
    return message, trained


def _respelt(given: dict[str, Any]) -> Message:
    """An export fills the keys of the other spelling, and the calls that are not made, with an empty string."""
    pairs = [(_KEYS.get(key, key), value) for key, value in given.items()]
    message = unique(pair for pair in pairs if pair[1] != "")
    return {key: message.get(key, "") for key, _ in pairs if key in message or key not in _CALLS}


def unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    content: dict[str, Any] = {}
    for key, value in pairs:
        if key in content and content[key] != value:
            raise ValueError(f'gives "{key}" twice')
        content[key] = value
    return content


def fields(given: dict[str, Any], ignored: Collection[str] = ()) -> dict[str, Any]:
    """With keys in lower case. Exported tables fill the keys that a row lacks with null, or with NaN."""
    lowered = unique((key.strip().lower(), value) for key, value in given.items())
    return {key: x for key, x in lowered.items() if x not in (None, [], {}) and x == x and key not in ignored}


def unquoted(value: Any, kind: Any, name: str) -> Any:
    """Data sets often hold a nested value as JSON in a string."""
    try:
        value = json.loads(value or "{}") if isinstance(value, str) else value
    except json.JSONDecodeError as error:
        raise ValueError(f"{name} is not JSON ({error.msg})") from None
    if value and not isinstance(value, kind):
        raise ValueError(
            f"{name} is {value!r:.40}, but needs to be {'a list' if kind is list else 'an object'}"
        )
    return value


def listed(value: Any) -> list[Any] | None:
    """The messages in a value, if it holds any. A table may have them as JSON in strings, or as columns."""
    if isinstance(value := _if_json(value), dict) and all(isinstance(x, list) for x in value.values()):
        if len({len(column) for column in value.values()}) != 1:
            return None
        return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
    return [_if_json(item) for item in value] if isinstance(value, list) else None


def _if_json(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with contextlib.suppress(json.JSONDecodeError):
            return json.loads(value, object_pairs_hook=unique)
    return value


def switch(value: Any) -> Any:
    """An export from a table writes 0 as "0", false as "FALSE", and an empty cell as ""."""
    with contextlib.suppress(json.JSONDecodeError):
        return json.loads(value.strip().lower() or "null") if isinstance(value, str) else value
    return value


def as_function(item: Any) -> Any:
    return item if isinstance(item, dict) and "function" in item else {"type": "function", "function": item}


def _tool_call(call: Any, name: str) -> dict[str, Any]:
    """Templates take the arguments as an object. Most would quote a string a second time."""
    function = call.get("function", call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or "name" not in function:
        raise ValueError(f"{name} has the tool call {call!r:.40}, which names no function")
    if "arguments" in function:
        function["arguments"] = unquoted(function["arguments"], dict, f'"arguments" in {name}')
    return call


def text(content: Any, name: str) -> str:
    if isinstance(content, list) and all(isinstance(part, dict) for part in content):
        parts = [fields(part) for part in content]
        for part in parts:
            kind = part.pop("type", "") or "text"
            if kind not in ("text", "input_text", "output_text"):
                raise ValueError(f"{name} has a part of the type {kind!r:.40}, but only text can be learnt")
            if extra := sorted(key for key, value in part.items() if key != "text" and value != ""):
                raise ValueError(f'{name} has a part with "{extra[0]}", which would not be used')
        return "".join(text(part.get("text"), name) for part in parts)
    if not isinstance(content, str):
        raise ValueError(f"{name} has the content {content!r:.40}, but needs text in quotes")
    return content


def _take_switches(message: Message, name: str) -> bool:
    answer, votes = message["role"] == "assistant", {}
    for key in [key for key in message if key in _SWITCHES]:
        if (value := switch(message.pop(key))) is None:
            continue
        if value not in (0, 1):
            raise ValueError(
                f'{name} has "{key}": {value!r:.40}, but an answer counts fully (1) or not at all (0)'
            )
        votes[key] = value == _SWITCHES[key]
        if votes[key] and not answer and key != "weight":  # a weight of 1 changes nothing
            raise ValueError(f'{name} has "{key}": {value!r}, but only the assistant\'s messages are learnt')
    if answer and len(set(votes.values())) > 1:
        raise ValueError(f"{name} has the keys {' and '.join(votes)}, which disagree")
    return answer and all(votes.values())
