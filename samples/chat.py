"""Starts `ms-custom-ops chat` from Python, with the same flags."""

import sys

from ms_custom_ops import cli

if __name__ == "__main__":
    try:
        cli.run(["chat", *sys.argv[1:]])
    except (ValueError, RuntimeError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
