"""`store` fine-tunes for four steps, and keeps the state after the second. `open` resumes from that state.

The folder `chat` holds a tokenizer. Each run's model goes to <action>-<run>. Commit 30d4b68 also stores runs on data
that is labelled otherwise today, and runs on an adapter, which it merged first.
"""

import importlib
import json
import runpy
import shutil
import sys
from pathlib import Path
from unittest import mock

from stored_first import SIZES

import ms_custom_ops
from ms_custom_ops.llama import LlamaConfig, LlamaForCausalLM

SAMPLES = Path(ms_custom_ops.__file__).parent.parent / "samples"
FLAGS = ["data.jsonl", "--model", "chat", "--length", "32", "--steps", "4", "--save-every", "2"]
RUNS = {"full": [], "lora": ["--lora", "2"]}
LATER_RUNS = {
    "adapter": ["--lora", "2", "--save-adapter", "--hold-out", "0.3", "--batch", "2"],
    "merged": ["--model", "store-adapter"],
    "merged-lora": ["--model", "store-adapter", "--lora", "3"],
}


def fine_tune(*flags):
    sys.argv = ["fine_tune.py", *FLAGS, "--hold-out", "0", "--learning-rate", "1e-2", *flags]
    runpy.run_path(str(SAMPLES / "fine_tune.py"), run_name="__main__")


def store():
    sizes = {**SIZES, "vocab_size": 259, "tie_word_embeddings": True}
    LlamaForCausalLM(LlamaConfig(**sizes, initializer_range=0.3, eos_token_id=1)).save_pretrained("chat")
    pairs = [
        (("user", f"{n} + {n}"), ("assistant", "\n" * (n % 3) + "x" * (n % 4) + str(2 * n))) for n in range(9)
    ]
    lines = [{"messages": [{"role": role, "content": text} for role, text in pair]} for pair in pairs]
    Path("data.jsonl").write_text("\n".join(map(json.dumps, lines)))
    later = (SAMPLES / "output_folder.py").exists()
    owner = importlib.import_module("state") if later else importlib.import_module("trainer").Trainer
    save = owner.write if later else owner.save

    def save_and_keep(*args):
        save(*args)
        path, notes = args[:2] if later else args[1:]
        if notes["step"] == 2:
            shutil.copytree(path.parent, path.parent.name.replace("store", "open"))

    with mock.patch.object(owner, save.__name__, save_and_keep):
        for name, flags in (RUNS | LATER_RUNS if later else RUNS).items():
            fine_tune(*flags, "--output", f"store-{name}")
    shutil.copytree("store-full", "ended")


def resume():
    """Twice, since the second state is written by this code and still follows the release's rules."""
    for name, flags in (RUNS | LATER_RUNS).items():
        if Path(f"open-{name}").exists():
            for _ in range(2):
                fine_tune(*flags, "--output", f"open-{name}", "--resume")
    if Path("ended/training.json").exists():  # which lets the run replace its model without --overwrite
        fine_tune("--output", "ended", "--resume", "--steps", "5")


if __name__ == "__main__":
    sys.path.insert(0, str(SAMPLES))
    store() if sys.argv[1] == "store" else resume()
