"""The states of version 0.1 know their data by a checksum of rows that were labelled and held out otherwise."""

import argparse
import copy
import hashlib
import math

import numpy as np

from . import dataset, packing
from .chat_template import ChatTemplate
from .conversations import Conversation
from .labelling import Labeller

CHECKSUM = "the data's checksum"


def rows(
    args: argparse.Namespace, files: dataset.Files, template: ChatTemplate
) -> tuple[list[np.ndarray], dict[str, str]]:
    """The rows for training and validation with which such a run goes on, and what its state says of them.

    It learnt all that the template puts after an answer, and knew only the role and content of a message.
    """
    template = copy.copy(template)
    template.dropped = template.appended = ""
    labeller = Labeller(template, math.inf)

    def packed(parts: list[list[Conversation]]) -> list[np.ndarray]:
        if not args.validation:
            parts = dataset.split(parts[0], math.ceil(args.hold_out * len(parts[0])), args.seed)
        return [
            packing.pack((x for each in part for x in labeller.documents(each)), args.length)
            for part in parts
        ]

    parts = [list(file.values()) for _, file in files]
    checksum = hashlib.sha256(packed([list(map(_plain, part)) for part in parts])[0]).hexdigest()[:12]
    return packed(parts), {"--model": args.model, CHECKSUM: checksum}


def _plain(conversation: Conversation) -> Conversation:
    messages = [{"role": x["role"], "content": x["content"]} for x in conversation.messages]
    return Conversation(messages, [n for n, x in enumerate(messages) if x["role"] == "assistant"], {})
