"""`torchmatrix plan` shows what a run would do."""

from typing import TYPE_CHECKING

from torchmatrix.cli.common import options as o
from torchmatrix.cli.common import output
from torchmatrix.cli.common.request import takes_request

if TYPE_CHECKING:
    from torchmatrix.analysis.pipeline import Request


@takes_request
def plan(request: "Request", as_json: o.Json = False) -> None:
    """List the cells that `run` would test, their downloads and predictions. Installs nothing."""
    from torchmatrix.api.session import Session
    from torchmatrix.report import document

    with output.progress() as progress:
        answer = Session.for_request(request, progress).plan()
    output.write(document.dump(answer.to_dict()) if as_json else answer.render())
