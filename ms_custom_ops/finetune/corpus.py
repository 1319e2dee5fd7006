"""Plain text for the samples, which hold all of it in memory."""

from pathlib import Path
from pydoc_data.topics import topics

import numpy as np

from .data import files

MAX_TEXT_BYTES = 64 * 2**20


def builtin_text() -> str:
    """The language reference that comes with Python."""
    return "\n".join(topics[name] for name in sorted(topics))


def read_text(path: Path, encoding: str = "utf-8") -> str:
    """A text file with any line ends. A byte-order mark decides the encoding, if there is one."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ValueError(f"{path} is larger than this sample's limit of {MAX_TEXT_BYTES >> 20} MiB")
    with path.open("rb") as file:
        return "".join(files.text(path, file, encoding))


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
