"""Read the text files that users write, and the paths that they name."""

import codecs
import os
from pathlib import Path

from torchmatrix.util.errors import UsageError

_LONGEST_NAME = 255
_TIP = "save it as UTF-8"


def user_path(spelled: str) -> Path:
    """Return a path with `~` expanded as a shell would. Refuse a name that no file can have."""
    path = Path(os.path.expanduser(spelled)) if "\0" not in spelled else None  # noqa: PTH111
    if path is None or any(len(os.fsencode(part)) > _LONGEST_NAME for part in path.parts):
        raise UsageError(f"{spelled[:60]!r} cannot be a path")
    return path


def read_text(path: Path) -> str:
    """Return the text of a file, with every line ending turned into a line feed.

    The file is UTF-8 unless its byte order mark says UTF-16. No other encoding is tried.
    """
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        # The error's position counts from after a UTF-8 byte order mark, as its `object` does.
        line = error.object.count(b"\n", 0, error.start) + 1
        cause = f"it is damaged UTF-16 ({error.reason})" if wide else f"line {line} is not UTF-8"
        raise UsageError(f"{path}: {cause}", _TIP) from None
    if "\0" in text:
        cause = "it has NUL bytes, so it is binary, UTF-32, or UTF-16 without a byte order mark"
        raise UsageError(f"{path}: {cause}", _TIP)
    return text.replace("\r\n", "\n").replace("\r", "\n")
