"""Chat with a model. Each line of input is a message, and the answer appears as it is made. Ctrl-D ends."""

import argparse
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import conversations
import mindspore as ms
from train_llama import positive

from ms_custom_ops.backends import choice
from ms_custom_ops.llama import LlamaForCausalLM


def prompt_ids(tokenizer: Any, messages: conversations.Messages, room: int) -> list[int]:
    """Forgets the oldest exchanges until the conversation fits."""
    first = int(messages[0]["role"] == "system")
    while True:
        text = conversations.render(tokenizer, messages, prompt=True)
        ids = tokenizer.encode(text, add_special_tokens=False, verbose=False)
        if len(ids) <= room:
            return ids
        if len(messages) == first + 1:
            raise ValueError(
                f"the prompt has {len(ids)} tokens, but --max-new-tokens leaves room for {max(room, 0)}"
            )
        del messages[first : first + 2]
        print("(the oldest exchange no longer fits, and is forgotten)", file=sys.stderr)


def pieces(tokenizer: Any, tokens: Iterable[int]) -> Iterator[str]:
    """The text as it grows. A character may span several tokens, and waits for the last."""
    ids, shown, text = [], 0, ""
    for token in tokens:
        ids.append(token)
        text = tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        if not text.endswith("\ufffd"):
            yield text[shown:]
            shown = len(text)
    yield text[shown:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--model", default="./fine-tuned", help="a hub name or a folder (default: ./fine-tuned)")
    add("--system", metavar="TEXT", help="default: the chat template's")
    add("--max-new-tokens", type=positive, default=256, help="in an answer (default: 256)")
    add("--temperature", type=float, help="this, --top-k or --top-p samples; the default, or 0, is greedy")
    add("--top-k", type=positive)
    add("--top-p", type=float)
    add("--seed", type=int)
    add("--backend", choices=choice.BACKENDS)
    args = parser.parse_args()
    sampling = {key: x for key in ("temperature", "top_k", "top_p") if (x := vars(args)[key]) is not None}
    sampling = (
        {"do_sample": True, "seed": args.seed, **sampling} if sampling and args.temperature != 0 else {}
    )

    ms.set_context(mode=ms.GRAPH_MODE)
    model = LlamaForCausalLM.from_pretrained(args.model, backend=args.backend)
    tokenizer = conversations.load_tokenizer(args.model)
    stops = sorted({*model.stop_tokens, tokenizer.eos_token_id} - {None})
    room = model.config.max_position_embeddings - args.max_new_tokens
    messages = [{"role": "system", "content": args.system}] if args.system else []
    print("> ", end="", file=sys.stderr, flush=True)
    for line in sys.stdin:
        if line.strip():
            messages.append({"role": "user", "content": line.strip()})
            ids = prompt_ids(tokenizer, messages, room)
            steps = model.stream([ids], args.max_new_tokens, eos_token_id=stops, **sampling)
            answer = ""
            for piece in pieces(tokenizer, (token for step in steps if (token := step.item()) not in stops)):
                print(piece, end="", flush=True)
                answer += piece
            print(flush=True)
            messages.append({"role": "assistant", "content": answer})
        print("> ", end="", file=sys.stderr, flush=True)


if __name__ == "__main__":
    try:
        main()
    except (ValueError, RuntimeError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
