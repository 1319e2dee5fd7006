"""Hugging Face checkpoints: config.json, and safetensors in one file or in shards."""

import contextlib
import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import safetensors
import safetensors.numpy
from mindspore import Parameter, Tensor

from ..layers.settings import read_json

CONFIG, WEIGHTS, INDEX = "config.json", "model.safetensors", "model.safetensors.index.json"
MAX_HEADER_BYTES = 16 * 2**20
HEAD, EMBEDDING = "lm_head.weight", "model.embed_tokens.weight"

# Two files cannot be replaced in one step. So a save fills _SAVING, renames it to _SAVED, which is the moment
# from which it counts, and then moves the files out. A reader looks in _SAVED first.
_SAVING, _SAVED = ".saving", ".saved"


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
            return next(
                (path for path in (self.folder / _SAVED / file, self.folder / file) if path.is_file()), None
            )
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
        if problems := list(_mismatches(files, weights)):
            more = f", and {len(problems) - 3} more" if len(problems) > 3 else ""
            raise ValueError(
                f"the checkpoint '{source.name}' does not fit its config: {'; '.join(problems[:3])}{more}"
            )
        if (
            HEAD in files
            and HEAD not in weights
            and not np.array_equal(_read(files, HEAD), _read(files, EMBEDDING))
        ):
            raise ValueError(
                f"the checkpoint '{source.name}' has its own {HEAD}, but its config ties that "
                "to the embeddings: set tie_word_embeddings to false"
            )
        for name, parameter in weights.items():
            parameter.set_data(Tensor(_read(files, name), parameter.dtype))
            parameter.init_data()


def _weight_files(source: Source) -> list[Path]:
    if single := source.find(WEIGHTS):
        return [single]
    if (index := source.find(INDEX)) is None:
        raise FileNotFoundError(
            f"the checkpoint '{source.name}' has neither {WEIGHTS} nor {INDEX}; only safetensors can be read"
        )
    shards = read_json(index).get("weight_map")
    if not isinstance(shards, dict) or not shards:
        raise ValueError(f"{index} has no weight_map")
    for shard in shards.values():
        # The name is what must stay inside. The file may be a link, as every file in the hub's cache is.
        if not isinstance(shard, str) or shard in ("", ".", "..") or set(shard) & set("/\\\0"):
            raise ValueError(
                f"{index} names the shard {shard!r:.80}, but a shard is a file in the same folder"
            )
    return [source.require(shard) for shard in sorted(set(shards.values()))]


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


def _mismatches(files: dict[str, Any], weights: dict[str, Parameter]) -> Iterator[str]:
    for name, parameter in weights.items():
        if name not in files:
            yield f"{name} is missing"
            continue
        stored = files[name].get_slice(name)
        if stored.get_dtype() not in ("F64", "F32", "F16", "BF16"):
            yield f"{name} has dtype {stored.get_dtype()}, but quantised weights are not supported"
        elif stored.get_shape() != list(parameter.shape):
            yield f"{name} has shape {stored.get_shape()}, but needs {list(parameter.shape)}"
    for name in sorted(files.keys() - weights.keys() - {HEAD}):
        if not name.endswith("rotary_emb.inv_freq"):  # older checkpoints store what the config implies
            yield f"{name} has no place in the model"


def _read(files: dict[str, Any], name: str) -> np.ndarray:
    values = files[name].get_tensor(name)
    if values.dtype.name == "bfloat16":  # the upper half of a float32
        return (values.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return values.astype(np.float32, copy=False)


def save(folder: str | os.PathLike[str], config: dict[str, Any], weights: dict[str, Parameter]) -> None:
    target = Path(folder).expanduser()
    target.mkdir(parents=True, exist_ok=True)
    arrays = {name: parameter.asnumpy() for name, parameter in weights.items()}
    config = {**config, "torch_dtype": arrays[EMBEDDING].dtype.name}
    with _descriptor(target) as lock:
        with contextlib.suppress(OSError):  # not every network file system can lock a folder
            fcntl.flock(lock, fcntl.LOCK_EX)
        _move_into_place(target)
        staging = target / _SAVING
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        try:
            (staging / CONFIG).write_text(json.dumps(config, indent=2) + "\n", encoding="utf-8")
            safetensors.numpy.save_file(arrays, staging / WEIGHTS, metadata={"format": "pt"})
            shutil.copymode(staging / CONFIG, staging / WEIGHTS)  # safetensors ignores the umask
            for path in (staging / CONFIG, staging / WEIGHTS, staging):
                with _descriptor(path) as written:
                    os.fsync(written)
            staging.rename(target / _SAVED)
        except safetensors.SafetensorError as error:
            raise OSError(f"could not write {target / WEIGHTS}: {error}") from None
        finally:
            shutil.rmtree(staging, ignore_errors=True)
        _move_into_place(target)


def _move_into_place(target: Path) -> None:
    if (target / _SAVED).is_dir():
        for name in (WEIGHTS, CONFIG):
            with contextlib.suppress(FileNotFoundError):  # an interrupted save has moved it already
                (target / _SAVED / name).replace(target / name)
        (target / _SAVED).rmdir()


@contextlib.contextmanager
def _descriptor(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
