"""`from_pretrained` and `save_pretrained`, and the files that travel with a model's weights."""

import dataclasses
import functools
import hashlib
import inspect
import json
import os
from pathlib import Path
from typing import Any, TypeVar

import mindspore as ms
from mindspore.nn.utils import no_init_parameters

from ...layers.settings import read_json
from ..config import TOKEN_KEYS, LlamaConfig
from . import checkpoint, generation
from . import folder as folders
from .checkpoint import CONFIG, EMBEDDING, HEAD, WEIGHTS

GENERATION = "generation_config.json"
_VOCABULARIES = ("tokenizer.json", "tokenizer.model", "vocab.json", "tekken.json")
_TOKENIZER = (
    *_VOCABULARIES, "merges.txt", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
    "chat_template.jinja", "chat_template.json", "additional_chat_templates/*.jinja",
)  # fmt: skip
_DTYPES = {"float32": ms.float32, "float16": ms.float16, "bfloat16": ms.bfloat16}
_MARK = "tokenizer_sha256"  # in the weights' metadata: the tokenizer that their model was loaded with

Model = TypeVar("Model", bound="Pretrained")


@dataclasses.dataclass(frozen=True)
class _Origin:
    """What came with the weights. It is held in memory, since its folder may be gone by the time of a save."""

    folder: Path | None = None
    tokenizer: dict[str, bytes] = dataclasses.field(default_factory=dict, repr=False)

    @functools.cached_property
    def mark(self) -> str:
        return hashlib.sha256(
            b"".join(name.encode() + data for name, data in self.tokenizer.items())
        ).hexdigest()

    def changes(self, target: Path) -> tuple[dict[str, bytes], set[str]]:
        """The files to write there, and those to remove. A tokenizer that the user put there for this model stays."""
        present = folders.matching(target, _TOKENIZER).keys()
        ours = target.resolve() == self.folder or checkpoint.metadata(target).get(_MARK) == self.mark
        if (target / CONFIG).exists() and not ours:
            files, stale = dict(self.tokenizer), set(present if self.tokenizer else ())
        elif present & set(_VOCABULARIES):
            files, stale = {}, set()
        else:
            files, stale = {name: data for name, data in self.tokenizer.items() if name not in present}, set()
        return files, stale


class Pretrained:
    """For a cell with a `config`, whose parameters have the names of Hugging Face's checkpoints."""

    config: LlamaConfig
    _origin = _Origin()

    @classmethod
    def from_pretrained(
        cls: type[Model],
        name_or_folder: str | os.PathLike[str],
        dtype: Any = ms.float32,
        backend: str | None = None,
        *,
        revision: str | None = None,
        fuse_projections: bool | None = None,
        **overrides: Any,
    ) -> Model:
        """Read a checkpoint from a folder or the Hugging Face hub. `overrides` are config keys."""
        source = checkpoint.Source(name_or_folder, revision)
        stored = read_json(source.require(CONFIG))
        config = LlamaConfig.from_config(stored, **overrides)
        model = _without_values(cls, config, fuse_projections, dtype, backend)
        checkpoint.load(source, _weights(model))
        files = source.matching((*_TOKENIZER, GENERATION))
        settings = generation.read(files.pop(GENERATION)) if GENERATION in files else None
        model.generation_config = generation.implied(config, stored) if settings is None else settings
        model.generation_config.update({key: getattr(config, key) for key in TOKEN_KEYS if key in overrides})
        tokenizer = {name: path.read_bytes() for name, path in files.items()}
        model._origin = _Origin(source.folder and source.folder.resolve(), tokenizer)
        return model

    def save_pretrained(self, folder: str | os.PathLike[str], *, dtype: Any = None) -> None:
        """Write the config, `generation_config` and the weights, and the tokenizer that came with them.

        `dtype` rounds the stored weights. An interrupted save leaves the earlier one whole.
        """
        stored_as = next((name for name, known in _DTYPES.items() if dtype is known or dtype == name), None)
        if dtype is not None and stored_as is None:
            raise TypeError(f"save_pretrained: dtype is {dtype!r}, but needs ms.float32, float16 or bfloat16")
        weights, config = _weights(self), self.config
        if HEAD in weights:  # a tied model may have been given a head of its own
            config = dataclasses.replace(config, tie_word_embeddings=False)
        described = {name: (str(x.dtype), list(x.shape)) for name, x in weights.items()}
        if problems := checkpoint.mismatches(described, _weights(_without_values(_loader(self), config))):
            raise ValueError(
                f"save_pretrained: nothing was written, since the parameters do not fit the config and could not "
                f"be loaded again: {problems}. Merge adapters into their weights, or use ms.save_checkpoint."
            )
        arrays = {name: checkpoint.values(name, x, stored_as) for name, x in weights.items()}
        files: dict[str, folders.Content] = {
            CONFIG: _as_json({**config.to_dict(), "torch_dtype": arrays[EMBEDDING].dtype.name}),
            GENERATION: _as_json(generation.tidy(self.generation_config, "generation_config")),
            WEIGHTS: functools.partial(checkpoint.write, arrays, {_MARK: self._origin.mark}),
        }
        target = Path(folder).expanduser()
        with folders.locked(target):
            carried, stale = self._origin.changes(target)
            folders.replace(target, {**carried, **files}, stale | checkpoint.sharded_files(target))

    @functools.cached_property
    def generation_config(self) -> dict[str, Any]:
        """The defaults of `generate`: generation_config.json's keys, or else the config's. It may be changed."""
        return generation.implied(self.config, {})

    @property
    def stop_tokens(self) -> list[int]:
        """The ids that end an answer: `generation_config`'s, or else the config's."""
        ids = self.generation_config.get("eos_token_id")
        ids = self.config.eos_token_id if ids is None else ids
        return [] if ids is None else [ids] if isinstance(ids, int) else list(ids)


def _without_values(
    kind: Any,
    config: LlamaConfig,
    fuse: bool | None = None,
    dtype: Any = ms.float32,
    backend: str | None = None,
) -> Any:
    with no_init_parameters():  # no memory is taken until a checkpoint is known to fit the config
        return kind(config, fuse_projections=fuse, dtype=dtype, backend=backend)


def _weights(model: Any) -> dict[str, ms.Parameter]:
    """By their place in this model: a cell that wraps it puts a prefix before their own names."""
    return dict(model.parameters_and_names())


def _loader(model: Pretrained) -> type:
    """The model's class, or its nearest base that `from_pretrained` can build from a config."""
    return next(kind for kind in type(model).__mro__ if _takes_a_config(kind))


def _takes_a_config(kind: Any) -> bool:
    try:
        inspect.signature(kind.__init__).bind(
            "self", "config", fuse_projections=None, dtype=None, backend=None
        )
    except TypeError:
        return False
    return True


def _as_json(content: dict[str, Any]) -> bytes:
    return (json.dumps(content, indent=2) + "\n").encode()
