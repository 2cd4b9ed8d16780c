"""Resolving the stacks of a search into jobs, one at a time."""

import contextlib
import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field

from torchmatrix import axes
from torchmatrix.analysis.pipeline import Plan
from torchmatrix.analysis.search import Stack
from torchmatrix.environments.resolve.recipe import Job, Recipe
from torchmatrix.model.lock import Lock
from torchmatrix.util.errors import HarnessError, UsageError
from torchmatrix.util.memo import Memo


@dataclass(frozen=True)
class Resolver:
    """Resolves a stack into a job, and remembers the result.

    With `exact`, 2.5 means release 2.5.0 and not its newest patch. Every stack shares its lock with
    the same stack on `oldest_glibc`, where that installs.
    """

    plan: Plan
    exact: bool = True
    python_near: int | None = None
    oldest_glibc: str | None = None
    _jobs: Memo[Job] = field(default_factory=Memo)
    _mixtures: Memo[Stack] = field(default_factory=Memo)

    def job(self, stack: Stack) -> Job:
        """Return the stack's job. Raise UsageError if a value matches no version, or several."""
        return self._jobs.get(stack, lambda: self._job(stack))

    def recipe(self, stack: Stack) -> Recipe | None:
        """Return the stack's recipe, or None if it cannot be installed."""
        outcome = self.job(stack).outcome
        return outcome if isinstance(outcome, Recipe) else None

    def lock(self, stack: Stack) -> Lock | None:
        """Return the stack's lock, or None if it cannot be installed."""
        return recipe.lock if (recipe := self.recipe(stack)) else None

    def on_python_of(self, stack: Stack, other: Stack) -> Stack:
        """Return a stack, with the other's Python named in it if it might get a different one.

        A package that is swapped in may have wheels only for another Python, and a trial there
        would change two things at once. The answer stays the same for the rest of the search.
        """
        return self._mixtures.get((stack, other), lambda: self._on_python_of(stack, other))

    def _on_python_of(self, stack: Stack, other: Stack) -> Stack:
        try:
            if "python" in stack or not (wanted := self.lock(other)):
                return stack
            # An outage hides the stack's own Python, and may be over by the time of its trial.
            with contextlib.suppress(HarnessError):
                if not (own := self.lock(stack)) or own.python_minor == wanted.python_minor:
                    return stack
        except UsageError:
            # A stack that cannot be asked for is reported when it is tested.
            return stack
        return stack | {"python": wanted.python_minor}

    def _job(self, stack: Stack) -> Job:
        asked = {a: self._spelled(a, v) for a, v in stack.items() if v != axes.UNSET}
        values: Mapping[str, tuple[str, ...]] = {axis: (value,) for axis, value in asked.items()}
        if self.oldest_glibc not in (None, asked.get("glibc")):
            values = {**values, "glibc": (asked["glibc"], str(self.oldest_glibc))}
        matrix = dataclasses.replace(
            self.plan.matrix,
            axes=values,
            include=(),
            exclude=(),
            python_near=self.python_near,
            pairwise=False,
        )
        jobs = [job for job in self.plan.planner.plan(matrix)[0] if job.asked == asked]
        if len(jobs) > 1:
            ranges = {axis: value for axis, value in asked.items() if axes.is_specifier(value)}
            raise UsageError(f"{axes.label(ranges)} is more than one version", "name one")
        return jobs[0]

    def _spelled(self, axis: str, value: str) -> str:
        short = value[:1].isdigit() and value.count(".") < 2
        return f"=={value}" if self.exact and short and axes.is_release_axis(axis) else value
