"""Taking what people paste from a file or from standard input."""

import sys
from pathlib import Path
from typing import BinaryIO


def file_or_stdin(path: Path) -> Path | BinaryIO:
    """Return the path, or standard input if it is `-`."""
    if str(path) != "-":
        return path
    if sys.stdin.isatty():
        print("paste the text, then press Ctrl-D", file=sys.stderr)
    return sys.stdin.buffer
