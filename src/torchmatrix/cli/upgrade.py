"""`torchmatrix upgrade` says whether moving to another stack is safe."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from torchmatrix.cli.common import options as o
from torchmatrix.cli.common import output
from torchmatrix.cli.common.request import takes_request
from torchmatrix.cli.common.tolerances import Drift, Slowdown, Style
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
    from torchmatrix.api.session import Session

    with output.progress() as progress:
        answer = Session.for_request(request, progress).upgrade(
            before=before or (),
            after=after or (),
            bisect=bisect,
            tolerance=drift,
            max_slowdown=slowdown,
        )
    output.conclude(answer, "json" if as_json else style)
