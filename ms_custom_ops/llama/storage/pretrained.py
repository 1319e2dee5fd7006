"""The methods with which a model is loaded and saved, whole or as an adapter."""

import dataclasses
import functools
import inspect
import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import mindspore as ms
import numpy as np

from ..._mindspore.training import parameters_without_values
from ...layers.settings import read_json
from ..config import TOKEN_KEYS, LlamaConfig, token_ids
from . import adapters, checkpoint, generation
from . import folder as folders
from .base import Base
from .base import find as find_base
from .checkpoint import EMBEDDING, HEAD, shapes_of
from .origin import Origin
from .source import ADAPTER_CONFIG, ADAPTER_WEIGHTS, CONFIG, GENERATION, WEIGHTS, Source, take_hub_options

Model = TypeVar("Model", bound="Pretrained")


class Pretrained:
    """For a cell with a `config`, whose parameters have the names of Hugging Face's checkpoints."""

    config: LlamaConfig
    _origin = Origin()

    @classmethod
    def from_pretrained(
        cls: type[Model],
        name_or_folder: str | os.PathLike[str],
        dtype: Any = ms.float32,
        backend: str | None = None,
        *,
        fuse_projections: bool | None = None,
        **overrides: Any,
    ) -> Model:
        """Read a checkpoint, or an adapter with its base, from a folder or the Hugging Face hub.

        `dtype="auto"` keeps 16-bit weights in 16 bits. `overrides` are keys of the config or of
        `generation_config`, or the hub's options, such as `revision` and `token`.
        """
        started, dtype = time.time(), _requested_dtype(dtype, overrides.pop("torch_dtype", None))
        source = Source(name_or_folder, **take_hub_options(overrides))
        base = source.base()
        settings = {key: overrides.pop(key) for key in generation.IN_CONFIG & overrides.keys()}
        keys = read_json(base.require(CONFIG))
        config = LlamaConfig.from_config(keys, **overrides)
        settings |= {key: getattr(config, key) for key in TOKEN_KEYS if key in overrides}
        file = source.find(GENERATION) or base.find(GENERATION)
        settings = (generation.read(file) if file else generation.implied(config, keys)) | settings

        stored = checkpoint.weights_of(base)
        held = stored.matrix_dtype() if dtype == "auto" else dtype
        widens = dtype == "auto" and ms.get_context("device_target") == "CPU"
        model = _without_values(cls, config, fuse_projections, "float32" if widens else held, backend)
        for parameter in model.get_parameters():
            if widens and parameter.ndim == 2:
                parameter.set_dtype(getattr(ms, held))
        checkpoint.load(stored, _weights(model), base.name)
        if source.find(ADAPTER_CONFIG):
            adapters.load(model, source, {})

        model.generation_config = settings
        place = (str(base.folder), None) if base.is_local else (base.name, base.hub.get("revision"))
        tokenizer = source.tokenizer() or base.tokenizer()
        model._origin = Origin((Base(*place, base.folder),), source.folder, started, tokenizer)
        return model

    def save_pretrained(self, folder: str | os.PathLike[str], *, dtype: Any = None) -> None:
        """Write the config, `generation_config` and the weights, and the tokenizer that came with them.

        `dtype` rounds the stored weights. An interrupted save leaves the earlier one whole.
        """
        if adapters.layers(self):
            raise ValueError(
                "save_pretrained: the model has an adapter. Call merge_lora first, or use save_adapter"
            )
        weights, config = _weights(self), self.config
        if HEAD in weights:  # a tied model may have been given a head of its own
            config = dataclasses.replace(config, tie_word_embeddings=False)
        loadable = _weights(_without_values(_loader(self), config))
        if problems := checkpoint.mismatches(shapes_of(weights), shapes_of(loadable)):
            raise ValueError(
                f"save_pretrained: nothing was written, since the parameters do not fit the config and could not "
                f"be loaded again: {problems}. Use ms.save_checkpoint for such a model."
            )
        arrays = checkpoint.arrays_to_store(
            weights, None if dtype is None else _dtype_name("save_pretrained", dtype)
        )
        keys = config.to_dict() | {"torch_dtype": arrays[EMBEDDING].dtype.name}
        with folders.locked(folder) as target:
            moved, stale = adapters.set_aside(target)
            files = moved | {CONFIG: _as_json(keys), WEIGHTS: self._writer(arrays)}
            self._save(target, files, stale | checkpoint.sharded_files(target))
        bases = (Base(str(target), None, target), *self._origin.bases[-1:])
        self._origin = dataclasses.replace(self._origin, bases=bases)

    def add_lora(
        self,
        rank: int,
        alpha: float | None = None,
        targets: adapters.Targets = None,
        seed: int = 0,
        *,
        dropout: float = 0.0,
    ) -> None:
        """Put a `LoRA` around the projections that `targets` names, by default all of the blocks'. Freeze the rest."""
        adapters.add(self, rank, alpha, targets, seed, dropout)

    def merge_lora(self) -> None:
        """Add the adapter to the weights. The model is then float32, without an adapter, and all trainable."""
        adapters.merge(self)

    def save_adapter(self, folder: str | os.PathLike[str]) -> None:
        """Write the adapter as peft does, with `generation_config` and the tokenizer.

        It names its base, so the frozen weights must be those that the model was loaded from, or saved to.
        """
        keys, arrays = adapters.to_store(self)
        base = find_base(self, self._origin.bases)
        keys |= {"base_model_name_or_path": base.name, "revision": base.revision}
        with folders.locked(folder) as target:
            if folders.find(target, CONFIG) and str(target) != base.name:
                raise ValueError(
                    f"save_adapter: {target} holds a model that is not the adapter's base, and to which loading "
                    "would apply it. Choose another folder."
                )
            self._save(target, {ADAPTER_CONFIG: _as_json(keys), ADAPTER_WEIGHTS: self._writer(arrays)}, set())

    def load_adapter(self, name_or_folder: str | os.PathLike[str], **overrides: Any) -> None:
        """Read peft's files, in place of any adapter that the model has, and the stop tokens saved with them.

        An adapter of the same shapes is loaded into the parameters that are there, so an optimiser keeps them.
        `overrides` are keys of adapter_config.json, or the hub's options.
        """
        source = Source(name_or_folder, **take_hub_options(overrides))
        settings = generation.read(file) if (file := source.find(GENERATION)) else {}
        adapters.load(self, source, overrides)
        if settings.get("eos_token_id") is not None:
            self.stop_tokens = settings["eos_token_id"]

    @functools.cached_property
    def generation_config(self) -> dict[str, Any]:
        """The defaults of `generate`: generation_config.json's keys, or else the config's. It may be changed."""
        return generation.implied(self.config, {})

    @property
    def stop_tokens(self) -> list[int]:
        """The ids that end an answer: `generation_config`'s, or else the config's."""
        ids = self.generation_config.get("eos_token_id")
        ids = self.config.eos_token_id if ids is None else ids
        return [] if ids is None else np.ravel(ids).tolist()

    @stop_tokens.setter
    def stop_tokens(self, ids: int | list[int]) -> None:
        self.generation_config["eos_token_id"] = token_ids("eos_token_id", ids, "stop_tokens")

    def _writer(self, arrays: dict[str, np.ndarray]) -> folders.Content:
        return functools.partial(checkpoint.write, arrays, self._origin.mark)

    def _save(self, target: Path, files: Mapping[str, folders.Content], stale: set[str]) -> None:
        tokenizer, displaced = self._origin.tokenizer_changes(target)
        settings = _as_json(generation.tidy(self.generation_config, "generation_config"))
        folders.replace(target, {**tokenizer, GENERATION: settings, **files}, stale | displaced)


def _dtype_name(caller: str, dtype: Any, *more: str) -> str:
    """Of MindSpore's or PyTorch's dtype, or of a name."""
    if (name := str(dtype).lower().removeprefix("torch.")) not in (choices := (*checkpoint.DTYPES, *more)):
        raise TypeError(f"{caller}: dtype is {dtype!r}, but needs one of: {', '.join(choices)}")
    return name


def _requested_dtype(dtype: Any, torch_dtype: Any) -> str:
    """`torch_dtype` is transformers' older name for the argument."""
    name = _dtype_name("from_pretrained", dtype, "auto")
    older = name if torch_dtype is None else _dtype_name("from_pretrained", torch_dtype, "auto")
    if name not in ("float32", older):
        raise TypeError(f"from_pretrained: dtype is {name}, but torch_dtype is {older}")
    return older


def _without_values(
    kind: Any,
    config: LlamaConfig,
    fuse: bool | None = None,
    dtype: str = "float32",
    backend: str | None = None,
) -> Any:
    with parameters_without_values():  # no memory is taken until a checkpoint is known to fit the config
        return kind(config, fuse_projections=fuse, dtype=getattr(ms, dtype), backend=backend)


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
