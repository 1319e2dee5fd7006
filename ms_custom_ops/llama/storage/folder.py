"""Changing several files of a folder so that an interruption leaves either all the old or all the new.

A save fills .saving, renames it to .saved, which is the moment from which it counts, and then moves the files
out. A reader looks in .saved first. There, an empty NAME.stale stands for the removal of NAME.
"""

import contextlib
import fcntl
import fnmatch
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import quote, unquote

_SAVING, _SAVED, _STALE = ".saving", ".saved", ".stale"

Content = bytes | Callable[[Path], object]  # or the function that writes it


def find(folder: Path, name: str) -> Path | None:
    if (folder / _SAVED / _flat(name + _STALE)).exists():
        return None
    return next((path for path in (folder / _SAVED / _flat(name), folder / name) if path.is_file()), None)


def matching(folder: Path, patterns: Iterable[str]) -> dict[str, Path]:
    pending = [unquote(path.name) for path in folder.glob(f"{_SAVED}/*")]
    names: set[str] = set()
    for pattern in patterns:
        names.update(
            fnmatch.filter(pending, pattern), (str(x.relative_to(folder)) for x in folder.glob(pattern))
        )
    return {name: path for name in sorted(names) if (path := find(folder, name))}


@contextlib.contextmanager
def locked(name: str | os.PathLike[str]) -> Iterator[Path]:
    """Makes the folder, waits for other saves, and finishes one that was interrupted."""
    folder = Path(name).expanduser().resolve()
    folder.mkdir(parents=True, exist_ok=True)
    with _descriptor(folder) as lock:
        with contextlib.suppress(OSError):  # not every network file system can lock a folder
            fcntl.flock(lock, fcntl.LOCK_EX)
        _move_into_place(folder)
        yield folder


def replace(folder: Path, files: Mapping[str, Content], stale: set[str]) -> None:
    """Write `files`, and remove the others of `stale`. The folder must be `locked`."""
    staging = folder / _SAVING
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    try:
        for name, content in {**{name + _STALE: b"" for name in stale - files.keys()}, **files}.items():
            path = staging / _flat(name)
            path.touch()
            mode = path.stat().st_mode
            path.write_bytes(content) if isinstance(content, bytes) else content(path)
            path.chmod(mode)  # safetensors ignores the umask
        for path in (*staging.iterdir(), staging):
            with _descriptor(path) as written:
                os.fsync(written)
        staging.rename(folder / _SAVED)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    _move_into_place(folder)


def _move_into_place(folder: Path) -> None:
    if not (folder / _SAVED).is_dir():
        return
    for path in sorted((folder / _SAVED).iterdir(), key=lambda path: path.suffix == _STALE):
        target = folder / unquote(path.name).removesuffix(_STALE)
        if not target.parent.resolve().is_relative_to(folder.resolve()):
            raise OSError(f"{path} stands for {target}, which is outside the checkpoint's folder")
        if path.suffix == _STALE:
            target.unlink(missing_ok=True)
            path.unlink()
        else:
            target.parent.mkdir(exist_ok=True)
            path.replace(target)
    (folder / _SAVED).rmdir()


def _flat(name: str) -> str:
    return quote(name, safe="")


@contextlib.contextmanager
def _descriptor(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
