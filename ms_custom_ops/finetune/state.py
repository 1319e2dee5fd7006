"""The file from which a stopped run goes on: safetensors, with notes on the run in its header."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

Notes = dict[str, Any]


def write(path: Path, notes: Notes, arrays: dict[str, np.ndarray]) -> None:
    """An interrupted write leaves the earlier state."""
    staging = _staging(path)  # a folder, since safetensors makes a temporary file of its own
    staging.mkdir()
    try:
        safetensors.numpy.save_file(arrays, staging / path.name, metadata={"notes": json.dumps(notes)})
        with (staging / path.name).open("rb") as written:
            os.fsync(written)
        (staging / path.name).replace(path)
    except safetensors.SafetensorError as error:
        raise OSError(f"could not write {path}: {error}") from None
    finally:
        remove_partial(path)


def remove_partial(path: Path) -> None:
    """What a killed `write` left."""
    shutil.rmtree(_staging(path), ignore_errors=True)


def read_notes(path: Path) -> Notes:
    """Empty if there is no state."""
    if not path.exists():
        return {}
    with _opened(path) as file:
        return json.loads(file.metadata()["notes"])


def read(path: Path, name: str) -> np.ndarray:
    with _opened(path) as file:  # anew for each, or all that was read would stay mapped
        return file.get_tensor(name)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            yield file
    except (safetensors.SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} is damaged ({error}): delete it to start again") from None


def _staging(path: Path) -> Path:
    return path.with_name(path.name + ".saving")
