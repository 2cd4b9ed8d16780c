"""`torchmatrix run` runs a matrix and prints its table."""

import contextlib
from typing import TYPE_CHECKING

import typer

from torchmatrix.cli.common import options as o
from torchmatrix.cli.common import output
from torchmatrix.cli.common.request import takes_request

if TYPE_CHECKING:
    from torchmatrix.analysis.pipeline import Request


@takes_request
def run(request: "Request", as_json: o.Json = False) -> None:
    """Run workloads on every stack of a matrix, and print the table."""
    from torchmatrix.analysis import pipeline
    from torchmatrix.store import Store

    with (
        output.progress() as progress,
        pipeline.planned(request, progress) as planned,
        contextlib.closing(Store(request.results)) as store,
    ):
        finished = pipeline.execute(planned, store, progress)
    output.conclude(finished, store, "json" if as_json else "terminal")
    raise typer.Exit(finished.exit_code)
