"""Which files the paths on a command line stand for."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_NOT_DATA = re.compile(
    r"(readme|licen[cs]e)(\.txt|\.rst)?|.*\.(md|py|crc)|dataset_infos?\.json", re.IGNORECASE
)
_SPLIT = re.compile(r"(?<![a-z])(train|test|val|dev|eval)(?:ing|id|idation|uation)?(?:set|data)?(?![a-z])")
_ENDINGS = re.compile(r"(\.(jsonl?|ndjson|parquet|gz|bak|backup|old|orig)|~)+$", re.IGNORECASE)
_ADVICE = "name only the files to read, or pass --all-files"


def find(
    paths: Iterable[Path], apart: Iterable[Path] = (), held: Iterable[Path] = (), unchecked: bool = False
) -> list[Path]:
    """A folder stands for the files in and below it, by name, without those that are `apart`.

    What is `held` is left out, unless nothing else is named. Several splits, and copies, are refused unless
    `unchecked`: a shell's `data/*.parquet` brings the test shards as readily as the folder does.
    """
    paths, others, held = [path.expanduser() for path in paths], _resolved(apart), _resolved(held)
    if rest := [path for path in paths if path.resolve() not in held]:
        paths, others = rest, others | held
    # A folder above all the data, such as /home/dev, says nothing of its split.
    common = Path(os.path.commonpath([os.path.abspath(path) for path in paths]))
    found: list[tuple[Path, str]] = []
    for path in paths:
        near = Path(os.path.abspath(path)).relative_to(common)
        for file in _in_folder(path, others) if path.is_dir() else [path]:
            found.append((file, _split_of(near / file.relative_to(path))))
    if not unchecked:
        _require_one_set(found)
    return [file for file, _ in found]


def _resolved(paths: Iterable[Path]) -> set[Path]:
    return {path.expanduser().resolve() for path in paths}


def _split_of(name: Path) -> str:
    return ["train", *_SPLIT.findall(str(name).lower())][-1]


def _require_one_set(found: list[tuple[Path, str]]) -> None:
    if len(splits := {split: file for file, split in reversed(found)}) > 1:
        first, second, *_ = sorted(splits.values())
        raise ValueError(f"the data holds several splits, such as {first} and {second}: {_ADVICE}")
    stems: dict[str, Path] = {}
    for file, _ in found:
        if (stem := _ENDINGS.sub("", os.path.abspath(file))) in stems:
            raise ValueError(f"the data holds both {stems[stem]} and {file}, which may be copies: {_ADVICE}")
        stems[stem] = file


def _in_folder(folder: Path, apart: set[Path]) -> list[Path]:
    if not (files := [path for path in _below(folder, apart) if not _NOT_DATA.fullmatch(path.name)]):
        raise FileNotFoundError(f"the folder {folder} holds no data")
    return files


def _below(folder: Path, apart: set[Path]) -> Iterator[Path]:
    """Without what is hidden. It follows links, but none back to a folder that it is in."""
    apart = apart | {folder.resolve()}
    for path in sorted(folder.iterdir()):
        if not path.name.startswith((".", "_")) and path.resolve() not in apart:
            yield from _below(path, apart) if path.is_dir() else [path]
