"""`torchmatrix schema` prints the JSON Schema of the definition or of a command's output."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from torchmatrix.cli.common import output


def schema(
    name: Annotated[
        str | None, Argument(help="definition, or a command. Without it, the names are listed.")
    ] = None,
    path: Annotated[Path | None, Option("--output", "-o", help="Write to this file.")] = None,
) -> None:
    """Print the JSON Schema of the definition file, or of what a command prints with --json."""
    from torchmatrix.report import document, schemas

    if name is None:
        output.write("".join(f"{each}\n" for each in schemas.NAMES), path)
    else:
        output.write(document.dump(schemas.schema(name)), path)
