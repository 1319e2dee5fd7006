"""Text and tokenizers for the samples."""

import codecs
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np

MAX_TEXT_BYTES = 64 * 2**20

_MARKS = (  # UTF-32's first, since one of them starts like UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)


def builtin_text() -> str:
    """The language reference that comes with Python."""
    return "\n".join(topics[name] for name in sorted(topics))


def read_text(path: Path, encoding: str = "utf-8") -> str:
    """A text file with any line ends. A byte-order mark decides the encoding, if there is one."""
    with path.open("rb") as file:
        data = file.read(MAX_TEXT_BYTES + 1)
    if len(data) > MAX_TEXT_BYTES:
        raise ValueError(f"{path} is larger than this sample's limit of {MAX_TEXT_BYTES >> 20} MiB")
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), encoding)
    advice = "save it as UTF-8, or name its encoding, such as --encoding gb18030"
    try:
        text = data.decode(encoding)
    except LookupError:
        raise ValueError(f"--encoding is {encoding!r}, which Python does not know") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise ValueError(f"{path} is not {encoding} text (see line {line}): {advice}") from None
    if "\0" in text:
        raise ValueError(f"{path} holds NUL characters, so it is binary or not {encoding}: {advice}")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def byte_tokens(text: str) -> np.ndarray:
    return np.frombuffer(text.encode(), np.uint8).astype(np.int32)


def random_batches(tokens: np.ndarray, steps: int, batch: int, length: int) -> np.ndarray:
    """[steps, batch, length], the same on every run."""
    if len(tokens) < length:
        raise ValueError(
            f"the text has {len(tokens)} tokens, but one sequence needs {length}: lower --length"
        )
    starts = np.random.default_rng(0).integers(0, len(tokens) - length + 1, (steps, batch, 1))
    return tokens[starts + np.arange(length)]


def load_tokenizer(model: str) -> Any:
    """transformers' own, so that a text is spelt here as `pipeline` will spell it."""
    from transformers import AutoTokenizer  # takes seconds, and the byte-level samples do without it

    return AutoTokenizer.from_pretrained(str(Path(model).expanduser()))
