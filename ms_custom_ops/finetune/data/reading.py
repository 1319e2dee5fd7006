"""The examples of several files, in batches, with a progress bar. Each bad record is named by its place."""

import contextlib
import itertools
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from . import conversations, files
from .conversations import Example, Plain

BATCH_CHARACTERS = 2**18  # a tokenizer takes some hundred bytes for each token in hand
BATCH_EXAMPLES = 1000
MOST_FAULTS = 10


class Place(NamedTuple):
    path: Path
    record: str  # such as "line 7"


Batch = list[tuple[Place, Example]]


class Faults:
    """Gathers the first ten, so that one run shows them all."""

    def __init__(self) -> None:
        self.found: list[str] = []

    @contextlib.contextmanager
    def at(self, place: Place) -> Iterator[None]:
        try:
            yield
        except (ValueError, RecursionError) as error:
            if len(self.found) == MOST_FAULTS:
                raise ValueError("\n".join([*self.found, "and more"])) from None
            self.found.append(f"{place.path}, {place.record}: {error}")

    def require_none(self) -> None:
        if self.found:
            raise ValueError("\n".join(self.found))


def read(paths: Iterable[Path], encoding: str = "utf-8", ignored: Collection[str] = ()) -> Iterator[Batch]:
    """The first batch is read at once, so that a file of the wrong kind is refused before a model is fetched."""
    batches = _batches(list(paths), encoding, {key.lower() for key in ignored})
    return itertools.chain([next(batches)], batches)


def _batches(paths: list[Path], encoding: str, ignored: Collection[str]) -> Iterator[Batch]:
    batch: Batch = []
    faults, size = Faults(), 0
    for place, record in _records(paths, encoding):
        if size >= BATCH_CHARACTERS or len(batch) == BATCH_EXAMPLES:
            if not faults.found:
                yield batch
            batch, size = [], 0
        with faults.at(place):
            if isinstance(record, ValueError):
                raise record
            batch.append((place, example := conversations.parse(record, ignored)))
            size += _characters(example)
    faults.require_none()
    if not batch:
        raise ValueError(f"{paths[0]} is empty, but needs lines such as {conversations.SHAPE}")
    yield batch


def _characters(example: Example) -> int:
    if isinstance(example, Plain):
        return len(example.prompt or "") + len(example.text)
    values = (x for keys in (*example.messages, example.options) for x in keys.values())
    return sum(len(str(value)) for value in values)


def _records(paths: list[Path], encoding: str) -> Iterator[tuple[Place, object]]:
    size = sum(path.stat().st_size for path in paths)
    every = 0.1 if sys.stderr.isatty() else 5  # seconds; a log keeps each update
    options = {"unit": "B", "unit_scale": True, "leave": False, "mininterval": every}
    with tqdm(desc="tokenising", total=size, disable=size < 2**20, **options) as bar:
        for path in paths:
            for record, value in files.records(path, encoding, bar.update):
                yield Place(path, record), value
