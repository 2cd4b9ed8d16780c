"""Running a workload on conda-forge's CPU builds of torch, as scouts for the real wheels.

A CPU build is a fifteenth of the download of a torch 2 with its CUDA libraries.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from packaging.version import Version

from torchmatrix import axes
from torchmatrix.analysis.bisect.cells import Cells
from torchmatrix.analysis.bisect.resolver import Resolver
from torchmatrix.analysis.search import Stack
from torchmatrix.analysis.search.lab import UNRESOLVED
from torchmatrix.definition.requires import Requires
from torchmatrix.environments.resolve.environment import Built, UsedOnce
from torchmatrix.environments.resolve.pinned import GRACE
from torchmatrix.environments.resolve.recipe import Job, Recipe
from torchmatrix.execution.trial.runner import Runner
from torchmatrix.model.results import Status, Trial
from torchmatrix.util.errors import TorchmatrixError

# These builds use OpenBLAS, which is a far smaller download than MKL.
_BUILD = "cpu_generic*"
# From this release on, torch needs all of NVIDIA's wheels.
_FIRST_COSTLY = Version("2.0")
# With fewer costly releases to choose from, scouts take longer than the installs that they save.
_LEAST_COSTLY = 12


@dataclass(frozen=True)
class Scouts:
    """Lists and runs the scouts of one search. Their trials are neither reported nor reused."""

    resolver: Resolver
    runner: Runner[Any]
    cells: Cells[Any]

    def positions(self, values: Sequence[str], between: range, stack: Stack) -> list[int]:
        """Return the positions of the releases that have a scout, if scouting would pay.

        `stack` is a real stack of the search, which the scouts resemble in all but torch.
        """
        plan, recipe = self.resolver.plan, self.resolver.job(stack).outcome
        if plan.cluster or plan.sources.settings.offline:
            return []
        if not isinstance(recipe, Recipe) or not _is_plain(recipe, stack):
            return []
        # A torch that comes without NVIDIA's wheels is no dearer than its scout.
        if not recipe.lock.nvidia("cudnn"):
            return []
        releases = {p: Version(values[p]) for p in between if values[p][:1].isdigit()}
        large = (values[p] for p, version in releases.items() if version >= _FIRST_COSTLY)
        if sum(not self.cells.was_cached(each) for each in large) < _LEAST_COSTLY:
            return []
        python = recipe.lock.python_minor.replace(".", "")
        try:
            built = plan.sources.conda.versions("pytorch", f"* {_BUILD}py{python}*")
        except TorchmatrixError:
            return []
        return [position for position in releases if values[position] in built]

    def run(self, version: str, stack: Stack) -> Trial:
        """Run the workload once on the CPU build of a release."""
        try:
            job = self._job(version, stack)
        except TorchmatrixError as error:
            return Trial(Status.SKIPPED, UNRESOLVED, reason=str(error))
        if isinstance(task := self.runner.task(job), Trial):
            return task
        trial, _ = self.cells.trial_beside(dataclasses.replace(task, reusable=False))
        return trial

    def _job(self, version: str, stack: Stack) -> Job:
        plan, lock = self.resolver.plan, self.resolver.lock(stack)
        assert lock
        workload = plan.matrix.workloads[0]
        requires = workload.requires + Requires(conda=(f"pytorch =={version} {_BUILD}",))
        # The workload's own requirements are those that the real release would get.
        released = plan.sources.index.releases("torch")[Version(version)].date
        matrix = dataclasses.replace(
            plan.matrix,
            workloads=(dataclasses.replace(workload, requires=requires),),
            as_of=plan.matrix.as_of or (str(released + GRACE) if released else None),
        )
        resolver = Resolver(dataclasses.replace(plan, matrix=matrix))
        job = resolver.job(stack | {"torch": axes.AUTO, "python": lock.python_minor})
        if not isinstance(job.outcome, Recipe):
            return job
        recipe = dataclasses.replace(job.outcome, environment=UsedOnce())
        return dataclasses.replace(job, outcome=recipe)


def _is_plain(recipe: Recipe, stack: Stack) -> bool:
    """Return whether a cell has only wheels, and nothing chosen or built for its torch."""
    if not isinstance(recipe.environment, Built):
        return False
    if recipe.checkouts or recipe.projects or recipe.lock.conda:
        return False
    return not axes.is_whole_environment(stack) and not any(
        map(axes.comes_with_torch, set(stack) - {"torch"})
    )
