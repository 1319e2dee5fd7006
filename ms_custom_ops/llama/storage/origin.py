"""What came with a model's weights. It is held in memory, since its folder may be gone by the time of a save."""

import dataclasses
import functools
import hashlib
import math
from pathlib import Path

from . import checkpoint
from . import folder as folders
from .base import Base
from .source import ADAPTER_CONFIG, ADAPTER_WEIGHTS, CONFIG, TOKENIZER, VOCABULARIES, WEIGHTS


@dataclasses.dataclass(frozen=True)
class Origin:
    bases: tuple[Base, ...] = ()  # where the model was last saved, and where it was loaded from
    folder: Path | None = None  # that the model was loaded from
    loaded_at: float = math.inf
    tokenizer: dict[str, bytes] = dataclasses.field(default_factory=dict, repr=False)

    @functools.cached_property
    def mark(self) -> dict[str, str]:
        """For the metadata of saved weights: the tokenizer that their model was loaded with."""
        content = b"".join(name.encode() + data for name, data in self.tokenizer.items())
        return {"tokenizer_sha256": hashlib.sha256(content).hexdigest()}

    def tokenizer_changes(self, target: Path) -> tuple[dict[str, bytes], set[str]]:
        """The files to write there, and those to remove. A tokenizer stays unless it is another model's."""
        present = folders.matching(target, TOKENIZER)
        if self.tokenizer and self._is_anothers(target, present):
            return self.tokenizer, set(present)
        if present.keys() & VOCABULARIES:
            return {}, set()
        return {name: data for name, data in self.tokenizer.items() if name not in present}, set()

    def _is_anothers(self, target: Path, tokenizer: dict[str, Path]) -> bool:
        """Whether the folder holds another model, and no tokenizer was saved there since this one was loaded."""
        model = folders.matching(target, (CONFIG, WEIGHTS, ADAPTER_CONFIG, ADAPTER_WEIGHTS))
        marks = (checkpoint.metadata(target / name) for name in (WEIGHTS, ADAPTER_WEIGHTS))
        if not model or target == self.folder or any(self.mark.items() <= mark.items() for mark in marks):
            return False
        since = max(self.loaded_at, *(path.stat().st_mtime for path in model.values()))
        return not any(
            path.stat().st_mtime > since for name, path in tokenizer.items() if name in VOCABULARIES
        )
