"""Shortening a log to the size that a report has room for."""

import os
from pathlib import Path

from torchmatrix.util.text import printable


def excerpt(path: Path, size: int) -> str:
    """Return a log whole if it fits in `size` bytes, and otherwise its start and its end.

    A line between the two says how much is left out.
    """
    try:
        with path.open("rb", buffering=0) as stream:
            total = os.fstat(stream.fileno()).st_size
            if total <= size:
                return printable(stream.read(size).decode(errors="replace"))
            start = stream.read(size // 4)
            stream.seek(total - (size - len(start)))
            end = stream.read(size)
    except OSError:
        return "[the log is no longer in the store]"
    start, end = start.rpartition(b"\n")[0] or start, end.partition(b"\n")[2] or end
    gap = f"\n[... {total - len(start) - len(end):,} bytes left out ...]\n"
    return printable(start.decode(errors="replace") + gap + end.decode(errors="replace"))
