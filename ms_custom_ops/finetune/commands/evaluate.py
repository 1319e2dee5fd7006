"""Print a model's mean loss and perplexity on the answers in some data, as `fine-tune` counts them."""

import argparse
import math
from datetime import datetime

from ...backends import BACKENDS
from .. import command


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    command.add_data_arguments(add)
    add("--model", default="./fine-tuned", help="a hub name or a folder (default: ./fine-tuned)")
    add("--precision", choices=command.DTYPES[:2], help="of the arithmetic (default: bfloat16 on an NPU)")
    add("--backend", choices=BACKENDS)


def run(args: argparse.Namespace) -> int:
    command.require_transformers(args.own_process)
    from tqdm import tqdm

    from ...llama import LlamaForCausalLM
    from .. import devices, models, trainer
    from ..data import dataset, reading, shards
    from ..data.labelling import Labeller

    dtype = devices.frozen_dtype(devices.precision(args.precision))
    examples = reading.read(shards.find(args.data, unchecked=args.all_files), args.encoding, args.ignore_keys)
    checkpoint = models.Checkpoint(args.model)
    length = checkpoint.row_length(args.length)
    labeller = Labeller(checkpoint.tokenizer(), datetime.now(), length)
    rows = dataset.all_rows(examples, labeller, length)
    print(dataset.summary(rows, labeller), flush=True)
    model = trainer.Loss(LlamaForCausalLM.from_pretrained(args.model, dtype=dtype, backend=args.backend))
    count = math.ceil(len(rows) / args.batch)
    batches = tqdm(rows.in_batches(args.batch), "evaluating", count, leave=False, disable=None)
    loss = model.summed(batches) / rows.answer_tokens
    print(f"loss {loss:.4f}\nperplexity {math.inf if loss > 700 else math.exp(loss):.4f}")
    return 0
