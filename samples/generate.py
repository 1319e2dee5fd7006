"""Complete prompts with a pretrained LLaMA, with the checkpoint's generation settings."""

import argparse
import sys

from ms_custom_ops.backends import choice
from ms_custom_ops.finetune import command, devices, models
from ms_custom_ops.llama import LlamaForCausalLM


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", nargs="*", default=["The capital of France is"], metavar="PROMPT")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M", help="a hub name or a folder")
    parser.add_argument("--max-new-tokens", type=int, default=20)
    parser.add_argument("--backend", choices=choice.BACKENDS)
    args = parser.parse_args()
    if not all(args.prompts):
        parser.error("a prompt is empty")

    print(f"loading {args.model}", file=sys.stderr)
    model = LlamaForCausalLM.from_pretrained(args.model, dtype=devices.frozen_dtype(), backend=args.backend)
    tokenizer = models.Checkpoint(args.model).tokenizer()
    prompts = tokenizer(args.prompts)["input_ids"]
    padding = [max(map(len, prompts)) - len(ids) for ids in prompts]
    output = model.generate(
        [[0] * count + ids for count, ids in zip(padding, prompts, strict=True)],
        args.max_new_tokens,
        attention_mask=[[0] * count + [1] * len(ids) for count, ids in zip(padding, prompts, strict=True)],
    )
    for count, ids in zip(padding, output.asnumpy().tolist(), strict=True):
        print(tokenizer.decode(ids[count:], skip_special_tokens=True))


if __name__ == "__main__":
    command.run(main)
