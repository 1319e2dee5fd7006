"""Reading a file's records one by one: JSON Lines, one JSON array, or Parquet."""

import codecs
import gzip
import io
import itertools
import json
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .. import command
from .messages import unique

LONGEST_RECORD = 64 * 2**20  # characters
PIECE = 2**16  # characters that are read at a time

Records = Iterator[tuple[str, Any]]  # each after its place in the file

_MARKS = (  # UTF-32's first, since one of them starts like UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_UNREADABLE = {
    (b"version https://git-lfs",): "a Git LFS pointer, not the data: run `git lfs pull`",
    (b"PK\3\4",): "a zip archive or a spreadsheet: unpack it, or export it as JSON Lines",
    (b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh"): "compressed with zstd, xz or bzip2: unpack it",
    (b"ARROW1", b"\xff\xff\xff\xff"): "in Arrow's format: export it with to_parquet or to_json",
}
_SPACE = re.compile(r"\s*")
_DECODER = json.JSONDecoder(object_pairs_hook=unique)


def records(path: Path, encoding: str, advance: Callable[[float], object]) -> Records:
    """A line that is not JSON is given as its ValueError, since the lines after it can still be checked.

    `advance` is told how many more of the file's bytes are done.
    """
    with path.open("rb") as file:
        for signatures, what in _UNREADABLE.items():
            if file.peek(32).startswith(signatures):
                raise ValueError(f"{path} is {what}")
        if file.peek(4).startswith(b"PAR1"):
            yield from _parquet(path, advance)
            return
        pieces, done = text(path, file, encoding), 0
        for record in _json(path, pieces):
            if not file.closed and file.seekable():  # a pipe has no size
                advance(file.tell() - done)
                done = file.tell()
            yield record


def _json(path: Path, pieces: Iterator[str]) -> Records:
    line = 1
    for piece in pieces:
        if piece.strip():
            rest = itertools.chain([piece], pieces)
            return (_array if piece.lstrip().startswith("[") else _lines)(path, rest, line)
        line += piece.endswith("\n")
    return iter(())


def text(path: Path, file: Any, encoding: str) -> Iterator[str]:
    """Line by line, and a long line in pieces. A byte-order mark decides the encoding, if there is one."""
    advice, line = "save it as UTF-8, or name its encoding, such as --encoding gb18030", 1
    try:
        file = gzip.open(file) if file.peek(2).startswith(b"\x1f\x8b") else file  # noqa: SIM115
        encoding = next((name for mark, name in _MARKS if file.peek(4).startswith(mark)), encoding)
        with io.TextIOWrapper(file, encoding) as reader:
            while piece := reader.readline(PIECE):
                if "\0" in piece:
                    raise ValueError(
                        f"{path} holds NUL characters, so it is binary or not {encoding}: {advice}"
                    )
                line += piece.endswith("\n")
                yield piece
    except LookupError:
        raise ValueError(f"--encoding is {encoding!r}, which Python does not know") from None
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].decode(encoding, "replace").count("\n")
        raise ValueError(f"{path} is not {encoding} text (see line {line}): {advice}") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is truncated or damaged: {error}") from None


def _lines(path: Path, pieces: Iterator[str], number: int) -> Records:
    parts: list[str] = []
    for piece in itertools.chain(pieces, "\n"):
        parts.append(piece)
        if not piece.endswith("\n"):
            _require_short(path, number, PIECE * (len(parts) - 1))
            continue
        if line := "".join(parts).lstrip("\ufeff").rstrip():  # joined files keep their marks
            try:
                record = _DECODER.decode(line)
            except json.JSONDecodeError as error:
                record = ValueError(_not_json(f"column {error.colno}", error))
            except (ValueError, RecursionError) as error:
                record = ValueError(error)
            yield f"line {number}", record
        parts, number = [], number + 1


