"""The rows to train on and to validate on, with their counts."""

import argparse
from pathlib import Path

import numpy as np

from . import conversations, packing
from .conversations import Conversation
from .labelling import IGNORED, Document, Labeller

MOST_HELD_OUT = 200

Files = list[tuple[Path, dict[str, Conversation]]]


def read(args: argparse.Namespace) -> Files:
    paths = [args.data, *([args.validation] if args.validation else [])]
    return [(path, conversations.read(path, args.encoding, args.ignore_keys)) for path in paths]


def rows(args: argparse.Namespace, files: Files, labeller: Labeller) -> list[np.ndarray]:
    """For training and for validation."""
    parts = [_usable(path, file, labeller, args.length) for path, file in files]
    if not args.validation:
        parts = split(parts[0], int(args.hold_out * len(parts[0]) + 1e-9), args.seed)
    packed = [packing.pack((x for documents in part for x in documents), args.length) for part in parts]
    for name, part, each in zip(("training", "validation"), parts, packed, strict=True):
        print(f"{name}: {len(part)} conversations in {len(each)} rows, {packing.counted(each)} answer tokens")
    return [packing.trimmed(each) for each in packed]


def split(part: list, held: int, seed: int) -> list[list]:
    shuffled = [part[index] for index in np.random.default_rng(seed).permutation(len(part))]
    held = min(held, len(part) - 1, MOST_HELD_OUT)
    return [shuffled[held:], shuffled[:held]]


def _usable(
    path: Path, file: dict[str, Conversation], labeller: Labeller, length: int
) -> list[list[Document]]:
    """The conversations of which something is learnt. The others, and those that are cut, are reported."""
    usable, silent, late, cut = [], [], [], []
    for place, documents in conversations.convert_all(path, file.items(), labeller.documents).items():
        if not documents:
            silent.append(place)
        elif all((labels[:length] == IGNORED).all() for _, labels in documents):
            late.append(place)
        else:
            usable.append(documents)
            if any(len(ids) > length for ids, _ in documents):
                cut.append(place)
    if not usable:
        reason = f"starts within {length} tokens: raise --length" if late else "is marked to be learnt"
        raise ValueError(f"no answer in {path} {reason}")
    for places, fate in (
        (silent, "are left out, as no answer is marked to be learnt"),
        (late, "are left out, as no answer starts within --length"),
        (cut, "are cut at --length"),
    ):
        if places:
            print(f"{path}: {len(places)} of {len(file)} conversations {fate}, from {places[0]}")
    return usable
