"""Hugging Face checkpoints: config.json, and safetensors in one file or in shards."""

import contextlib
import os
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import safetensors
import safetensors.numpy
from mindspore import Parameter, Tensor

from ...layers.settings import read_json
from . import folder as folders

CONFIG, WEIGHTS, INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"
MAX_HEADER_BYTES = 16 * 2**20
HEAD, EMBEDDING = "lm_head.weight", "model.embed_tokens.weight"

Described = tuple[str, list[int]]  # a tensor's dtype and shape
_FLOATS = ("F64", "F32", "F16", "BF16", "Float64", "Float32", "Float16", "BFloat16")


class Source:
    """A folder, or else a model on the hub, whose files are fetched as they are asked for."""

    def __init__(self, name_or_folder: str | os.PathLike[str], revision: str | None = None) -> None:
        self.name, self.revision = os.fspath(name_or_folder), revision
        path = Path(self.name).expanduser()
        self.folder = path if path.is_dir() else None
        if path.is_file():
            raise NotADirectoryError(f"{path} is a file, but a checkpoint is the folder that holds {CONFIG}")
        may_be_on_hub = (
            isinstance(name_or_folder, str) and self.name[:1].isalnum() and self.name.count("/") < 2
        )
        if self.folder is None and not may_be_on_hub:
            raise FileNotFoundError(f"there is no checkpoint folder '{self.name}'")

    def find(self, file: str) -> Path | None:
        if self.folder is not None:
            return folders.find(self.folder, file)
        try:
            return Path(huggingface_hub.hf_hub_download(self.name, file, revision=self.revision))
        except Exception as error:  # which kinds there are depends on the hub client's version
            offline = isinstance(error, huggingface_hub.errors.LocalEntryNotFoundError)
            if isinstance(error, huggingface_hub.errors.EntryNotFoundError) and not (
                offline and file != WEIGHTS
            ):
                return None
            raise ConnectionError(
                f"'{self.name}' is not a folder, and its {file} could not be fetched from the hub: {error}"
            ) from error

    def matching(self, patterns: tuple[str, ...]) -> dict[str, Path]:
        """By name. Without a connection, a model on the hub has the files that are in the cache."""
        if self.folder is not None:
            return folders.matching(self.folder, patterns)
        snapshot = self.require(CONFIG).parent
        try:
            huggingface_hub.snapshot_download(
                self.name, revision=self.revision, allow_patterns=list(patterns)
            )
        except OSError as error:  # the weights may be in the cache all the same
            warnings.warn(f"'{self.name}' may lack its tokenizer or stop tokens: {error}", stacklevel=3)
        return folders.matching(snapshot, patterns)

    def require(self, file: str) -> Path:
        if (path := self.find(file)) is None:
            raise FileNotFoundError(f"the checkpoint '{self.name}' has no {file}")
        return path


def load(source: Source, weights: dict[str, Parameter]) -> None:
    """Check every name, shape and dtype, and only then read the values."""
    with contextlib.ExitStack() as stack:
        files: dict[str, Any] = {}
        for path in _weight_files(source):
            file = stack.enter_context(_open(path))
            for name in file.keys():  # noqa: SIM118  (it is no dict)
                if files.setdefault(name, file) is not file:
                    raise ValueError(f"the checkpoint '{source.name}' has {name} in two shards")
        slices = {name: file.get_slice(name) for name, file in files.items()}
        stored = {name: (x.get_dtype(), x.get_shape()) for name, x in slices.items()}
        places = {name: name for name in weights}
        if HEAD in files and HEAD not in weights:  # a tied checkpoint may hold either name, or both
            places[EMBEDDING] = EMBEDDING if EMBEDDING in files else HEAD
            stored.setdefault(EMBEDDING, stored.pop(HEAD))
        if problems := mismatches(stored, weights):
            raise ValueError(f"the checkpoint '{source.name}' does not fit its config: {problems}")
        if (
            HEAD in files
            and HEAD not in places.values()
            and not np.array_equal(_read(files, HEAD), _read(files, EMBEDDING))
        ):
            raise ValueError(
                f"the checkpoint '{source.name}' has its own {HEAD}, but its config ties that "
                "to the embeddings: set tie_word_embeddings to false"
            )
        for name, parameter in weights.items():
            parameter.set_data(Tensor(_read(files, places[name]), parameter.dtype))
            parameter.init_data()