def _array(path: Path, pieces: Iterator[str], line: int) -> Records:
    window = _Window(path, pieces, line)
    try:
        window.take("[")
        for number in itertools.count(1):
            if window.next_character() == "]":
                break
            if number > 1:
                window.take(",")
            yield f"conversation {number}", window.value()
        window.take("]")
        if window.next_character():
            raise json.JSONDecodeError("Extra data", window.text, window.at)
    except json.JSONDecodeError as error:
        raise ValueError(f"{path}: {_not_json(f'line {window.line + error.lineno - 1}', error)}") from None


class _Window:
    """The part of a JSON text that is being read, which starts on `line`."""

    def __init__(self, path: Path, pieces: Iterator[str], line: int) -> None:
        self.path, self.pieces, self.line, self.text, self.at = path, pieces, line, "", 0

    def next_character(self) -> str:
        """After any space. It is empty at the end."""
        while True:
            self.at = _SPACE.match(self.text, self.at).end()  # type: ignore[union-attr]
            if self.at < len(self.text) or not self._read_on():
                return self.text[self.at : self.at + 1]

    def take(self, character: str) -> None:
        if self.next_character() != character:
            raise json.JSONDecodeError(f"Expecting {character!r}", self.text, self.at)
        self.at += 1

    def value(self) -> Any:
        self.next_character()
        while True:
            try:
                value, self.at = _DECODER.raw_decode(self.text, self.at)
                return value
            except json.JSONDecodeError as error:
                # A value that the window cuts off fails in its last string, or within its last literal.
                cut = error.msg.startswith("Unterminated") or error.pos + len("-Infinity") > len(self.text)
                if not (cut and self._read_on()):
                    raise
            except (ValueError, RecursionError) as error:
                raise ValueError(f"{self.path}, line {self._line_at_hand()}: {error}") from None

    def _line_at_hand(self) -> int:
        return self.line + self.text.count("\n", 0, self.at)

    def _read_on(self) -> bool:
        """At least doubles what is unread, so that a long value is not parsed many times."""
        unread, line, more = self.text[self.at :], self._line_at_hand(), io.StringIO()
        _require_short(self.path, line, len(unread))
        for piece in self.pieces:
            more.write(piece)
            if more.tell() >= max(PIECE, len(unread)):
                break
        if more.tell():
            self.text, self.at, self.line = unread + more.getvalue(), 0, line
        return bool(more.tell())


def _not_json(place: str, error: json.JSONDecodeError) -> str:
    return f"not JSON at {place} ({error.msg}); the file needs one whole object on each line, or one array"


def _require_short(path: Path, line: int, size: int) -> None:
    if size > LONGEST_RECORD:
        raise ValueError(
            f"{path}, line {line}: a record is longer than the limit of {LONGEST_RECORD >> 20} MiB"
        )


def _parquet(path: Path, advance: Callable[[float], object]) -> Records:
    command.require("pyarrow")
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False)
        # A column of times is never learnt. Within other values, Python cannot hold nanoseconds, as INT96 has.
        times = {x.name for x in table.schema_arrow if pyarrow.types.is_temporal(x.type)}
        times |= {
            x.path for x in table.schema if x.physical_type == "INT96" or "nanos" in str(x.logical_type)
        }
        columns = [x.path for x in table.schema if x.path not in times]
        batches = table.iter_batches(64, columns=columns, use_threads=False)
        rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="strict"))
        share = path.stat().st_size / max(table.metadata.num_rows, 1)
        for number, row in enumerate(rows, 1):
            advance(share)
            yield f"row {number}", _without_nulls(row)
    except (pyarrow.ArrowException, OSError, KeyError, UnicodeError) as error:
        raise ValueError(f"{path} is truncated or damaged Parquet: {error}") from None


def _without_nulls(value: Any) -> Any:
    """Parquet gives each object the keys of all the others. A tool call would learn those as arguments."""
    if isinstance(value, dict):
        return {key: _without_nulls(x) for key, x in value.items() if x is not None}
    return [_without_nulls(x) for x in value] if isinstance(value, list) else value
