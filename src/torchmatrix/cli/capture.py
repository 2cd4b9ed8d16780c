"""`torchmatrix capture` writes an environment as a stack file."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from torchmatrix.cli.common import options as o
from torchmatrix.cli.common import output
from torchmatrix.cli.common.text_input import text_of
from torchmatrix.util.errors import UsageError

_MOST_PASTED = 64 << 20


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
    from torchmatrix.analysis.capture import current, pasted, stackfile
    from torchmatrix.report import document

    if file and python:
        raise UsageError("give only one of a file and --python")
    if file and path and path.exists() and file.exists() and path.samefile(file):
        raise UsageError(f"-o would overwrite {file}")
    if file:
        with text_of(file) as blocks:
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
