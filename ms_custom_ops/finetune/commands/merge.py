"""Add an adapter to its base model, and save the result as an ordinary checkpoint."""

import argparse

from .. import command


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("adapter", metavar="ADAPTER", help="a hub name or a folder")
    add("--output", type=command.folder, required=True, metavar="FOLDER")
    add("--dtype", choices=command.DTYPES, default="float32", help="16 bits round a small update away")
    add("--overwrite", action="store_true", help="replace a model in the output folder")


def run(args: argparse.Namespace) -> int:
    from ...llama import LlamaForCausalLM
    from .. import models, output_folder

    if (checkpoint := models.Checkpoint(args.adapter)).adapter_options is None:
        raise ValueError(f"{args.adapter} has no adapter_config.json, so there is nothing to merge")
    if args.output.resolve() == checkpoint.base.folder:
        raise ValueError(
            "--output is the folder of the adapter's base, which its adapters need unchanged: choose another"
        )
    if not args.overwrite:
        output_folder.require_no_model(args.output)
    model = LlamaForCausalLM.from_pretrained(args.adapter)
    model.merge_lora()
    model.save_pretrained(args.output, dtype=args.dtype)
    print(f"saved to {args.output}")
    return 0
