"""A model's weights as safetensors, in one file or in shards."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import safetensors
import safetensors.numpy
from mindspore import Parameter, Tensor

from ...layers.settings import read_json
from . import folder as folders
from .source import INDEX, WEIGHTS, Source

MAX_HEADER_BYTES = 16 * 2**20
HEAD, EMBEDDING = "lm_head.weight", "model.embed_tokens.weight"
DTYPES = {"float32": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
_FLOATS = {"F64": "float64", "F32": "float32", "F16": "float16", "BF16": "bfloat16"}

Shapes = Mapping[str, tuple[int, ...]]


class Stored:
    """The tensors of some files, by name. Only `read` takes memory."""

    def __init__(self, paths: list[Path]) -> None:
        self.files: dict[str, Any] = {}
        for path in paths:
            file = _open(path)
            for name in file.keys():  # noqa: SIM118  (it is no dict)
                if self.files.setdefault(name, file) is not file:
                    raise ValueError(f"the checkpoint in {path.parent} has {name} in two shards")
        self.shapes = {name: tuple(file.get_slice(name).get_shape()) for name, file in self.files.items()}

    def dtype(self, name: str) -> str:
        if (dtype := self.files[name].get_slice(name).get_dtype()) not in _FLOATS:
            raise ValueError(f"{name} has dtype {dtype}, but quantised weights are not supported")
        return _FLOATS[dtype]

    def read(self, name: str, dtype: str = "float32") -> np.ndarray:
        self.dtype(name)
        return converted(name, self.files[name].get_tensor(name), dtype)

    def matrix_dtype(self) -> str:
        """The narrowest dtype that holds every matrix exactly."""
        return common({self.dtype(name) for name, shape in self.shapes.items() if len(shape) == 2})


def weights_of(source: Source) -> Stored:
    if single := source.find(WEIGHTS):
        return Stored([single])
    if (index := source.find(INDEX)) is None:
        raise FileNotFoundError(
            f"the checkpoint '{source.name}' has neither {WEIGHTS} nor {INDEX}; only safetensors can be read"
        )
    return Stored([source.require(shard) for shard in _shards(index)])


def load(stored: Stored, weights: dict[str, Parameter], label: str) -> None:
    """Check every name and shape, and only then read the values, one tensor at a time."""
    for parameter, name in _sources(stored, weights, label):
        parameter.set_data(Tensor(stored.read(name, str(parameter.dtype).lower())))
        parameter.init_data()


def differing(stored: Stored, weights: dict[str, Parameter], label: str) -> str:
    """The name of the first weight that `load` would change; empty if there is none."""
    for parameter, name in _sources(stored, weights, label):
        if stored.read(name, str(parameter.dtype).lower()).tobytes() != parameter.asnumpy().tobytes():
            return name
    return ""


def _sources(stored: Stored, weights: dict[str, Parameter], label: str) -> list[tuple[Parameter, str]]:
    """Each weight, with the name that it is stored under."""
    # Older checkpoints store the frequencies, which the config implies.
    shapes = {name: x for name, x in stored.shapes.items() if not name.endswith("rotary_emb.inv_freq")}
    tied_head = HEAD in shapes and HEAD not in weights  # a tied checkpoint may hold either name, or both
    if tied_head:
        shapes.setdefault(EMBEDDING, shapes.pop(HEAD))
    if problems := mismatches(shapes, shapes_of(weights)):
        raise ValueError(f"the checkpoint '{label}' does not fit its config: {problems}")
    if (
        tied_head
        and EMBEDDING in stored.shapes
        and not np.array_equal(stored.read(HEAD), stored.read(EMBEDDING))
    ):
        raise ValueError(
            f"the checkpoint '{label}' has its own {HEAD}, but its config ties that "
            "to the embeddings: set tie_word_embeddings to false"
        )
    return [(parameter, name if name in stored.shapes else HEAD) for name, parameter in weights.items()]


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


def shapes_of(weights: Mapping[str, Parameter]) -> Shapes:
    return {name: parameter.shape for name, parameter in weights.items()}


def mismatches(found: Shapes, needed: Shapes) -> str:
    """The first few differences; empty if there are none."""
    problems = list(_mismatches(found, needed))
    return "; ".join(problems[:3]) + (f", and {len(problems) - 3} more" if len(problems) > 3 else "")


def _mismatches(found: Shapes, needed: Shapes) -> Iterator[str]:
    for name, shape in needed.items():
        if name not in found:
            yield f"{name} is missing"
        elif found[name] != shape:
            yield f"{name} has shape {list(found[name])}, but needs {list(shape)}"
    for name in sorted(found.keys() - needed.keys()):
        yield f"{name} has no place in the model"


def common(dtypes: set[str]) -> str:
    """The dtype of ours that holds values of all those."""
    return min(dtypes) if dtypes in ({"float16"}, {"bfloat16"}) else "float32"


def converted(name: str, array: np.ndarray, dtype: str) -> np.ndarray:
    """Rounded to the nearest value of `dtype`, ties to even."""
    if array.dtype.name == dtype:
        return np.ascontiguousarray(array)
    exact = array.astype(np.float32, order="C", copy=False)  # MindSpore's bfloat16 casts to nothing narrower
    if dtype == "float32":
        return exact
    with np.errstate(over="ignore"):
        rounded = exact.astype(DTYPES[dtype])
    if (lost := exact[np.isinf(rounded) & np.isfinite(exact)]).size:
        raise ValueError(f"{name} holds {lost[0]:g}, which {dtype} cannot")
    return rounded


def arrays_to_store(weights: Mapping[str, Parameter], dtype: str | None) -> dict[str, np.ndarray]:
    """In one dtype, since a config names only one. By default that is the narrowest that changes no value."""
    arrays = {name: parameter.asnumpy() for name, parameter in weights.items()}
    if dtype is None:
        dtype = common({x.dtype.name for x in arrays.values() if x.ndim == 2})
        vectors = (x.astype(np.float32) for x in arrays.values() if x.ndim != 2)
        if not all(np.array_equal(x.astype(DTYPES[dtype]), x, equal_nan=True) for x in vectors):
            dtype = "float32"
    return {name: converted(name, x, dtype) for name, x in arrays.items()}


def write(arrays: dict[str, np.ndarray], metadata: dict[str, str], path: Path) -> None:
    try:
        safetensors.numpy.save_file(arrays, path, metadata={"format": "pt", **metadata})
    except safetensors.SafetensorError as error:
        raise OSError(f"could not write {path}: {error}") from None


def metadata(path: Path) -> dict[str, str]:
    """What `write` left in that file."""
    with contextlib.suppress(OSError, ValueError):
        return _open(path).metadata() or {}
    return {}


def sharded_files(folder: Path) -> set[str]:
    """An index and its shards, those of earlier indexes too."""
    names = set(folders.matching(folder, (INDEX, "model-[0-9]*-of-[0-9]*.safetensors")))
    with contextlib.suppress(OSError, ValueError):  # a damaged index does not stop a save
        names.update(name for name in _shards(folder / INDEX) if name.endswith(".safetensors"))
    return names
