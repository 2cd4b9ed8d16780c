"""`diagnose` and `capture`, which read what people paste."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, cast

from typer import Argument, Option

from torchmatrix.cli import options as o
from torchmatrix.cli import output
from torchmatrix.errors import UsageError

_MOST_PASTED = 64 << 20


@contextlib.contextmanager
def _text(path: Path) -> Iterator[Iterator[str]]:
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


def diagnose(
    log: Annotated[Path, Argument(help="A log, or - for standard input.")] = Path("-"),
    rules: o.Rules = None,
    as_json: o.Json = False,
) -> None:
    """Say why a run failed: the kind, the root line, what merely followed, and a next step."""
    from torchmatrix.diagnose import examine
    from torchmatrix.diagnose.rules import load_rules
    from torchmatrix.report import diagnosis, document

    own = [rule for path in rules or () for rule in load_rules(path)]
    with _text(log) as text:
        found = diagnosis.document(examine(text, own))
    output.write(document.dump(found) if as_json else diagnosis.render(found))


def capture(
    file: Annotated[
        Path | None, Argument(help="Pasted text, or - for standard input. Else this environment.")
    ] = None,
    python: Annotated[
        str | None, Option(metavar="PATH", help="The environment; the active one unless set.")
    ] = None,
    path: Annotated[Path | None, Option("--output", "-o", help="Write to this file.")] = None,
    as_json: o.Json = False,
) -> None:
    """Write an environment as a stack file, for --good, --bad, --from, --to and -a."""
    from torchmatrix.capture import current, pasted, stackfile
    from torchmatrix.report import document

    if file and python:
        raise UsageError("give only one of a file and --python")
    if file and path and path.exists() and file.exists() and path.samefile(file):
        raise UsageError(f"-o would overwrite {file}")
    if file:
        with _text(file) as blocks:
            parts, size = [], 0
            for block in blocks:
                parts.append(block)
                if (size := size + len(block)) > _MOST_PASTED:
                    raise UsageError(f"{file} is over 64 MiB", "give the part with the versions")
        captured = pasted.read("".join(parts))
    else:
        captured = current.read(python)
    as_json = as_json or bool(path and path.suffix.lower() == ".json")
    output.write(document.dump(captured.to_json()) if as_json else stackfile.render(captured), path)
    if not captured.stack:
        print("the text establishes no version of the stack", file=sys.stderr)
        sys.exit(1)
