"""Reading model configs as people save them."""

import json
import math
import numbers
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

MAX_JSON_BYTES = 16 * 2**20


def read_json(path: Path) -> dict[str, Any]:
    """A JSON object in UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    with path.open("rb") as file:
        data = file.read(MAX_JSON_BYTES + 1)
    if len(data) > MAX_JSON_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_JSON_BYTES >> 20} MiB for a JSON file")
    try:
        content = json.loads(data, object_pairs_hook=_without_conflicts)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not Unicode text (see byte {error.start}): save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise ValueError(f"{path} holds a {type(content).__name__}, but needs to hold a JSON object")
    return content


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content: dict[str, Any] = {}
    for key, value in pairs:
        if key in content and content[key] != value:
            raise ValueError(f"{key} is given twice, as {content[key]!r} and as {value!r}")
        content[key] = value
    return content


def read_config(config: Any) -> dict[str, Any]:
    """The keys of a dict, of a config object, of a config.json, or of the folder that holds one."""
    if isinstance(config, str | os.PathLike):
        path = Path(config).expanduser()
        return read_json(path / "config.json" if path.is_dir() else path)
    if isinstance(config, Mapping):
        return dict(config)
    if hasattr(config, "to_dict"):
        return dict(config.to_dict())
    if hasattr(config, "__dict__"):
        return dict(vars(config))
    raise TypeError(f"config has type {type(config).__name__}, but needs a dict, a config object or a path")


class Settings:
    """Checked values from a mapping. Null is an absent key, and a number or flag may be written as a string.

    A getter without a default requires its key. Errors start with `source`. `read` holds the keys asked for.
    """

    def __init__(self, values: Mapping[str, Any], source: str) -> None:
        self.source = source
        self.read: set[str] = set()
        self._keys = set(values)
        self._values = {key: value for key, value in values.items() if value is not None}

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def is_null(self, key: str) -> bool:
        return key in self._keys and key not in self._values

    def get(self, key: str, default: Any = None) -> Any:
        self.read.add(key)
        value = self._values.get(key, default)
        if value is None:
            raise ValueError(f"{self.source}: the key {key} is missing")
        return value

    def error(self, key: str, needs: str) -> ValueError:
        return ValueError(f"{self.source}: {key} is {self._values.get(key)!r:.80}, but needs {needs}")

    def number(self, key: str, default: float | None = None, *, or_zero: bool = False) -> float:
        value = _as_float(self.get(key, default))
        if not (0 < value < math.inf or (or_zero and value == 0)):
            raise self.error(key, "to be a positive number" + (" or 0" if or_zero else ""))
        return value

    def numbers(self, key: str, length: int) -> list[float]:
        given = self.get(key)
        values = [_as_float(value) for value in given] if isinstance(given, list | tuple) else []
        if len(values) != length or not all(0 < value < math.inf for value in values):
            raise self.error(key, f"to be a list of {length} positive numbers")
        return values

    def count(self, key: str, default: int | None = None, *, limit: int = 2**31 - 1, least: int = 1) -> int:
        value = _as_float(self.get(key, default))
        if not (least <= value <= limit and value.is_integer()):
            raise self.error(key, f"to be a whole number from {least} up to the limit of {limit}")
        return int(value)

    def counts(self, key: str, length: int, default: tuple[int, ...] | None = None) -> tuple[int, ...]:
        given = self.get(key, default)
        values = [_as_float(value) for value in given] if isinstance(given, list | tuple) else []
        if len(values) != length or not all(value >= 0 and value.is_integer() for value in values):
            raise self.error(key, f"to be a list of {length} whole numbers")
        return tuple(map(int, values))

    def flag(self, key: str, default: bool) -> bool:
        value = str(self.get(key, default)).strip().lower()
        if value not in ("true", "false", "1", "0"):
            raise self.error(key, "to be true or false")
        return value in ("true", "1")

    def name(self, key: str, default: str) -> str:
        return str(self.get(key, default)).strip().lower()

    def section(self, key: str) -> dict[str, Any]:
        value = self.get(key, {})
        if not isinstance(value, Mapping):
            raise self.error(key, "to be a JSON object or null")
        return dict(value)


def _as_float(value: Any) -> float:
    """NaN for anything that is not a number."""
    try:
        return float(value) if isinstance(value, numbers.Real | str) and type(value) is not bool else math.nan
    except (ValueError, OverflowError):
        return math.nan
