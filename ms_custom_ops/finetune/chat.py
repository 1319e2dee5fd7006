"""The loop of `ms-custom-ops chat`."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from tokenizers.decoders import DecodeStream

from ..llama import KVCache, LlamaForCausalLM
from . import devices, models
from .data.chat_template import ChatTemplate
from .data.messages import Message


def sampling(args: argparse.Namespace) -> dict[str, Any]:
    if args.temperature == 0:
        return {"do_sample": False}
    given = {key: x for key in ("temperature", "top_k", "top_p") if (x := vars(args)[key]) is not None}
    return {"do_sample": True if given else None, "seed": args.seed, **given}


def prompt_ids(template: ChatTemplate, messages: list[Message], room: int) -> list[int]:
    """Forgets the oldest exchanges until the conversation fits."""
    first = int(messages[0]["role"] == "system")
    while len(ids := template.encode(template.render(messages, prompt=True))) > room:
        if len(messages) == first + 1:
            raise ValueError(
                f"the prompt has {len(ids)} tokens, but --max-new-tokens leaves room for {max(room, 0)}"
            )
        del messages[first : first + 2]
        print("(the oldest exchange no longer fits, and is forgotten)", file=sys.stderr)
    return ids


def pieces(tokenizer: Any, tokens: Iterable[int]) -> Iterator[str]:
    """The text as it grows. A character may span several tokens, and waits for the last."""
    stream = DecodeStream(skip_special_tokens=True)
    return filter(None, (stream.step(tokenizer.backend_tokenizer, token) for token in tokens))


def converse(args: argparse.Namespace) -> None:
    template = ChatTemplate(models.Checkpoint(args.model).tokenizer(), datetime.now())
    model = LlamaForCausalLM.from_pretrained(args.model, dtype=devices.frozen_dtype(), backend=args.backend)
    stops = sorted({*model.stop_tokens, template.stop})
    longest = args.max_new_tokens or model.generation_config.get("max_new_tokens") or 256
    options = {"eos_token_id": stops, "repetition_penalty": args.repetition_penalty, **sampling(args)}
    messages = [{"role": "system", "content": args.system}] if args.system else []
    cache = KVCache()  # holds the earlier turns, so that the model reads only the new one
    print("> ", end="", file=sys.stderr, flush=True)
    for line in sys.stdin:
        if line.strip():
            messages.append({"role": "user", "content": line.strip()})
            ids = prompt_ids(template, messages, model.config.max_position_embeddings - longest)
            tokens = (step.item() for step in model.stream([ids], longest, cache=cache, **options))
            answer = ""
            for piece in pieces(template.tokenizer, (token for token in tokens if token not in stops)):
                print(piece, end="", flush=True)
                answer += piece
            print(flush=True)
            messages.append({"role": "assistant", "content": answer})
        print("> ", end="", file=sys.stderr, flush=True)
