"""Fine-tune a chat model on a file of conversations. Only the assistant's messages are learnt.

A line is {"messages": [{"role": "user", "content": "..."}, {"role": "assistant", "content": "..."}]}.
"""

import argparse
import math
from pathlib import Path

from ms_custom_ops.backends import choice
from ms_custom_ops.finetune import command
from ms_custom_ops.finetune.command import positive, within
from ms_custom_ops.finetune.job import Job
from ms_custom_ops.finetune.output_folder import STATE


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)

    add = parser.add_argument_group("data").add_argument
    add("data", type=Path, metavar="FILE", help="JSON Lines or a JSON array: messages, ShareGPT or Alpaca")
    add("--validation", type=Path, metavar="FILE", help="default: conversations held out of the data")
    add("--hold-out", type=within(0, 1), default=0.05, metavar="SHARE", help="of the data (default: 0.05)")
    add("--encoding", default="utf-8", help="of the files, if they have no byte-order mark")
    add("--ignore-keys", type=names, default=[], metavar="KEY,...", help="drop these keys of the data")

    add = parser.add_argument_group("training").add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a hub name or a folder")
    add("--length", type=positive, default=1024, help="tokens in a packed row (default: 1024)")
    add("--batch", type=positive, default=1, help="rows in a device's pass (default: 1)")
    add("--accumulate", type=positive, default=1, help="passes in a step (default: 1)")
    add("--epochs", type=positive, default=3, help="default: 3")
    add("--steps", type=positive, help="in place of --epochs")
    add("--learning-rate", type=within(1e-12, 10), help="the peak (default: 1e-4, or 5e-4 with --lora)")
    add("--warmup", type=within(0, 1), default=0.05, metavar="SHARE", help="of the steps (default: 0.05)")
    add("--clip", type=within(0, math.inf), default=1.0, help="the gradient's norm; 0 is off (default: 1)")
    add("--seed", type=within(0, 2**32, int), default=0)

    add = parser.add_argument_group("LoRA").add_argument
    add("--lora", type=positive, metavar="RANK", help="train adapters, and merge them on saving")
    add("--lora-alpha", type=within(1e-12, math.inf), metavar="ALPHA", help="default: twice the rank")
    add("--lora-targets", type=names, metavar="NAME,...", help="such as q_proj,v_proj (default: all seven)")
    add("--save-adapter", action="store_true", help="save the adapters alone, as peft's files")

    add = parser.add_argument_group("devices").add_argument
    add(
        "--precision", choices=["float32", "bfloat16"], help="of the arithmetic (default: bfloat16 on an NPU)"
    )
    add("--recompute", action="store_true", help="run each block again instead of keeping its activations")
    add("--tensor-parallel", type=positive, default=1, metavar="N", help="NPUs that share each weight")
    add("--backend", choices=choice.BACKENDS)

    add = parser.add_argument_group("saving").add_argument
    add("--output", type=Path, default=Path("fine-tuned"), metavar="FOLDER", help="default: fine-tuned")
    add("--dtype", choices=["float32", "bfloat16", "float16"], default="float32", help="of the saved model")
    add("--save-every", type=positive, default=50, metavar="STEPS", help="validate and save (default: 50)")
    add("--resume", action="store_true", help=f"go on from {STATE} in the output folder")
    add("--overwrite", action="store_true", help="replace a model or another run in the output folder")

    args = parser.parse_args()
    args.output = args.output.expanduser()
    if args.output.resolve() == Path(args.model).expanduser().resolve():
        parser.error("--output is the folder of --model, which resuming needs unchanged")
    if not args.lora and (args.lora_alpha or args.lora_targets or args.save_adapter):
        parser.error("--lora-alpha, --lora-targets and --save-adapter need --lora")
    if args.save_adapter and args.dtype != "float32":
        parser.error("--dtype is for a merged model: --save-adapter writes float32")
    args.learning_rate = args.learning_rate or (5e-4 if args.lora else 1e-4)
    args.lora_alpha = args.lora_alpha or (args.lora and 2 * args.lora)
    return args


def names(text: str) -> list[str]:
    return sorted({name.strip() for name in text.split(",")})


if __name__ == "__main__":
    command.run(lambda: Job(arguments()).run())
