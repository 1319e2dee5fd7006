"""Tokenising texts of any size. A tokenizer holds some hundred bytes for each token, so it gets long ones in parts.

Cutting a text changes only the tokens near the cut, or in its word. Those are never used.
"""

import bisect
from typing import Any

import numpy as np

MARGIN = 512  # tokens
WINDOW = 2**18  # characters of a running text that are tokenised at a time
_CHARACTERS_PER_TOKEN = 8  # a first try, which is doubled where it gives too few


def whole(tokenizer: Any, texts: list[str]) -> list[Any]:
    options = {"add_special_tokens": False, "return_attention_mask": False, "verbose": False}
    return tokenizer(texts, **options).encodings if texts else []


def starts(tokenizer: Any, texts: list[str], length: float) -> list[tuple[str, Any]]:
    """Of each text, a start that has its first `length` tokens and more, or all of it; with the encoding."""
    found: dict[int, tuple[str, Any]] = {}
    size = _CHARACTERS_PER_TOKEN * (length + MARGIN)
    while rest := [number for number in range(len(texts)) if number not in found]:
        parts = [texts[n] if len(texts[n]) <= size else texts[n][: int(size)] for n in rest]
        for number, part, encoding in zip(rest, parts, whole(tokenizer, parts), strict=True):
            if len(part) == len(texts[number]) or _is_clear_of_cut(tokenizer, encoding, int(length)):
                found[number] = part, encoding
        size *= 2
    return [found[number] for number in range(len(texts))]


def running(tokenizer: Any, text: str) -> np.ndarray:
    """All the ids of a text, from windows that overlap. Two are joined only where they have the same tokens."""
    parts, size = [], WINDOW
    window, first = _Window(tokenizer, text, 0, size), 0
    while window.start + size < len(text):
        last = len(window.ids) - 2 * MARGIN
        if last > 0:
            last = window.token_at(window.place(last))  # a character may have several tokens
        if last - MARGIN > first and _is_clear_of_cut(tokenizer, window.encoding, last):
            following = _Window(tokenizer, text, window.place(last - MARGIN), size)
            same = following.token_at(window.place(last))
            if same < len(following.ids) - 2 * MARGIN and following.run(same) == window.run(last):
                parts.append(np.array(window.ids[first:last], np.int32))
                window, first = following, same
                continue
        size *= 2
        window = _Window(tokenizer, text, window.start, size)
    return np.concatenate([*parts, np.array(window.ids[first:], np.int32)])


def _is_clear_of_cut(tokenizer: Any, encoding: Any, token: int) -> bool:
    """BPE merges neighbours. Unigram weighs a whole word, so the end of a long one can change its start."""
    if len(encoding) <= token + MARGIN:
        return False
    is_bpe = type(tokenizer.backend_tokenizer.model).__name__ == "BPE"
    return is_bpe or encoding.token_to_word(token) != encoding.token_to_word(len(encoding) - 1)


class _Window:
    def __init__(self, tokenizer: Any, text: str, start: int, size: int) -> None:
        (self.encoding,) = whole(tokenizer, [text[start : start + size]])
        self.start, self.ids = start, self.encoding.ids

    def place(self, token: int) -> int:
        """Of its first character in the whole text."""
        return self.start + self.encoding.token_to_chars(token)[0]

    def token_at(self, place: int) -> int:
        return bisect.bisect_left(range(len(self.ids)), place, key=self.place)

    def run(self, first: int) -> list[tuple[int, int]]:
        return [(self.ids[token], self.place(token)) for token in range(first, first + MARGIN)]
