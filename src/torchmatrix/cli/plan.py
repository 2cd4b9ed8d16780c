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
    from torchmatrix.analysis import pipeline
    from torchmatrix.report import document
    from torchmatrix.report import plan as report
    from torchmatrix.store import privacy

    with (
        output.progress() as progress,
        pipeline.planned(request, progress, pipeline.Purpose.PLAN) as planned,
    ):
        facts = report.plan_document(planned)
    text = document.dump(privacy.scrub_data(facts)) if as_json else report.render(planned, facts)
    output.write(text if as_json else privacy.scrub(text))
