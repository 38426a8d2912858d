"""The `ingot` command of an installed wheel."""

import os
import sys

from ingot import _program
from ingot._native import Error


def main() -> None:
    if sys.argv[1:2] in (["chat"], ["serve"]):
        from ingot._text.commands import run

        sys.exit(run(sys.argv[1:]))
    try:
        os.execv(_program.path(), ["ingot", *sys.argv[1:]])
    except (Error, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
