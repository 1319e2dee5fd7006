"""Documents packed into rows. They are kept at four bytes a token, and a row is put together when it is needed."""

import bisect
import hashlib
import heapq
from array import array
from collections.abc import Iterable, Iterator

import numpy as np

from .labelling import IGNORED, Document


class Store:
    """The documents of many examples, each cut at `length`. Those that then teach nothing are left out."""

    def __init__(self, length: int) -> None:
        self.length = length
        self.tokens = array("i")  # one that is not learnt is stored as ~id, which is negative
        self.starts = array("q", [0])  # of each document, in `tokens`
        self.firsts = array("q", [0])  # each example's first document
        # Of each document: its size before the cut, its answer tokens, and the place of the last of those.
        self.sizes, self.answer_tokens, self.last_answers = array("i"), array("i"), array("i")

    def __len__(self) -> int:
        return len(self.firsts) - 1

    def add(self, documents: Iterable[Document]) -> None:
        for ids, labels in documents:
            kept, learnt = ids[: self.length], labels[: self.length] != IGNORED
            if len(places := learnt.nonzero()[0]):
                self.tokens.frombytes(np.where(learnt, kept, ~kept).tobytes())
                self.starts.append(len(self.tokens))
                self.sizes.append(len(ids))
                self.answer_tokens.append(len(places))
                self.last_answers.append(places[-1])
        self.firsts.append(len(self.sizes))

    def documents_of(self, examples: np.ndarray) -> np.ndarray:
        firsts = np.asarray(self.firsts)
        counts = firsts[examples + 1] - firsts[examples]
        return np.repeat(firsts[examples] - (counts.cumsum() - counts), counts) + np.arange(counts.sum())

    @property
    def nbytes(self) -> int:
        parts = self.tokens, self.starts, self.firsts, self.sizes, self.answer_tokens, self.last_answers
        return sum(len(part) * part.itemsize for part in parts)


class Rows:
    """Some of a store's examples. Longest first, each document goes whole into the fullest row that has room.

    `rows[numbers]` is [len(numbers), 3, width]: ids, labels and positions. A position of 0 starts a document,
    and pads a row. The width leaves out, in steps of 128, the end that teaches nothing in any row.
    """

    def __init__(self, store: Store, examples: np.ndarray) -> None:
        self.store, self.examples = store, len(examples)
        documents, sizes = store.documents_of(examples), np.asarray(store.sizes)
        documents = documents[np.argsort(-sizes[documents], kind="stable")]
        rows, offsets = _best_fit(np.minimum(sizes[documents], store.length), store.length)
        self._documents = documents[np.argsort(rows, kind="stable")]
        self._firsts = np.concatenate([[0], np.bincount(rows).cumsum()])
        used = int((offsets + np.asarray(store.last_answers)[documents]).max(initial=0))
        self.width = min((used // 128 + 1) * 128, store.length)
        self.answer_tokens = int(np.asarray(store.answer_tokens)[documents].sum())

    def __len__(self) -> int:
        return len(self._firsts) - 1

    def __getitem__(self, numbers: np.ndarray) -> np.ndarray:
        rows, tokens = padding(len(numbers), self.store.length), np.asarray(self.store.tokens)
        for (ids, labels, positions), number in zip(rows, numbers, strict=True):
            end = 0
            for start, stop in self._spans(number):
                place = slice(end, end := end + stop - start)
                labels[place], positions[place] = tokens[start:stop], np.arange(stop - start)
            ids[:end] = np.maximum(labels[:end], ~labels[:end])
            labels[labels < 0] = IGNORED
        return np.ascontiguousarray(rows[..., : self.width])

    def tokens_in(self, numbers: np.ndarray) -> int:
        """Without the padding."""
        return sum(min(sum(stop - start for start, stop in self._spans(n)), self.width) for n in numbers)

    def in_batches(self, size: int) -> Iterator[np.ndarray]:
        return (self[np.arange(start, min(start + size, len(self)))] for start in range(0, len(self), size))

    def checksum(self) -> str:
        digest = hashlib.sha256()
        for batch in self.in_batches(16):
            digest.update(batch.data)
        return digest.hexdigest()[:12]

    @property
    def nbytes(self) -> int:
        return self.store.nbytes + self._documents.nbytes + self._firsts.nbytes

    def _spans(self, row: int) -> Iterator[tuple[int, int]]:
        documents = self._documents[self._firsts[row] : self._firsts[row + 1]].tolist()
        return ((self.store.starts[document], self.store.starts[document + 1]) for document in documents)


def _best_fit(sizes: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """The row of each, and its offset there. Of equally full rows it takes the first."""
    rows, offsets, count = array("i"), array("i"), 0
    rooms: list[int] = []  # the numbers of free tokens that some row has, in order
    having: dict[int, list[int]] = {}  # for each of those, a heap of the rows
    for size in sizes.data:
        if (place := bisect.bisect_left(rooms, size)) == len(rooms):
            free, row, count = length, count, count + 1
        else:
            row = heapq.heappop(having[free := rooms[place]])
            if not having[free]:
                del having[free], rooms[place]
        rows.append(row)
        offsets.append(length - free)
        if free - size not in having:
            bisect.insort(rooms, free - size)
        heapq.heappush(having.setdefault(free - size, []), row)
    return np.asarray(rows), np.asarray(offsets)


def padding(count: int, length: int) -> np.ndarray:
    """Rows that hold nothing."""
    return np.tile(np.array([[0], [IGNORED], [0]], np.int32), (count, 1, length))


def counted(rows: np.ndarray) -> int:
    return int((rows[:, 1] != IGNORED).sum())
