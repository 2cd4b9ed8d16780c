"""`torchmatrix run` runs a matrix and prints its table."""

from typing import TYPE_CHECKING

from torchmatrix.cli.common import options as o
from torchmatrix.cli.common import output
from torchmatrix.cli.common.request import takes_request

if TYPE_CHECKING:
    from torchmatrix.analysis.pipeline import Request


@takes_request
def run(request: "Request", as_json: o.Json = False) -> None:
    """Run workloads on every stack of a matrix, and print the table."""
    from torchmatrix.api.session import Session

    with output.progress() as progress:
        answer = Session.for_request(request, progress).run()
    output.conclude(answer, "json" if as_json else "terminal")
