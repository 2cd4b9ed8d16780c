"""Make the output of other programs safe to store and to print."""

import re

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[@-Z\\-_])")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
# These would show a line in another order than it is copied in.
_DIRECTIONS = re.compile(r"[\u202a-\u202e\u2066-\u2069]")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]+@")


def printable(text: str) -> str:
    """Return text without terminal escapes and control characters. Tabs and line feeds stay."""
    if text.isprintable():
        return text
    lines = text.replace("\r\n", "\n").replace("\r", "\n")
    return _DIRECTIONS.sub("", _CONTROLS.sub("", _ESCAPES.sub("", lines)))


def one_line(text: str, limit: int = 400) -> str:
    """Return text as one printable line of at most `limit` characters."""
    line = " ".join(printable(text).split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def without_credentials(text: str) -> str:
    """Return text with the user and password taken out of every URL."""
    return _CREDENTIALS.sub("", text)
