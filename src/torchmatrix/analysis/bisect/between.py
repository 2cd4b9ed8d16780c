"""Bisecting between two jobs that another command, such as `upgrade`, has already run."""

import contextlib
import dataclasses

from torchmatrix.analysis import pipeline
from torchmatrix.analysis.bisect.command import run_bisect
from torchmatrix.analysis.bisect.flags import SearchFlags
from torchmatrix.analysis.bisect.setup import prepare
from torchmatrix.analysis.pipeline.repeat import exact_values
from torchmatrix.axes.spelling import Assignment
from torchmatrix.environments.resolve.recipe import Job, Recipe
from torchmatrix.model.results import Run
from torchmatrix.store import Store
from torchmatrix.util.errors import UsageError
from torchmatrix.util.progress import Progress


def bisect_between(
    plan: pipeline.Plan,
    good: Job,
    bad: Job,
    runtime: str,
    store: Store,
    progress: Progress,
    metric: str | None = None,
) -> Run:
    """Bisect between two jobs of one workload that both ran in `runtime`.

    Raise UsageError if the two cannot be the ends of a bisect.
    """
    plan = dataclasses.replace(plan, request=dataclasses.replace(plan.request, runtime=runtime))
    progress.note(f"bisecting {bad.workload.name}")
    narrow, flags = narrowed(plan, good, bad, metric)
    return run_bisect(narrow, prepare(narrow, flags, progress), store, progress)


def narrowed(
    plan: pipeline.Plan, good: Job, bad: Job, metric: str | None = None
) -> tuple[pipeline.Plan, SearchFlags]:
    """Return the plan and the flags that `bisect` would have with these two jobs as its ends."""
    workload = next(w for w in plan.matrix.workloads if w.name == bad.workload.name)
    request = dataclasses.replace(
        plan.request,
        flags=dataclasses.replace(plan.request.flags, axes=(), cover=None, targets=()),
        options=dataclasses.replace(plan.request.options, fresh=False),
    )
    matrix = dataclasses.replace(plan.matrix, axes={}, workloads=(workload,))
    narrow = dataclasses.replace(plan, request=request, matrix=matrix, jobs=(), coverage=None)
    return narrow, SearchFlags(_exactly(narrow, good), _exactly(narrow, bad), metric=metric)


def _exactly(plan: pipeline.Plan, job: Job) -> list[Assignment]:
    """Return the axis values that reproduce a job as one end of a bisect.

    A bisect resolves dependencies as of torch's release date, so those of a job that was resolved
    as of today are pinned.
    """
    recipe = job.outcome if isinstance(job.outcome, Recipe) else None
    values = exact_values(job, recipe)
    if recipe and recipe.environment.installs and job.wanted.as_of != plan.matrix.as_of:
        with contextlib.suppress(UsageError):
            values |= plan.files.pins({p.name: p.version for p in recipe.lock.packages}, values)
    return [Assignment(axis, [value]) for axis, value in values.items()]
