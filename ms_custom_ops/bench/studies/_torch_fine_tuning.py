"""What `fine-tune` does with the benchmark's data, in transformers and peft, without their Trainer."""

import argparse
import json
from pathlib import Path
from typing import Any

from ..pytorch import unlock_mkl


def _row(tokenizer: Any, messages: list[dict[str, str]], length: int) -> dict[str, Any]:
    """One conversation needs no mask, so PyTorch takes its causal kernel."""
    prompt = tokenizer.apply_chat_template(messages[:-1], add_generation_prompt=True)["input_ids"]
    ids = tokenizer.apply_chat_template(messages, return_tensors="pt")["input_ids"][:, :length]
    labels = ids.clone()
    labels[:, : len(prompt)] = -100
    return {"input_ids": ids, "labels": labels, "use_cache": False}


def _fine_tune(args: argparse.Namespace) -> None:
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    lines = args.data.read_text().splitlines()
    held, *rows = (_row(tokenizer, json.loads(line)["messages"], args.length) for line in lines)
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
    if args.lora:
        import peft

        config = peft.LoraConfig(r=args.lora, lora_alpha=2 * args.lora, target_modules="all-linear")
        model = peft.get_peft_model(model, config)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(trained, 1e-4, weight_decay=0, fused=True)
    with torch.no_grad():
        print(f"validation loss {model.eval()(**held).loss:.4f}")
    model.train()
    for step in range(args.steps):
        loss = model(**rows[step % len(rows)]).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        print(f"step {step + 1}/{args.steps}: loss {loss.item():.4f}", flush=True)
    (model.merge_and_unload() if args.lora else model).save_pretrained(args.output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    for name, kind in {"model": str, "output": str, "length": int, "steps": int, "lora": int}.items():
        parser.add_argument(f"--{name}", type=kind)
    parser.add_argument("--fastest", action="store_true")
    args = parser.parse_args()
    if args.fastest:
        unlock_mkl()
    _fine_tune(args)


if __name__ == "__main__":
    main()
