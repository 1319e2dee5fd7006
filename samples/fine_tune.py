"""Fine-tune a chat model on a JSON Lines file of conversations. Only the assistant's messages are learnt.

A line is {"messages": [{"role": "user", "content": "..."}, {"role": "assistant", "content": "..."}]}.
"""

import argparse
import contextlib
import hashlib
import math
import signal
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import conversations
import lora
import mindspore as ms
import numpy as np
from train_llama import positive
from trainer import Trainer, read_notes, schedule

from ms_custom_ops.backends import choice
from ms_custom_ops.llama import LlamaForCausalLM

STATE = "training.state"
MOST_HELD_OUT = 200


def within(least: float, limit: float, kind: type = float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= kind(text) < limit:
            raise argparse.ArgumentTypeError(f"needs to be at least {least} and below {limit}")
        return kind(text)

    return number


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("data", type=Path, metavar="FILE")
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a hub name or a folder")
    add("--output", type=Path, default=Path("fine-tuned"), metavar="FOLDER", help="default: fine-tuned")
    add("--validation", type=Path, metavar="FILE", help="default: conversations held out of the data")
    add("--hold-out", type=within(0, 1), default=0.05, metavar="SHARE", help="of the data (default: 0.05)")
    add("--encoding", default="utf-8", help="of the files, if they have no byte-order mark")
    add("--length", type=positive, default=1024, help="tokens in a packed row (default: 1024)")
    add("--batch", type=positive, default=1, help="rows in a pass (default: 1)")
    add("--accumulate", type=positive, default=1, help="passes in a step (default: 1)")
    add("--epochs", type=positive, default=3, help="default: 3")
    add("--steps", type=positive, help="in place of --epochs")
    add("--learning-rate", type=within(1e-12, 10), help="the peak (default: 1e-4, or 5e-4 with --lora)")
    add("--warmup", type=within(0, 1), default=0.05, metavar="SHARE", help="of the steps (default: 0.05)")
    add("--clip", type=within(0, math.inf), default=1.0, help="the gradient's norm; 0 is off (default: 1)")
    add("--lora", type=positive, metavar="RANK", help="train adapters, and merge them on saving")
    add("--save-every", type=positive, default=50, metavar="STEPS", help="validate and save (default: 50)")
    add("--resume", action="store_true", help=f"go on from {STATE} in the output folder")
    add("--dtype", choices=["float32", "bfloat16", "float16"], default="float32", help="of the saved model")
    add("--seed", type=within(0, 2**32, int), default=0)
    add("--backend", choices=choice.BACKENDS)
    args = parser.parse_args()
    args.output = args.output.expanduser()
    if args.output.resolve() == Path(args.model).expanduser().resolve():
        parser.error("--output is the folder of --model, which resuming needs unchanged")
    return args


def load_rows(args: argparse.Namespace) -> tuple[np.ndarray, np.ndarray]:
    """For training and for validation."""
    paths = [args.data, *([args.validation] if args.validation else [])]
    files = [conversations.read(path, args.encoding) for path in paths]
    tokenizer, parts = conversations.load_tokenizer(args.model), []
    for path, file in zip(paths, files, strict=True):
        lines = conversations.tokenize(path, file, tokenizer)
        if long := [number for number, each in lines.items() if any(len(x.ids) > args.length for x in each)]:
            print(
                f"{path}: {len(long)} of {len(lines)} conversations are cut at --length, from line {long[0]}"
            )
        parts.append(list(lines.values()))
    if not args.validation:
        lines = [parts[0][index] for index in np.random.default_rng(args.seed).permutation(len(parts[0]))]
        held = min(math.ceil(args.hold_out * len(lines)), len(lines) - 1, MOST_HELD_OUT)
        parts = [lines[held:], lines[:held]]
    rows = [conversations.pack((x for line in part for x in line), args.length) for part in parts]
    for name, part, packed in zip(("training", "validation"), parts, rows, strict=True):
        if part and not len(packed):
            raise ValueError(f"no answer for {name} starts within {args.length} tokens: raise --length")
        tokens = conversations.counted(packed)
        print(f"{name}: {len(part)} conversations in {len(packed)} rows, {tokens} answer tokens")
    return rows[0], rows[1]


def steps_done(args: argparse.Namespace, settings: dict[str, Any]) -> int:
    path = args.output / STATE
    if not path.exists():
        if args.resume:
            raise FileNotFoundError(f"there is no {path} to resume from")
        return 0
    notes = read_notes(path)
    if not args.resume:
        if notes["step"] < notes["steps"]:
            raise FileExistsError(
                f"{path} holds an unfinished run: pass --resume, or delete it to start again"
            )
        return 0
    for name, value in settings.items():
        if notes[name] != value:
            raise ValueError(f"cannot resume: {name} was {notes[name]}, and is now {value}")
    return notes["step"]


@contextlib.contextmanager
def stop_requests() -> Iterator[list[int]]:
    """Notes Ctrl-C and SIGTERM, so that the step in hand ends and is saved."""
    received: list[int] = []
    kinds = (signal.SIGINT, signal.SIGTERM)
    earlier = [signal.signal(kind, lambda number, _: received.append(number)) for kind in kinds]
    try:
        yield received
    finally:
        for kind, handler in zip(kinds, earlier, strict=True):
            signal.signal(kind, handler or signal.SIG_DFL)


def train(args: argparse.Namespace, model: LlamaForCausalLM, rows: np.ndarray, held: np.ndarray) -> None:
    settings = {
        f"--{name}": vars(args)[name] for name in ("model", "length", "batch", "accumulate", "lora", "seed")
    }
    settings["the data's checksum"] = hashlib.sha256(rows).hexdigest()[:12]
    done, size = steps_done(args, settings), args.batch * args.accumulate
    per_epoch = math.ceil(len(rows) / size)
    steps = args.steps or args.epochs * per_epoch
    rates = schedule(args.learning_rate or (5e-4 if args.lora else 1e-4), steps, args.warmup)
    trainer = Trainer(model, rates, args.clip, args.batch)
    if done:
        trainer.restore(args.output / STATE)
        print(f"resuming after step {done}")

    def validate() -> None:
        if len(held):
            print(f"validation loss {trainer.evaluate(held):.4f}", flush=True)

    print("compiling", flush=True)
    validate()
    with stop_requests() as stop:
        for step in range(done + 1, steps + 1):
            epoch, index = divmod(step - 1, per_epoch)
            order, start = (
                np.random.default_rng([args.seed, epoch]).permutation(len(rows)),
                time.perf_counter(),
            )
            loss, norm = trainer.step(rows[order[index * size : (index + 1) * size]])
            print(
                f"step {step}/{steps}: loss {loss:.4f}, gradient norm {norm:.3f}, "
                f"rate {rates[step - 1]:.2e}, {time.perf_counter() - start:.1f} s",
                flush=True,
            )
            if stop or step == steps or step % args.save_every == 0:
                trainer.save(args.output / STATE, {**settings, "step": step, "steps": steps})
                if stop:
                    sys.exit(f"stopped after step {step}: add --resume to go on")
                validate()


def main() -> None:
    args = arguments()
    ms.set_context(mode=ms.GRAPH_MODE)
    rows, held = load_rows(args)
    model = LlamaForCausalLM.from_pretrained(args.model, backend=args.backend)
    if args.length > (limit := model.config.max_position_embeddings):
        raise ValueError(f"--length is {args.length}, but the model has {limit} positions")
    args.output.mkdir(parents=True, exist_ok=True)  # fail now rather than after training
    if args.lora:
        lora.adapt(model, args.lora, args.seed)
    train(args, model, rows, held)
    lora.merge(model)
    model.save_pretrained(args.output, dtype=args.dtype)
    print(f"saved to {args.output}")


if __name__ == "__main__":
    try:
        main()
    except (ValueError, RuntimeError, OSError) as error:
        sys.exit(f"error: {error}")
