"""Documents packed into rows. A row is [3, length]: ids, labels and positions."""

import bisect
from collections.abc import Iterable

import numpy as np

from .labelling import IGNORED, Document


def pack(documents: Iterable[Document], length: int) -> np.ndarray:
    """Longest first, each goes whole into the fullest row that has room. One that no row can hold is cut.

    A position of 0 starts a document, and pads a row.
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


def trimmed(rows: np.ndarray) -> np.ndarray:
    """Without the end that teaches nothing in any row, in steps of 128 tokens. Little data then costs little."""
    used = np.flatnonzero((rows[:, 1] != IGNORED).any(0)).max(initial=0)
    return rows[..., : (used // 128 + 1) * 128]
