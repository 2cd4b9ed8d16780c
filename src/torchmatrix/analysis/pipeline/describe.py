"""Describing a resolved plan as plain data."""

from torchmatrix.analysis.pipeline.plan import Plan
from torchmatrix.environments.resolve.recipe import Recipe
from torchmatrix.model.reports.plan import PlannedCell, PlanReport
from torchmatrix.util.errors import BuildFailed, Incompatible, Untestable

_STATUSES = {
    Recipe: "planned",
    Untestable: "skipped",
    Incompatible: "incompatible",
    BuildFailed: "fail",
}


def describe(plan: Plan) -> PlanReport:
    """Group the jobs of a plan by their cell, and add up what would have to be downloaded."""
    cells: dict[object, PlannedCell] = {}
    missing = plan.builder.missing(plan.recipes)
    for job in plan.jobs:
        outcome = job.outcome
        lock = outcome.lock if isinstance(outcome, Recipe) else None
        key = (*job.asked.items(), *job.stack.items(), lock.id if lock else str(outcome))
        if key not in cells:
            cells[key] = PlannedCell(
                asked=job.asked,
                stack=job.stack,
                workloads=[],
                status=next(word for kind, word in _STATUSES.items() if isinstance(outcome, kind)),
                kind=outcome.kind if isinstance(outcome, Incompatible) else None,
                reason=None if lock else str(outcome),
                as_of=lock.as_of if lock else None,
                lock=lock,
                predictions=list(job.predictions),
            )
        cells[key].workloads.append(job.workload.name)
    return PlanReport(
        cells=list(cells.values()),
        download=sum(layer.download for layer in missing),
        disk=sum(layer.size for layer in missing),
        budget=plan.builder.cache.budget(),
        device=plan.request.options.device,
        coverage=plan.coverage,
    )
