"""`store` fine-tunes for four steps, and keeps the state after the second. `open` resumes from that state.

The folder `chat` holds a tokenizer. Each run's model goes to <action>-<run>.
"""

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


def fine_tune(*flags):
    sys.argv = ["fine_tune.py", *FLAGS, "--hold-out", "0", "--learning-rate", "1e-2", *flags]
    runpy.run_path(str(SAMPLES / "fine_tune.py"), run_name="__main__")


def store():
    from trainer import Trainer

    sizes = {**SIZES, "vocab_size": 258, "tie_word_embeddings": True}
    LlamaForCausalLM(LlamaConfig(**sizes, initializer_range=0.3, eos_token_id=1)).save_pretrained("chat")
    pairs = [(("user", f"{n} + {n}"), ("assistant", "x" * (n % 4) + str(2 * n))) for n in range(9)]
    lines = [{"messages": [{"role": role, "content": text} for role, text in pair]} for pair in pairs]
    Path("data.jsonl").write_text("\n".join(map(json.dumps, lines)))
    save = Trainer.save

    def save_and_keep(trainer, path, notes):
        save(trainer, path, notes)
        if notes["step"] == 2:
            shutil.copytree(path.parent, path.parent.name.replace("store", "open"))

    with mock.patch.object(Trainer, "save", save_and_keep):
        for name, flags in RUNS.items():
            fine_tune(*flags, "--output", f"store-{name}")


if __name__ == "__main__":
    sys.path.insert(0, str(SAMPLES))
    if sys.argv[1] == "store":
        store()
    else:
        for name, flags in RUNS.items():
            fine_tune(*flags, "--output", f"open-{name}", "--resume")
