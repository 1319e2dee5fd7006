"""From a JSON Lines file of conversations to packed rows of tokens, in which only the answers count."""

import bisect
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import corpus
import numpy as np

IGNORED = -100
ROLES = ("system", "user", "assistant")
SHAPE = '{"messages": [{"role": "user", "content": "..."}, {"role": "assistant", "content": "..."}]}'

Messages = list[dict[str, str]]


class Document(NamedTuple):
    ids: np.ndarray
    labels: np.ndarray  # the ids of the answers, and IGNORED elsewhere


def read(path: Path, encoding: str = "utf-8") -> dict[int, Messages]:
    """The conversations, by the number of their line."""
    lines = corpus.read_text(path, encoding).split("\n")  # splitlines would also break inside JSON's strings
    numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    if not (conversations := _each_line(path, numbered, _parse)):
        raise ValueError(f"{path} is empty, but needs lines such as {SHAPE}")
    return conversations


def _each_line(path: Path, lines: Iterable[tuple[int, Any]], convert: Callable[[Any], Any]) -> dict[int, Any]:
    """Names the first ten bad lines at once."""
    results, faults = {}, []
    for number, line in lines:
        try:
            results[number] = convert(line)
        except (ValueError, RecursionError) as error:
            faults.append(f"{path}, line {number}: {error}")
    if faults:
        raise ValueError("\n".join(faults[:10]) + (f"\nand {len(faults) - 10} more" if faults[10:] else ""))
    return results


def _parse(line: str) -> Messages:
    try:
        record = json.loads(line.lstrip("\ufeff"), object_pairs_hook=_keys)  # joined files keep their marks
    except json.JSONDecodeError as error:
        raise ValueError(
            f"not JSON at column {error.colno} ({error.msg}); a line holds one whole object"
        ) from None
    if not isinstance(record, dict) or not isinstance(record.get("messages"), list):
        raise ValueError(f"needs to look like {SHAPE}")
    if extra := [key for key in ("system", "tools", "functions") if record.get(key)]:
        raise ValueError(f'has "{extra[0]}" beside "messages", which this sample does not use')
    messages = [_message(message, f"message {index}") for index, message in enumerate(record["messages"], 1)]
    roles = [message["role"] for message in messages]
    if "assistant" not in roles:
        raise ValueError("has no assistant message, so there is nothing to learn")
    if roles[0] == "assistant":
        raise ValueError("starts with an assistant message, which answers nothing")
    return messages


def _keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content: dict[str, Any] = {}
    for key, value in pairs:
        if content.setdefault(key.strip().lower(), value) != value:
            raise ValueError(f'gives "{key}" twice')
    return content


def _message(message: Any, name: str) -> dict[str, str]:
    if not isinstance(message, dict):
        raise ValueError(f'{name} needs to be an object with "role" and "content"')
    role, content = str(message.get("role")).strip().lower(), message.get("content")
    if role not in ROLES:
        raise ValueError(
            f"{name} has the role {message.get('role')!r:.40}, but needs one of: {', '.join(ROLES)}"
        )
    if extra := [key for key in ("tool_calls", "function_call") if message.get(key)]:
        raise ValueError(f'{name} has "{extra[0]}", which this sample does not use')
    if message.get("weight") not in (None, 1):
        raise ValueError(
            f"{name} has the weight {message['weight']!r:.40}, but every answer counts alike here"
        )
    if isinstance(content, list) and all(
        isinstance(x, dict) and isinstance(x.get("text"), str) for x in content
    ):
        content = "".join(part["text"] for part in content)
    if not isinstance(content, str):
        raise ValueError(f"{name} has the content {content!r:.40}, but needs text in quotes")
    if role == "assistant" and not content.strip():
        raise ValueError(f"{name} is an empty answer")
    content.encode()  # a tokenizer cannot take half of a surrogate pair
    return {"role": role, "content": content}


def load_tokenizer(model: str) -> Any:
    """transformers' own, so that a conversation is spelt here as `pipeline` will spell it."""
    try:
        from transformers import AutoTokenizer
    except ImportError:
        raise RuntimeError("a chat model needs its template: pip install transformers jinja2") from None
    tokenizer = AutoTokenizer.from_pretrained(str(Path(model).expanduser()))
    if not tokenizer.chat_template:
        raise ValueError(f"'{model}' has no chat template: use an instruction-tuned model")
    return tokenizer


def render(tokenizer: Any, messages: Messages, *, prompt: bool) -> str:
    """With `prompt`, up to where the next answer starts."""
    from jinja2 import TemplateError

    try:
        return tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=prompt)
    except TemplateError as error:
        raise ValueError(f"the model's chat template refuses it: {error}") from None


def tokenize(path: Path, conversations: dict[int, Messages], tokenizer: Any) -> dict[int, list[Document]]:
    return _each_line(path, conversations.items(), lambda messages: list(_documents(tokenizer, messages)))


def _documents(tokenizer: Any, messages: Messages) -> Iterator[Document]:
    """One, unless the template rewrites an answer once another follows, as Qwen3's does. Then it is its own."""
    text, answers = "", []
    for index in (index for index, message in enumerate(messages) if message["role"] == "assistant"):
        prompt = render(tokenizer, messages[:index], prompt=True)
        answered = render(tokenizer, messages[: index + 1], prompt=False)
        if not answered.startswith(prompt) or answered == prompt:
            raise ValueError(f"the model's chat template does not put message {index + 1} after its prompt")
        if not answered.startswith(text):
            yield _labelled(tokenizer, text, answers)
            answers = []
        text = answered
        answers.append((len(prompt), len(answered)))
    yield _labelled(tokenizer, text, answers)


def _labelled(tokenizer: Any, text: str, answers: list[tuple[int, int]]) -> Document:
    tokens = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    ids, (starts, ends) = np.array(tokens["input_ids"], np.int32), np.transpose(tokens["offset_mapping"])
    counted = np.any([(ends > start) & (starts < end) for start, end in answers], 0)
    counted[0] = False  # in a packed row, the token before it is another document's
    return Document(ids, np.where(counted, ids, IGNORED))


def pack(documents: Iterable[Document], length: int) -> np.ndarray:
    """[rows, 3, length]: ids, labels and positions. A position of 0 starts a document, and pads a row.

    Longest first, each goes whole into the fullest row that has room. One that no row can hold is cut.
    """
    rows: list[np.ndarray] = []
    room: list[tuple[int, int]] = []  # free tokens and row, in order
    for ids, labels in sorted(documents, key=lambda document: -len(document.ids)):
        if (labels[:length] == IGNORED).all():
            continue
        size = min(len(ids), length)
        if (place := bisect.bisect_left(room, (size, 0))) == len(room):
            room.append((length, len(rows)))
            rows.append(empty_row(length))
        free, row = room.pop(place)
        rows[row][:, length - free : length - free + size] = ids[:size], labels[:size], np.arange(size)
        bisect.insort(room, (free - size, row))
    return np.array(rows, np.int32).reshape(-1, 3, length)


def empty_row(length: int) -> np.ndarray:
    return np.tile(np.array([[0], [IGNORED], [0]], np.int32), length)


def counted(rows: np.ndarray) -> int:
    return int((rows[:, 1] != IGNORED).sum())