def _weight_files(source: Source) -> list[Path]:
    if single := source.find(WEIGHTS):
        return [single]
    if (index := source.find(INDEX)) is None:
        raise FileNotFoundError(
            f"the checkpoint '{source.name}' has neither {WEIGHTS} nor {INDEX}; only safetensors can be read"
        )
    return [source.require(shard) for shard in _shards(index)]


def _shards(index: Path) -> list[str]:
    shards = read_json(index).get("weight_map")
    if not isinstance(shards, dict) or not shards:
        raise ValueError(f"{index} has no weight_map")
    for shard in shards.values():
        # The name is what must stay inside. The file may be a link, as every file in the hub's cache is.
        if not isinstance(shard, str) or shard in ("", ".", "..") or set(shard) & set("/\\\0"):
            raise ValueError(
                f"{index} names the shard {shard!r:.80}, but a shard is a file in the same folder"
            )
    return sorted(set(shards.values()))


def _open(path: Path) -> Any:
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(b"version https://git-lfs"):
        raise ValueError(f"{path} is a Git LFS pointer, not the weights: run `git lfs pull`")
    if (header := int.from_bytes(start[:8], "little")) > MAX_HEADER_BYTES:
        raise ValueError(
            f"{path} is damaged or is not safetensors: "
            f"it asks for a header of {header} bytes, past the limit of {MAX_HEADER_BYTES >> 20} MiB"
        )
    try:
        return safetensors.safe_open(path, "numpy")
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is truncated or damaged: {error}") from None


def mismatches(stored: Mapping[str, Described], weights: dict[str, Parameter]) -> str:
    """The first few reasons why these tensors cannot be loaded into those weights; empty if they can."""
    problems = list(_mismatches(stored, weights))
    return "; ".join(problems[:3]) + (f", and {len(problems) - 3} more" if len(problems) > 3 else "")


def _mismatches(stored: Mapping[str, Described], weights: dict[str, Parameter]) -> Iterator[str]:
    for name, parameter in weights.items():
        if name not in stored:
            yield f"{name} is missing"
            continue
        dtype, shape = stored[name]
        if dtype not in _FLOATS:
            yield f"{name} has dtype {dtype}, but quantised weights are not supported"
        elif shape != list(parameter.shape):
            yield f"{name} has shape {shape}, but needs {list(parameter.shape)}"
    for name in sorted(stored.keys() - weights.keys()):
        if not name.endswith("rotary_emb.inv_freq"):  # older checkpoints store what the config implies
            yield f"{name} has no place in the model"


def _read(files: dict[str, Any], name: str) -> np.ndarray:
    return _as_float32(files[name].get_tensor(name))


def _as_float32(values: np.ndarray) -> np.ndarray:
    if values.dtype.name == "bfloat16":  # the upper half of a float32
        return (values.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return values.astype(np.float32, copy=False)


def values(name: str, parameter: Parameter, dtype: str | None) -> np.ndarray:
    """Rounded to the nearest value of `dtype`, ties to even."""
    array = np.ascontiguousarray(parameter.asnumpy())
    if dtype in (None, array.dtype.name):
        return array
    exact = _as_float32(array)
    if dtype == "bfloat16":
        bits = np.where(np.isnan(exact), np.float32("nan"), exact).view(np.uint32)
        rounded = ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype(np.uint16).view(dtype)
    else:
        with np.errstate(over="ignore"):
            rounded = exact.astype(dtype)
    if (lost := exact[np.isinf(_as_float32(rounded)) & np.isfinite(exact)]).size:
        raise ValueError(f"save_pretrained: {name} holds {lost[0]:g}, which {dtype} cannot")
    return rounded


def write(arrays: dict[str, np.ndarray], metadata: dict[str, str], path: Path) -> None:
    try:
        safetensors.numpy.save_file(arrays, path, metadata={"format": "pt", **metadata})
    except safetensors.SafetensorError as error:
        raise OSError(f"could not write {path}: {error}") from None


def metadata(folder: Path) -> dict[str, str]:
    """What `write` left in the folder's weights."""
    with contextlib.suppress(OSError, ValueError), _open(folder / WEIGHTS) as file:
        return file.metadata() or {}
    return {}


def sharded_files(folder: Path) -> set[str]:
    """An index and its shards, those of earlier indexes too."""
    names = set(folders.matching(folder, (INDEX, "model-[0-9]*-of-[0-9]*.safetensors")))
    with contextlib.suppress(OSError, ValueError):  # a damaged index does not stop a save
        names.update(name for name in _shards(folder / INDEX) if name.endswith(".safetensors"))
    return names
