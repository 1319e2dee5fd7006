"""Complete prompts with a pretrained LLaMA, greedily, in graph mode."""

import argparse
import sys

import corpus
import mindspore as ms

from ms_custom_ops.backends import choice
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

    ms.set_context(mode=ms.GRAPH_MODE)
    print(f"loading {args.model}", file=sys.stderr)
    model = LlamaForCausalLM.from_pretrained(args.model, backend=args.backend)
    tokenizer = corpus.load_tokenizer(args.model)
    tokenizer.enable_padding(direction="left")
    prompts = tokenizer.encode_batch(args.prompts)
    output = model.generate(
        [prompt.ids for prompt in prompts],
        args.max_new_tokens,
        attention_mask=[prompt.attention_mask for prompt in prompts],
        eos_token_id=model.stop_tokens or None,
    )
    for prompt, ids in zip(prompts, output.asnumpy().tolist(), strict=True):
        print(tokenizer.decode(ids[prompt.attention_mask.count(0) :]))


if __name__ == "__main__":
    try:
        main()
    except (ValueError, RuntimeError, OSError) as error:
        sys.exit(f"error: {error}")
