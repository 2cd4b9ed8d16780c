"""`export` and `import`, which carry runs between stores."""

import contextlib
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from torchmatrix.cli import options as o
from torchmatrix.cli import output


def export(
    runs: Annotated[
        list[str] | None, Argument(metavar="[RUN]...", help="Ids, or all; the latest unless given.")
    ] = None,
    path: Annotated[Path | None, Option("--output", "-o", help="Write to this file.")] = None,
    results: o.Results = Path("results"),
) -> None:
    """Write runs with their locks and logs as one JSON file, for `import` on another host."""
    from torchmatrix import exchange
    from torchmatrix.merge import ALL
    from torchmatrix.store import Store

    names = runs or ["latest"]
    with contextlib.closing(Store(results, create=False)) as store:
        chosen = store.runs() if ALL in names else map(store.run, names)
        output.write(exchange.export(store, chosen), path)


def import_(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Written by `export`.")],
    results: o.Results = Path("results"),
    as_json: o.Json = False,
) -> None:
    """Add exported runs to the store. `report all` then shows them as one table."""
    from torchmatrix import exchange
    from torchmatrix.report import document
    from torchmatrix.results import FORMAT
    from torchmatrix.store import Store

    bundles = list(map(exchange.read, files))
    with contextlib.closing(Store(results)) as store:
        outcomes = exchange.add(store, bundles)
    words = {"new": "imported", "completed": "brought up to date", "known": "already here"}
    lines = "".join(f"run {name}: {words[outcome]}\n" for name, outcome in outcomes.items())
    output.write(document.dump({"format": FORMAT, "runs": outcomes}) if as_json else lines)
