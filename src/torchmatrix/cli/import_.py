"""`torchmatrix import` adds exported runs to the store."""

import contextlib
from pathlib import Path
from typing import Annotated

from typer import Argument

from torchmatrix.cli.common import options as o
from torchmatrix.cli.common import output


def import_(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Written by `export`.")],
    results: o.Results = Path("results"),
    as_json: o.Json = False,
) -> None:
    """Add exported runs to the store. `report all` then shows them as one table."""
    from torchmatrix.model.reports.commands import ImportDocument
    from torchmatrix.report import document, formats
    from torchmatrix.store import Store, exchange
    from torchmatrix.util.json_format import FORMAT

    bundles = [exchange.read(file, formats.check_printable) for file in files]
    with contextlib.closing(Store(results)) as store:
        outcomes = exchange.add(store, bundles)
    words = {"new": "imported", "completed": "brought up to date", "known": "already here"}
    lines = "".join(f"run {name}: {words[outcome]}\n" for name, outcome in outcomes.items())
    output.write(document.dump(ImportDocument(format=FORMAT, runs=outcomes)) if as_json else lines)
