"""The states of commit 0b5d553 know their data by a checksum of rows that were labelled and held out otherwise."""

import argparse
import math
from collections.abc import Iterable

import numpy as np

from . import dataset
from .conversations import Conversation, Example
from .labelling import Labeller
from .packing import Rows, Store
from .reading import Batch

CHECKSUM = "the data's checksum"


def rows(
    args: argparse.Namespace, sources: dataset.Sources, labeller: Labeller
) -> tuple[tuple[Rows, Rows], dict[str, str]]:
    """The rows for training and validation with which such a run goes on, and what its state says of them.

    It learnt all that the template puts after an answer, and knew only the role and content of a message.
    """
    template = labeller.load_template()
    template.dropped = template.appended = ""

    def stored(batches: Iterable[Batch]) -> Store:
        store = Store(args.length)
        for documents in (documents for batch in batches for documents in labeller.label(batch)):
            store.add(documents)
        return store

    def packed(training: Store, validation: Store | None) -> tuple[Rows, Rows]:
        if validation:
            parts = Rows(training, np.arange(len(training))), Rows(validation, np.arange(len(validation)))
        else:
            parts = dataset.split(training, math.ceil(args.hold_out * len(training)), args.seed)
        for part in parts:
            part.width = args.length
        return parts

    batches, validation = list(sources.training), stored(sources.validation or [])
    bare = ([(place, _bare(example)) for place, example in batch] for batch in batches)
    checksum = packed(stored(bare), validation)[0].checksum()
    return packed(stored(batches), validation), {"--model": args.model, CHECKSUM: checksum}


def _bare(example: Example) -> Example:
    if not isinstance(example, Conversation):
        return example
    messages = [{"role": x["role"], "content": x["content"]} for x in example.messages]
    return Conversation(messages, [n for n, x in enumerate(messages) if x["role"] == "assistant"], {})
