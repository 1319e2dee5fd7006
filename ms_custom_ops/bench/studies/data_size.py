"""`ms-custom-ops fine-tune` up to its first step and save, on 100 MB and on 1 GB of conversations.

The model is tiny and its tokenizer splits at spaces, so the figures are those of reading, labelling and packing.
seconds: the process's processor time. MB: its peak. tokens: millions.
"""

import json
import random
import resource
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..process import Process
from . import Figures, Setup, Verdict, ratios
from ._fine_tuning import COMMAND, WORDS

DEFAULT = False
MEGABYTES = {"x1": 100, "x10": 1000}
TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }} {{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant {% endif %}"
)


def measure(setup: Setup) -> Figures:
    figures: Figures = {}
    with tempfile.TemporaryDirectory() as folder:
        _save_model(model := Path(folder, "model"))
        for name, megabytes in MEGABYTES.items():
            figures[f"tokens {name}"] = _write(data := Path(folder, "data.jsonl"), megabytes * 10**6) / 1e6
            flags = [data, "--model", model, "--output", f"{folder}/{name}", "--steps", 1, "--hold-out", 0]
            with Process("the fine-tuning run") as starter:  # a child's peak counts its parent's memory
                usage = starter.call(_usage, [*COMMAND, *map(str, flags), "--backend", setup.backend])
            figures[f"seconds {name}"], figures[f"MB {name}"] = usage
    return figures


def targets(figures: Figures) -> Iterator[Verdict]:
    yield Verdict("Time for ten times the data", 11, True, ratios(figures, "x10", "x1", "seconds"))
    more, tokens = (figures[f"{what} x10"] - figures[f"{what} x1"] for what in ("MB", "tokens"))
    yield Verdict("Bytes of memory for each further token", 6, True, {"peak": more / tokens})


def _save_model(folder: Path) -> None:
    import tokenizers
    import transformers

    from ...llama import LlamaConfig, LlamaForCausalLM

    words = ["<s>", "</s>", "user", "assistant", *WORDS]
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel({x: n for n, x in enumerate(words)}, "a"))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    special = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": TEMPLATE}
    transformers.PreTrainedTokenizerFast(tokenizer_object=inner, **special).save_pretrained(folder)
    config = LlamaConfig(
        vocab_size=len(words),
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    LlamaForCausalLM(config).save_pretrained(folder)


def _write(path: Path, size: int) -> int:
    """Conversations of one or two exchanges. Gives their tokens."""
    draw, tokens = random.Random(0), 0
    texts = [(" ".join(draw.choices(WORDS, k=words)), words) for words in range(10, 250)]
    with path.open("w") as file:
        while size > 0:
            said = [(role, *draw.choice(texts)) for role in ("user", "assistant") * draw.randint(1, 2)]
            size -= file.write(
                json.dumps({"messages": [{"role": x, "content": y} for x, y, _ in said]}) + "\n"
            )
            tokens += sum(words + 3 for _, _, words in said)
    return tokens


def _usage(command: list[str]) -> tuple[float, float]:
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime, 1024e-6 * usage.ru_maxrss
