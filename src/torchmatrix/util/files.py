"""Reading the text files that people write, and the paths that they name."""

import codecs
import os
from pathlib import Path

from torchmatrix.util.errors import UsageError

_LONGEST_NAME = 255


def user_path(spelled: str) -> Path:
    """As a shell would take it. One that no file can have is refused."""
    path = Path(os.path.expanduser(spelled)) if "\0" not in spelled else None  # noqa: PTH111
    if path is None or any(len(os.fsencode(part)) > _LONGEST_NAME for part in path.parts):
        raise UsageError(f"{spelled[:60]!r} cannot be a path")
    return path


def read_text(path: Path) -> str:
    """UTF-8 with or without a byte order mark, or UTF-16 with one; any line ending."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}: line {line} is not UTF-8", "save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
