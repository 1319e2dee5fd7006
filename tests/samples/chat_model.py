"""A tokenizer with a token for each byte, a chat template, and conversations."""

import json
import re
from pathlib import Path

import pytest

DATA = Path("data.jsonl")
TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role[0] }}:{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>a:{% endif %}"
)


def byte_tokenizer(template=TEMPLATE, merges=()):
    """`merges` are pairs of characters, spelt as in a vocabulary: "Ċ" is a newline, and "Ġ" a space."""
    tokenizers, transformers = pytest.importorskip("tokenizers"), pytest.importorskip("transformers")
    words = ["<s>", "</s>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), *merges]
    inner = tokenizers.Tokenizer(
        tokenizers.models.BPE({word: n for n, word in enumerate(words)}, [tuple(x) for x in merges])
    )
    inner.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    inner.decoder = tokenizers.decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, bos_token="<s>", eos_token="</s>", chat_template=template
    )


def talk(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


def write(*records, path=DATA):
    """A list stands for its messages."""
    records = [{"messages": record} if isinstance(record, list) else record for record in records]
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def figures(name, output):
    return [float(x) for x in re.findall(rf"{name} ([\d.]+)", output)]


TALKS = [talk("hi", "yo", "and?", "é大"), talk("two", "2"), talk("three", "3!"), talk("a longer one", "ok")]
