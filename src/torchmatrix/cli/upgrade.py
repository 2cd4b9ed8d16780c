"""`torchmatrix upgrade` says whether moving to another stack is safe."""

import contextlib
import dataclasses
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from torchmatrix.cli.common import options as o
from torchmatrix.cli.common import output
from torchmatrix.cli.common.request import takes_request
from torchmatrix.cli.common.tolerances import Drift, Slowdown, Style, parse_limits
from torchmatrix.report.names import Format

if TYPE_CHECKING:
    from torchmatrix.analysis.pipeline import Request


@takes_request
def upgrade(
    request: "Request",
    before: Annotated[
        list[str] | None, Option("--from", metavar="AXIS=V|FILE", help="The stack that you have.")
    ] = None,
    after: Annotated[
        list[str] | None, Option("--to", metavar="AXIS=V|FILE", help="What changes in it.")
    ] = None,
    bisect: Annotated[
        bool, Option("--bisect", help="Find the culprit of each regression.")
    ] = False,
    drift: Drift = None,
    slowdown: Slowdown = None,
    style: Style = Format.TERMINAL,
    as_json: o.Json = False,
) -> None:
    """Run the workloads before and after an upgrade, and say whether it is safe."""
    from torchmatrix.analysis import pipeline
    from torchmatrix.analysis.upgrade import command, document, pairs
    from torchmatrix.store import Store

    limits = parse_limits(drift, slowdown)
    with output.progress() as progress, pipeline.opened(request, progress) as plan:
        with progress.working("resolving"):
            ends = pairs.ends_of(plan, before or (), after or ())
            paired, coverage = pairs.pairs_of(plan, *ends)
        plan = dataclasses.replace(plan, coverage=coverage)
        with contextlib.closing(Store(request.results)) as store:
            finished = command.run_upgrade(plan, paired, ends, limits, bisect, store, progress)
    output.conclude(finished, store, "json" if as_json else style)
    raise typer.Exit(document.exit_code(finished.upgrade or {}))
