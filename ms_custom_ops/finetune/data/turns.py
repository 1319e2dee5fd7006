"""From a conversation to the texts that its chat template makes of it, with the places of the answers."""

import bisect
import itertools
import re
from collections.abc import Iterator
from typing import Any

from . import tokenising
from .chat_template import MARK, ChatTemplate
from .conversations import Conversation
from .messages import Message

# Keys of a message that a template may use, and that lose nothing to learn if it does not.
_HARMLESS = ("role", "name", "id", "tool_call_id", "timestamp", "created_at", "metadata", "model")

Spans = list[tuple[int, int]]  # where the answers start and end in a text


class Turns:
    """Each answer follows the very prompt that it would be served. Answers past `length` tokens may be missing."""

    def __init__(self, template: ChatTemplate, length: float) -> None:
        self.template, self.length = template, length
        self._printed: set[Any] = set()  # the kinds of input that the template is known to use

    def texts(self, conversation: Conversation) -> list[tuple[str, Spans]]:
        if not conversation.trained:
            return []
        self._require_printed(conversation)
        return self._in_one_text(conversation) or list(self._answer_by_answer(conversation))

    def _answer_by_answer(self, conversation: Conversation) -> Iterator[tuple[str, Spans]]:
        """Where the template rewrites an answer once another follows, as Qwen3's does, a new text starts."""
        text = ""
        spans: Spans = []
        for index in conversation.trained:
            prompt, answer = self._turn(conversation.messages[: index + 1], conversation.options, index)
            if not prompt.startswith(text):
                yield text, spans
                spans = []
            text = prompt + answer
            spans.append((len(prompt), len(text)))
            may_be_late = index != conversation.trained[-1] and len(prompt) >= self.length
            if may_be_late and self._fills_a_row(prompt):
                break
        yield text, spans

    def _fills_a_row(self, text: str) -> bool:
        ((_, tokens),) = tokenising.starts(self.template.tokenizer, [text], self.length)
        return len(tokens) >= self.length

    def _in_one_text(self, conversation: Conversation) -> list[tuple[str, Spans]] | None:
        """The same in linear time, if the template only ever appends.

        Each answer is rendered after just the opening and the answer before it. The pieces must add up to the whole.
        """
        messages, trained, options = conversation
        answers = [index for index in range(1, trained[-1] + 1) if messages[index]["role"] == "assistant"]
        if len(answers) < 3:
            return None
        opening = messages[: answers[0]]
        pieces = list(self._turn(messages[: answers[0] + 1], options, answers[0]))
        try:
            for last, index in itertools.pairwise(answers):
                before = "".join(self.template.turn([*opening, messages[last]], options))
                prompt, answer = self._turn(opening + messages[last : index + 1], options, index)
                if not prompt.startswith(before):
                    return None
                pieces += prompt.removeprefix(before), answer
        except ValueError:  # it may refuse an excerpt, and yet take the conversation
            return None
        if (text := "".join(pieces)) != "".join(self.template.turn(messages[: answers[-1] + 1], options)):
            return None
        ends = list(itertools.accumulate(map(len, pieces)))
        spans = dict(zip(answers, zip(ends[::2], ends[1::2], strict=True), strict=True))
        return [(text, [spans[index] for index in trained])]

    def _turn(self, messages: list[Message], options: dict[str, Any], index: int) -> tuple[str, str]:
        """Some templates cut the reasoning out of an answer's content."""
        prompt, answer = self.template.turn(messages, options)
        if (content := messages[-1]["content"].strip()) not in answer:
            words = set(re.findall(r"\w+", answer))  # a search for each would take quadratic time
            for word in re.findall(r"\w+", content):
                if word not in words and word not in answer:
                    raise ValueError(
                        f"the model's chat template leaves {word!r:.40} out of message {index + 1}"
                    )
        return prompt, answer

    def _require_printed(self, conversation: Conversation) -> None:
        """A template passes over what it does not know. So the text must change with each thing that was given."""
        messages, trained, options = conversation
        first = messages[: trained[0] + 1]
        for key in sorted(options.keys() - self._printed):
            other = {**options, key: not options[key] if isinstance(options[key], bool) else None}
            if self._text(first, other) == "".join(self.template.turn(first, options)):
                raise ValueError(_unused(f'"{key}"', key))
            self._printed.add(key)
        for index, message in enumerate(messages[: trained[-1] + 1]):
            # An answer is tried as the last message, since a template may drop its reasoning later.
            answers = index > 0 and message["role"] == "assistant"
            end = index if answers else trained[bisect.bisect(trained, index)]
            filled = [key for key, value in message.items() if value != ""]
            for key in [key for key in filled if key not in _HARMLESS]:
                if (
                    kind := (key, message["role"], tuple(message), tuple(filled), index == 0)
                ) in self._printed:
                    continue
                changed = [*messages[:index], _changed(message, key), *messages[index + 1 : end + 1]]
                if self._text(changed, options) == "".join(self.template.turn(messages[: end + 1], options)):
                    raise ValueError(_unused(f'"{key}" of message {index + 1} ({message["role"]})', key))
                self._printed.add(kind)

    def _text(self, messages: list[Message], options: dict[str, Any]) -> str | None:
        try:
            return "".join(self.template.turn(messages, options))
        except ValueError:
            return None


def _changed(message: Message, key: str) -> Message:
    """With another content, or else without `key` and any second name for the same value."""
    if key == "content":
        return {**message, key: message[key] + MARK}
    return {name: x for name, x in message.items() if name in ("role", "content") or x != message[key]}


def _unused(what: str, key: str) -> str:
    advice = "" if key == "content" else f"; to drop it, pass --ignore-keys {key}"
    return f"the model's chat template does not use {what}{advice}"
