"""`torchmatrix repair` saves what is left of a damaged store."""

from pathlib import Path

from torchmatrix.cli.common import options as o
from torchmatrix.cli.common import output
from torchmatrix.util.units import count


def repair(results: o.Results = Path("results"), as_json: o.Json = False) -> None:
    """Save all that can be read of a damaged store, and keep the original beside it."""
    from torchmatrix.model.reports.commands import RepairDocument
    from torchmatrix.report import document
    from torchmatrix.store.repair import repair as repaired
    from torchmatrix.util.json_format import FORMAT

    done = repaired(results)
    if as_json:
        found = RepairDocument(format=FORMAT, damaged=bool(done))
        if done:
            found.update({"saved": done.saved, "lossy": done.lossy, "original": str(done.original)})
        output.write(document.dump(found))
    elif done:
        runs, rows = (count(done.saved[f"{noun}s"], noun) for noun in ("run", "result"))
        lost = f"Some {', '.join(done.lossy)} could not be read. " if done.lossy else ""
        output.write(
            f"Saved {runs} and {rows}. {lost}No earlier trial will be reused.\n"
            f"The file as it was is {done.original}.\n"
        )
    else:
        output.write("The store is sound.\n")
