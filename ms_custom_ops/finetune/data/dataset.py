"""The rows to train on and to validate on, with their counts."""

import argparse
import collections
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from . import reading, shards
from .conversations import Plain
from .labelling import IGNORED, Document, Labeller
from .packing import Rows, Store
from .reading import Batch, Place

MOST_HELD_OUT = 200

_EMPTY = "are left out, as their text is empty"
_SILENT = "are left out, as no answer is marked to be learnt"
_LATE = "are left out, as no answer starts within --length"
_CUT = "are cut at --length"


class Sources(NamedTuple):
    training: Iterator[Batch]
    validation: Iterator[Batch] | None


def read(args: argparse.Namespace) -> Sources:
    held = shards.find(args.validation, [args.output], unchecked=args.all_files) if args.validation else []
    training = shards.find(args.data, [args.output], [*(args.validation or []), *held], args.all_files)
    validation = reading.read(held, args.encoding, args.ignore_keys) if held else None
    return Sources(reading.read(training, args.encoding, args.ignore_keys), validation)


def rows(args: argparse.Namespace, sources: Sources, labeller: Labeller) -> tuple[Rows, Rows]:
    """For training and for validation."""
    if sources.validation:  # first, since it is small and may have a fault
        held = all_rows(sources.validation, labeller, args.length)
        training = all_rows(sources.training, labeller, args.length)
    else:
        store = _usable(sources.training, labeller, args.length)
        training, held = split(store, int(args.hold_out * len(store) + 1e-9), args.seed)
    print(f"training: {summary(training, labeller)}\nvalidation: {summary(held, labeller)}")
    return training, held


def all_rows(batches: Iterable[Batch], labeller: Labeller, length: int) -> Rows:
    store = _usable(batches, labeller, length)
    return Rows(store, np.arange(len(store)))


def split(store: Store, held: int, seed: int) -> tuple[Rows, Rows]:
    shuffled, held = (
        np.random.default_rng(seed).permutation(len(store)),
        min(held, len(store) - 1, MOST_HELD_OUT),
    )
    return Rows(store, shuffled[held:]), Rows(store, shuffled[:held])


def summary(rows: Rows, labeller: Labeller) -> str:
    return f"{rows.examples} {_noun(labeller)} in {len(rows)} rows, {rows.answer_tokens} answer tokens"


def _noun(labeller: Labeller) -> str:
    return "conversations" if labeller.turns else "texts"


def _usable(batches: Iterable[Batch], labeller: Labeller, length: int) -> Store:
    """The examples of which something is learnt. The others, and those that are cut, are reported."""
    store, counts = Store(length), collections.Counter[str | None]()
    firsts: dict[str | None, Place] = {}
    for batch in batches:
        for (place, example), documents in zip(batch, labeller.label(batch), strict=True):
            fate = (
                _fate(documents, length) if documents else _EMPTY if isinstance(example, Plain) else _SILENT
            )
            counts[fate] += 1
            firsts.setdefault(fate, place)
            if fate in (None, _CUT):
                store.add(documents)
    if not store.tokens:
        reason = (
            f"starts within {length} tokens: raise --length" if counts[_LATE] else "is there to be learnt"
        )
        files = place.path if all(x.path == place.path for x in firsts.values()) else "the data"
        raise ValueError(f"no answer in {files} {reason}")
    for fate, (path, record) in firsts.items():
        if fate:
            print(f"{counts[fate]} of {counts.total()} {_noun(labeller)} {fate}, from {record} of {path}")
    return store


def _fate(documents: list[Document], length: int) -> str | None:
    if all(len(ids) <= length for ids, _ in documents):
        return None
    return _LATE if all((labels[:length] == IGNORED).all() for _, labels in documents) else _CUT
