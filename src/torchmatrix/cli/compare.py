"""`torchmatrix compare` judges two stored runs as an upgrade."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from torchmatrix.cli.common import options as o
from torchmatrix.cli.common import output
from torchmatrix.cli.common.tolerances import Drift, Slowdown, Style
from torchmatrix.report.names import Format
from torchmatrix.util.errors import UsageError


def compare(
    before: Annotated[str, Argument(help="The id of the earlier run.")],
    after: Annotated[str, Argument(help="The id of the later run, or latest.")],
    drift: Drift = None,
    slowdown: Slowdown = None,
    results: o.Results = Path("results"),
    style: Style = Format.TERMINAL,
    as_json: o.Json = False,
) -> None:
    """Sort the results of two stored runs as `upgrade` does. It runs nothing."""
    from torchmatrix.analysis.upgrade import compare as comparison
    from torchmatrix.analysis.upgrade import document
    from torchmatrix.analysis.upgrade.limits import parse_limits
    from torchmatrix.model.reports.parsing import from_json
    from torchmatrix.model.reports.upgrade import UpgradeReport
    from torchmatrix.report import document as as_text
    from torchmatrix.report import upgrade as report
    from torchmatrix.store import Store
    from torchmatrix.util.json_format import FORMAT

    if style not in (Format.TERMINAL, Format.MARKDOWN, Format.JSON):
        raise UsageError(f"a comparison has no {style} form", "choose terminal, markdown or json")
    with contextlib.closing(Store(results, create=False)) as store:
        runs = store.run(before), store.run(after)
    if runs[0].id == runs[1].id:
        raise UsageError(f"both are run {runs[0].id}")
    found = comparison.compare(*runs, parse_limits(drift, slowdown))
    if as_json or style is Format.JSON:
        output.write(as_text.dump({"format": FORMAT, **found}))
    else:
        output.write(output.render_blocks(report.blocks(from_json(UpgradeReport, found)), style))
    raise typer.Exit(document.exit_code(found))
