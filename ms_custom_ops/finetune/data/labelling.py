"""From examples to documents of tokens, in which only the answers count."""

import bisect
import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from . import tokenising
from .chat_template import ChatTemplate
from .conversations import Conversation, Example, Plain
from .reading import Batch, Faults
from .turns import Spans, Turns

IGNORED = -100

Ids = list[int] | np.ndarray


class Document(NamedTuple):
    ids: np.ndarray
    labels: np.ndarray  # the ids of the answers, and IGNORED elsewhere


class _Answer(NamedTuple):
    """Its place in the tokens of a whole text."""

    text: str
    tokens: slice
    tail: str  # its prompt's text from the last added token on, which is all that the answer could change
    tail_start: int


class Labeller:
    """Each answer follows the very tokens that its prompt is served as.

    Without `as_served`, a text keeps the tokens that it has as a whole, as in the runs of version 0.1.
    `stops` are the tokens that end the answers so far.
    """

    def __init__(self, tokenizer: Any, now: datetime, length: float, as_served: bool = True) -> None:
        self.tokenizer, self.now, self.length, self.as_served = tokenizer, now, length, as_served
        self.turns: Turns | None = None  # plain text needs no template
        self.stops: set[int] = set()
        self._added = set(tokenizer.added_tokens_decoder)

    def load_template(self) -> ChatTemplate:
        self.turns = self.turns or Turns(ChatTemplate(self.tokenizer, self.now), self.length)
        self.stops.add(self.turns.template.stop)
        return self.turns.template

    def label(self, batch: Batch) -> list[list[Document]]:
        """The documents of each example."""
        if any(isinstance(example, Conversation) for _, example in batch):
            self.load_template()
        texts: list[tuple[int, str, Spans]] = []
        faults = Faults()
        for number, (place, example) in enumerate(batch):
            with faults.at(place):
                texts += [(number, *each) for each in self._texts(example)]
        faults.require_none()

        documents: list[list[Document]] = [[] for _ in batch]
        running = [each for each in texts if _is_running(batch[each[0]][1])]
        answered = [each for each in texts if not _is_running(batch[each[0]][1])]
        for number, ids, learnt in itertools.chain(self._running(running), self._answered(answered)):
            documents[number] += self._documents(batch[number][1], ids, learnt)
        return documents

    def _running(self, texts: list[tuple[int, str, Spans]]) -> Iterator[tuple[int, Ids, list[slice]]]:
        short = iter(self._encode(text for _, text, _ in texts if len(text) <= tokenising.WINDOW))
        for number, text, _ in texts:
            ids = (
                next(short).ids
                if len(text) <= tokenising.WINDOW
                else tokenising.running(self.tokenizer, text)
            )
            yield number, ids, [slice(None)]

    def _answered(self, texts: list[tuple[int, str, Spans]]) -> Iterator[tuple[int, Ids, list[slice]]]:
        """Of a long text, only the start is tokenised. Version 0.1 ordered its rows by their whole sizes."""
        length = self.length if self.as_served else math.inf
        labelled = []
        for (text, tokens), (number, _, spans) in zip(
            tokenising.starts(self.tokenizer, [text for _, text, _ in texts], length), texts, strict=True
        ):
            if spans[-1][1] > len(text):  # the answers beyond that start become an empty one at its end
                spans = sorted({(min(start, len(text)), min(end, len(text))) for start, end in spans})
            labelled.append((number, ids := tokens.ids, list(self._answers(tokens, ids, text, spans))))
        tails = list({answer.tail for _, _, answers in labelled for answer in answers})
        served = {tail: x.ids for tail, x in zip(tails, self._encode(tails), strict=True)}
        for number, ids, answers in labelled:
            yield from ((number, *each) for each in self._as_served(ids, answers, served))

    def _texts(self, example: Example) -> list[tuple[str, Spans]]:
        if isinstance(example, Conversation):
            assert self.turns
            return self.turns.texts(example)
        if not example.text.strip():
            return []
        prompt, end = example.prompt or "", self.tokenizer.eos_token or ""
        if end:
            self.stops.add(self.tokenizer.eos_token_id)
        text = prompt + example.text.removesuffix(end) + end
        return [(text, [(len(prompt), len(text))])]

    def _encode(self, texts: Iterable[str]) -> list[Any]:
        return tokenising.whole(self.tokenizer, list(texts))

    def _answers(self, encoded: Any, ids: list[int], text: str, spans: Spans) -> Iterator[_Answer]:
        tokens, characters = range(len(ids)), encoded.token_to_chars
        for start, end in spans:
            first = bisect.bisect_right(tokens, start, key=lambda token: characters(token)[1]) if start else 0
            last = bisect.bisect_left(tokens, end, key=lambda token: characters(token)[0])
            tail = next((token for token in reversed(range(first)) if ids[token] in self._added), 0)
            tail_text = text[characters(tail)[0] if tail else 0 : start]
            yield _Answer(text[start:end], slice(first, last), tail_text, tail)

    def _as_served(
        self, ids: list[int], answers: list[_Answer], served: dict[str, list[int]]
    ) -> Iterator[tuple[list[int], list[slice]]]:
        """Tokens, and which of them are learnt.

        An answer can change its prompt's last tokens, as when both have a newline where they meet. It then
        ends a copy of the text, since the later prompts are served with the tokens of the whole.
        """
        learnt: list[slice] = []
        for answer in answers:
            if not self.as_served or served[answer.tail] == ids[answer.tail_start : answer.tokens.start]:
                learnt.append(answer.tokens)
                continue
            prompt = ids[: answer.tail_start] + served[answer.tail]
            yield prompt + self._continuation(answer.text), [*learnt, slice(len(prompt), None)]
            learnt = []
            if len(prompt) >= self.length:
                return
        if learnt:
            yield ids, learnt

    def _continuation(self, text: str) -> list[int]:
        """Without the space that some tokenizers put at the start of a text."""
        anchor, whole = self._encode([self._anchor, self._anchor + text])
        return whole.ids[len(anchor) :]

    @functools.cached_property
    def _anchor(self) -> str:
        """What merges with no text after it. SentencePiece may put a space even after a special token."""
        end = self.tokenizer.eos_token
        return end if end and " " not in self.tokenizer.decode(self._encode([end + "a"])[0].ids) else "\n"

    @functools.cached_property
    def _opening(self) -> list[int]:
        """The special tokens that the tokenizer puts before a plain text."""
        (encoded,) = self.tokenizer(["a"]).encodings
        return encoded.ids[: [*encoded.special_tokens_mask, 0].index(0)]

    def _documents(self, example: Example, tokens: Ids, learnt: list[slice]) -> Iterator[Document]:
        ids = np.asarray(tokens, np.int32)
        labels = np.full_like(ids, IGNORED)
        for answer in learnt:
            labels[answer] = ids[answer]
        if isinstance(example, Plain) and ids[: len(self._opening)].tolist() != self._opening:
            ids = np.insert(ids, 0, self._opening)
            labels = np.insert(labels, 0, [IGNORED] * len(self._opening))
        # Running text goes on in another document, which starts with the last token of the one before.
        size = int(self.length) if _is_running(example) else len(ids)
        for start in range(0, len(ids) - 1, max(size - 1, 1)):
            part = labels[start : start + size].copy()
            part[0] = IGNORED  # in a packed row, the token before it is another document's
            yield Document(ids[start : start + size], part)


def _is_running(example: Example) -> bool:
    return isinstance(example, Plain) and example.prompt is None
