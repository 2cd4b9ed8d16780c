"""`torchmatrix export` writes stored runs to a file."""

import contextlib
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from torchmatrix.cli.common import options as o
from torchmatrix.cli.common import output


def export(
    runs: Annotated[
        list[str] | None, Argument(metavar="[RUN]...", help="Ids, or all; the latest unless given.")
    ] = None,
    path: Annotated[Path | None, Option("--output", "-o", help="Write to this file.")] = None,
    results: o.Results = Path("results"),
) -> None:
    """Write runs with their locks and logs as one JSON file, for `import` on another host."""
    from torchmatrix.store import Store, exchange
    from torchmatrix.store.merge import ALL

    names = runs or ["latest"]
    with contextlib.closing(Store(results, create=False)) as store:
        chosen = store.runs() if ALL in names else map(store.run, names)
        output.write(exchange.export(store, chosen), path)
