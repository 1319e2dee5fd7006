"""Fine-tune a model on conversations or text. Of a conversation, only the assistant's messages are learnt."""

import argparse
import math
from pathlib import Path

from ...backends import BACKENDS
from .. import command, log
from ..command import names, positive, within


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        'A line is {"messages": [{"role": "user", "content": "..."}, {"role": "assistant", ...}]}.'
    )
    add = parser.add_argument_group("data").add_argument
    command.add_data_arguments(add).required = False  # see `_settle_data`
    add(
        "--validation",
        type=Path,
        nargs="+",
        action="append",
        metavar="DATA",
        help="default: a part of the data",
    )
    add("--hold-out", type=within(0, 1), default=0.05, metavar="SHARE", help="of the data (default: 0.05)")

    add = parser.add_argument_group("training").add_argument
    add(
        "--model",
        default="HuggingFaceTB/SmolLM2-135M-Instruct",
        help="a hub name or a folder, also an adapter's",
    )
    add("--accumulate", type=positive, default=1, help="passes in a step (default: 1)")
    add("--epochs", type=positive, default=3, help="default: 3")
    add("--steps", type=positive, help="in place of --epochs")
    add("--learning-rate", type=within(1e-12, 10), help="the peak (default: 1e-4, or 5e-4 for adapters)")
    add("--warmup", type=within(0, 1), default=0.05, metavar="SHARE", help="of the steps (default: 0.05)")
    add("--clip", type=within(0, math.inf), default=1.0, help="the gradient's norm; 0 is off (default: 1)")
    add("--seed", type=within(0, 2**32, int), default=0)

    add = parser.add_argument_group("LoRA").add_argument
    add("--lora", type=positive, metavar="RANK", help="train new adapters, and merge them on saving")
    add("--lora-alpha", type=within(1e-12, math.inf), metavar="ALPHA", help="default: twice the rank")
    add("--lora-targets", type=names, metavar="NAME,...", help="such as q_proj,v_proj (default: all seven)")
    add("--save-adapter", action="store_true", help="save the adapters alone, as peft's files")

    add = parser.add_argument_group("devices").add_argument
    add("--precision", choices=command.DTYPES[:2], help="of the arithmetic (default: bfloat16 on an NPU)")
    add("--recompute", action="store_true", help="run each block again instead of keeping its activations")
    add("--tensor-parallel", type=positive, default=1, metavar="N", help="NPUs that share each weight")
    add("--backend", choices=BACKENDS)

    add = parser.add_argument_group("saving").add_argument
    add("--output", type=command.folder, default="fine-tuned", metavar="FOLDER", help="default: fine-tuned")
    add("--dtype", choices=command.DTYPES, default="float32", help="of the saved model")
    add("--save-every", type=positive, default=50, metavar="STEPS", help="validate and save (default: 50)")
    add("--resume", action="store_true", help="go on from the state in the output folder")
    add("--overwrite", action="store_true", help="replace a model or another run in the output folder")


def _settle_data(args: argparse.Namespace) -> None:
    """In `--validation held.jsonl data.jsonl` the flag takes both paths. With more, its own end is not known."""
    groups = args.validation or []  # one for each time that the flag is given
    if not args.data:
        if [len(group) for group in groups] != [2]:
            raise ValueError("DATA is missing: name the training data first, before the flags")
        args.data = [groups[0].pop()]
    args.validation = [path for group in groups for path in group] or None


def run(args: argparse.Namespace) -> int:
    _settle_data(args)
    if args.output.resolve() == Path(args.model).expanduser().resolve():
        raise ValueError("--output is the folder of --model, which resuming needs unchanged: choose another")
    written = {(args.output / name).resolve() for name in (".", *log.FILES)}
    for path in (*args.data, *(args.validation or [])):
        if path.expanduser().resolve() in written:
            raise ValueError(f"{path} is data, but the run would write there: choose another --output")
    command.require_transformers(args.own_process)
    from ..job import Job

    Job(args).run()
    return 0
