"""Reading a log or a description of an environment. Neither needs a Session."""

import contextlib
import io
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, cast

from torchmatrix.diagnose import Diagnosis, examine
from torchmatrix.diagnose.reading import blocks
from torchmatrix.diagnose.rules import load_rules
from torchmatrix.util.errors import UsageError

if TYPE_CHECKING:
    from torchmatrix.analysis.capture.facts import Captured

_MOST_PASTED = 64 << 20


def diagnose_log(
    file: str | os.PathLike[str] | BinaryIO | None = None,
    *,
    text: str | None = None,
    rules: Sequence[str | os.PathLike[str]] = (),
) -> Diagnosis:
    """Say why a run failed, from its log: a path, a file opened in binary mode, or else `text`.

    `rules` are files of your own rules. The kind is `none` if the log shows no failure.
    """
    paths = [rules] if isinstance(rules, str | os.PathLike) else rules
    own = [rule for path in paths for rule in load_rules(Path(path))]
    with _text_of(file, text) as parts:
        return examine(parts, own)


def capture_environment(
    file: str | os.PathLike[str] | BinaryIO | None = None,
    *,
    text: str | None = None,
    python: str | os.PathLike[str] | None = None,
) -> "Captured":
    """Describe the environment in a `file` or `text`, that of `python`, or the active one."""
    from torchmatrix.analysis.capture import current, pasted

    if file is None and text is None:
        return current.read(None if python is None else os.fspath(python))
    if python is not None:
        raise UsageError("give only one of a file and --python")
    with _text_of(file, text) as parts:
        read, size = [], 0
        for part in parts:
            read.append(part)
            if (size := size + len(part)) > _MOST_PASTED:
                raise UsageError(f"{_name(file)} is over 64 MiB", "give the part with the versions")
    return pasted.read("".join(read))


@contextlib.contextmanager
def _text_of(
    file: str | os.PathLike[str] | BinaryIO | None, text: str | None
) -> Iterator[Iterator[str]]:
    if (file is None) == (text is None):
        raise UsageError("give either a file or text")
    if isinstance(file, io.TextIOBase):
        raise UsageError(f"{_name(file)} is open as text", "open it with 'rb', or give its path")
    with contextlib.ExitStack() as stack:
        if isinstance(file, str | os.PathLike):
            try:
                stream: BinaryIO = stack.enter_context(Path(file).open("rb"))
            except OSError as error:
                raise UsageError(f"cannot read {file}: {error.strerror}") from None
        else:
            stream = file or io.BytesIO(str(text).encode(errors="replace"))
        if not isinstance(stream, io.BufferedReader):
            # The reader has to look ahead. Detached afterwards, it leaves the user's file open.
            stream = io.BufferedReader(cast(io.RawIOBase, stream))
            stack.callback(stream.detach)
        yield blocks(cast(io.BufferedReader, stream), _name(file))


def _name(file: object) -> str:
    name = str(file if isinstance(file, str | os.PathLike) else getattr(file, "name", "the text"))
    return "standard input" if name == "<stdin>" else name
