"""`torchmatrix bounds` checks the version ranges that a project declares."""

from typing import TYPE_CHECKING

import typer

from torchmatrix.cli.common import options as o
from torchmatrix.cli.common import output
from torchmatrix.cli.common.request import takes_request
from torchmatrix.cli.common.tolerances import Style
from torchmatrix.report.names import Format

if TYPE_CHECKING:
    from torchmatrix.analysis.pipeline import Request


@takes_request
def bounds(request: "Request", style: Style = Format.TERMINAL, as_json: o.Json = False) -> None:
    """Find the lowest and highest release of each dependency on which a project's tests pass."""
    from torchmatrix.api.session import Session

    with output.progress() as progress:
        answer = Session.for_request(request, progress).bounds()
    output.write(answer.render("json" if as_json else style))
    raise typer.Exit(answer.exit_code)
