"""Reading what people paste, from a file or from standard input."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from torchmatrix.util.errors import UsageError


@contextlib.contextmanager
def text_of(path: Path) -> Iterator[Iterator[str]]:
    from torchmatrix.diagnose.reading import blocks

    if str(path) == "-":
        if sys.stdin.isatty():
            print("paste the text, then press Ctrl-D", file=sys.stderr)
        yield blocks(cast(io.BufferedReader, sys.stdin.buffer), "standard input")
        return
    try:
        stream = path.open("rb")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    with stream:
        yield blocks(stream, os.fspath(path))
