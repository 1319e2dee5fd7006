"""A fresh Python process that calls functions for us. They are sent by name, so they must be module-level."""

import os
import pickle
import subprocess
import sys
import traceback
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Result = TypeVar("Result")


class Process:
    """It ends with `close`, or when this process does."""

    def __init__(self, name: str, variables: Mapping[str, str] | None = None) -> None:
        self.name = name
        self.child = subprocess.Popen(
            [sys.executable, "-m", __name__],
            env={**os.environ, **(variables or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        assert self.child.stdin and self.child.stdout
        try:
            pickle.dump((function, arguments), self.child.stdin)
            self.child.stdin.flush()
            result, failure = pickle.load(self.child.stdout)
        except (EOFError, BrokenPipeError):
            raise RuntimeError(f"{self.name} died, perhaps for lack of memory") from None
        if failure:
            raise RuntimeError(f"{self.name} failed:\n{failure}")
        return result

    def close(self) -> None:
        self.child.communicate()

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing that is printed is taken for a reply
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        function, arguments = pickle.load(sys.stdin.buffer)
        try:
            reply: tuple[Any, str | None] = function(*arguments), None
        except Exception:
            reply = None, traceback.format_exc()
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    _serve()
