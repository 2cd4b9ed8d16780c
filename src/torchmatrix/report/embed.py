"""Putting a Markdown report into an existing file: a README, or GitHub's step summary."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from torchmatrix.util.errors import UsageError

_MARKER = re.compile(r"\ufeff? {0,3}<!--\s*torchmatrix(?::([\w.-]+))?:(start|end)\s*-->\s*", re.I)
_FENCE = re.compile(r" {0,3}(`{3,}(?!.*`)|~{3,})(.*)")
# GitHub drops a step's whole summary if it is over 1 MiB.
_SUMMARY_BYTES = 1_000_000


def between_markers(path: Path, report: str, name: str = "") -> str:
    """Return the file's text with the report in place of what its markers enclose."""
    try:
        lines = re.findall(r"[^\n]*\n|[^\n]+", path.read_bytes().decode())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text") from None
    found = list(_markers(lines, name))
    if [kind for _, kind in found] != ["start", "end"]:
        prefix = ":".join(filter(None, ["torchmatrix", name]))
        raise UsageError(
            f"{path} has no such markers"
            if not found
            else f"{path} needs one start and then one end",
            f"put <!-- {prefix}:start --> and <!-- {prefix}:end --> on lines of their own",
        )
    (start, _), (end, _) = found
    ending = "\r\n" if lines[start].endswith("\r\n") else "\n"
    inner = f"\n{report}\n".replace("\n", ending)
    return "".join([*lines[: start + 1], inner, *lines[end:]])


def _markers(lines: Sequence[str], name: str) -> Iterator[tuple[int, str]]:
    """Yield the line number and kind, "start" or "end", of each marker with this name.

    A marker inside a block of code is skipped, since it is an example or came from a log.
    """
    fence = ""
    for number, line in enumerate(lines):
        if found := _FENCE.match(line):
            if not fence:
                fence = found[1]
            elif found[1].startswith(fence) and not found[2].strip():
                fence = ""
        elif not fence and (found := _MARKER.fullmatch(line)) and (found[1] or "") == name:
            yield number, found[2].lower()


def add_to_summary(path: Path, report: str, in_short: str) -> None:
    """Append the report, or if the file has no room for it, the short form."""
    with path.open("ab") as stream:
        text = f"\n{report}".encode(errors="replace")
        if stream.tell() + len(text) > _SUMMARY_BYTES:
            text = f"\n{in_short}\n\nThe table is too big for a step summary.\n".encode()
        stream.write(text)
