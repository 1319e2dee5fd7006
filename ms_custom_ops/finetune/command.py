"""What the samples' command lines share."""

import argparse
import sys
from collections.abc import Callable


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("needs to be at least 1")
    return int(text)


def within(least: float, limit: float, kind: type = float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= kind(text) < limit:
            raise argparse.ArgumentTypeError(f"needs to be at least {least} and below {limit}")
        return kind(text)

    return number


def run(main: Callable[[], None]) -> None:
    """Bad input and Ctrl-C end the program without a traceback."""
    try:
        main()
    except (ValueError, RuntimeError, OSError, FloatingPointError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
