"""The real `Lab`, which resolves, installs and runs each stack and shares the store with `run`."""

import dataclasses
import datetime
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torchmatrix import axes
from torchmatrix.analysis import pipeline
from torchmatrix.analysis.bisect import leads
from torchmatrix.analysis.bisect.cells import Cells
from torchmatrix.analysis.bisect.changes import installed_changes, installed_value
from torchmatrix.analysis.bisect.parallel import ParallelLab
from torchmatrix.analysis.bisect.prefetch import Prefetcher, is_worth_a_guess
from torchmatrix.analysis.bisect.pricing import Pricing
from torchmatrix.analysis.bisect.progress import BisectProgress
from torchmatrix.analysis.bisect.release_dates import ReleaseDates
from torchmatrix.analysis.bisect.scouts import Scouts
from torchmatrix.analysis.bisect.setup import Setup
from torchmatrix.analysis.search import Change, Stack
from torchmatrix.analysis.search.lab import UNRESOLVED, named_changes
from torchmatrix.environments.resolve.recipe import Job
from torchmatrix.execution.executors import SideBySide
from torchmatrix.execution.trial.runner import JobTrials, Runner
from torchmatrix.execution.trial.task import Task
from torchmatrix.execution.trial.tester import error_trial
from torchmatrix.model.results import Result, Run, Status, Trial
from torchmatrix.store import Store
from torchmatrix.util import cancellation
from torchmatrix.util.errors import HarnessError, UsageError


@dataclasses.dataclass
class _Subject:
    job: Job
    task: Task | Trial
    trials: list[Trial]
    recalled: int = 0


@dataclasses.dataclass
class SharedRun:
    """The record of a run, to which several labs add their results."""

    record: Run


class StoreLab(ParallelLab):
    """A lab that stores each stack's trials as a result of `record` as soon as they are known."""

    def __init__(
        self,
        setup: Setup,
        record: Run | SharedRun,
        runner: Runner[Any],
        store: Store,
        bisect_progress: BisectProgress,
    ) -> None:
        super().__init__()
        self._setup = setup
        self._plan = setup.resolver.plan
        self._release_dates = ReleaseDates(setup.resolver)
        self._runner = runner
        self._store = store
        self._bisect_progress = bisect_progress
        self._cells = Cells(runner, self._plan.builder)
        self._pricing = Pricing(setup.resolver, self._cells)
        self._prefetcher = Prefetcher(self._fetch)
        self._scouts = Scouts(setup.resolver, runner, self._cells)
        self._subjects: dict[Stack, _Subject] = {}
        self._positions: dict[Stack, int] = {}
        self._shared = record if isinstance(record, SharedRun) else SharedRun(record)
        self.results: dict[Stack, Result] = {}

    @property
    def record(self) -> Run:
        """Return the run's record, which counts the results so far."""
        return self._shared.record

    def close(self) -> None:
        """Stop prefetching, and release every layer."""
        self._prefetcher.close()
        self._cells.close()

    def values(self, change: Change, stack: Stack) -> Sequence[str]:
        return self._setup.axis_values.values(change, stack)

    def recall(self, stack: Stack) -> list[Trial]:
        subject = self._subject(stack)
        if isinstance(subject, Trial):
            return [subject]
        if subject.trials:
            self._keep(stack, subject)
        return subject.trials

    def recalled(self, stack: Stack) -> int:
        """Return how many of the stack's trials were reused from the store."""
        return self._subjects[stack].recalled if stack in self._subjects else 0

    def remembered(self, axis: str) -> Iterator[str]:
        yield from super().remembered(axis)
        for value in (value for name, value in self._asked_before if name == axis):
            yield from (value, axes.of(axis).shortened(value))

    def room(self, stack: Stack) -> int:
        task = self._task(stack)
        if isinstance(self._runner, SideBySide) and isinstance(task, Task):
            return self._runner.room(task)
        return 1

    def is_new(self, stack: Stack) -> bool:
        return stack not in self._subjects

    def run_together(
        self, stack: Stack, others: Sequence[Stack], *, alone: bool
    ) -> dict[Stack, Trial]:
        trials = self._trials(stack, others, alone)
        for each, trial in trials.items():
            if subject := self._subjects.get(each):
                subject.trials.append(trial)
                self._keep(each, subject)
            self._bisect_progress.ran(each, trial)
        return trials

    def changes(self, good: Stack, bad: Stack) -> list[Change]:
        sides = [self.results[stack] for stack in (good, bad) if stack in self.results]
        installed = installed_changes(*sides) if len(sides) == 2 else ()
        unnamed = [
            c
            for c in installed
            if c.axis not in good or c.axis not in bad or bad[c.axis] == axes.OWN
        ]
        return [*named_changes(good, bad), *unnamed]

    def installed_value(self, stack: Stack, axis: str) -> str | None:
        if axis in stack or stack not in self.results:
            return stack.get(axis)
        return installed_value(self.results[stack], axis)

    def on_python_of(self, mixture: Stack, other: Stack) -> Stack:
        return self._setup.resolver.on_python_of(mixture, other)

    def suspected(self) -> Sequence[str]:
        return self._setup.question.suspected

    def pointed_at(self, stack: Stack, failure: Trial) -> Sequence[str]:
        if not (recipe := self._setup.resolver.recipe(stack)):
            return ()
        return leads.pointed_at(
            recipe, self._plan.builder, failure.root or "", self.output(failure)
        )

    def edited(self, good: Stack, bad: Stack) -> Sequence[str]:
        lists = self._plan.planner.stacks.lists
        return leads.edited(*(lists.get(axes.package_list(stack)) for stack in (good, bad)))

    def days_between(self, good: Stack, bad: Stack) -> Mapping[str, Stack]:
        return self._release_dates.days_between(good, bad, self.changes(good, bad))

    def uploaded(self, axis: str, value: str) -> datetime.date | None:
        return self._release_dates.uploaded(axis, value)

    def newer_release(self, stack: Stack, axis: str) -> str | None:
        return self._release_dates.newer_release(
            stack, axis, self.installed_value(stack, axis) or ""
        )

    def ruled_out(self, words: str) -> None:
        self._bisect_progress.ruled_out(words)

    def is_cheap(self, axis: str, good: Stack, bad: Stack) -> bool:
        return self._pricing.is_small_step(good, bad)

    def setup_seconds(self, stack: Stack) -> float:
        seconds = self._pricing.seconds(stack, is_resolved=stack in self._subjects)
        # A wheel that is still on its way counts as missing, and would be lost for a neighbour's.
        seconds /= 2 if self._prefetcher.has_begun(stack) else 1
        return super().setup_seconds(stack) + seconds

    def price(self, stacks: Sequence[Stack]) -> None:
        self._pricing.price(stacks)

    def at_hand(self, axis: str, values: Sequence[str], between: range) -> list[int]:
        if not (self._plan.sources.settings.offline and axes.is_torch(axis)):
            return []
        return [position for position in between if self._cells.was_cached(values[position])]

    def scouts(self, axis: str, values: Sequence[str], between: range, like: Stack) -> list[int]:
        # With room for several trials, the real candidates are tested side by side instead.
        if not (self._setup.scouts and axes.is_torch(axis)) or self.room(like) > 1:
            return []
        return self._scouts.positions(values, between, like)

    def scout(self, axis: str, value: str, like: Stack) -> Trial:
        trial = self._scouts.run(value, like)
        self._bisect_progress.scouted(value, trial)
        return trial

    def output(self, trial: Trial) -> Iterator[str]:
        if trial.log and (path := self._store.log_path(trial.log)).exists():
            with path.open(encoding="utf-8", errors="replace") as stream:
                yield from stream

    def narrowed(self, axis: str, values: Sequence[str], good: int, bad: int) -> None:
        super().narrowed(axis, values, good, bad)
        self._bisect_progress.narrowed(axis, values, good, bad)

    @functools.cached_property
    def _asked_before(self) -> set[tuple[str, str]]:
        fresh = self._plan.request.options.fresh
        return set() if fresh else self._store.values_asked(self._plan.matrix.workloads[0].name)

    def _subject(self, stack: Stack) -> _Subject | Trial:
        """Return the stack's job and trials, or a single trial that says why it does not resolve.

        A stack that does not resolve is not remembered, so it is tried again each time.
        """
        if stack not in self._subjects:
            try:
                job = self._setup.resolver.job(stack)
            except UsageError as error:
                return Trial(Status.SKIPPED, UNRESOLVED, reason=error.message)
            except HarnessError as error:
                return error_trial(error)
            task = self._runner.task(job)
            if isinstance(task, Trial):
                self._subjects[stack] = _Subject(job, task, [task])
            else:
                stored = self._runner.recall([task])[task.key] if task.reusable else []
                stored = [trial for trial in stored if not self._is_stale_speed(trial)]
                self._subjects[stack] = _Subject(job, task, stored, len(stored))
        return self._subjects[stack]

    def _is_stale_speed(self, stored: Trial) -> bool:
        """Return whether a stored pass holds the speed that is bisected.

        The machine may have been faster or slower on that day, which a version would be blamed for.
        """
        metric = self._setup.question.metric
        return stored.status is Status.PASS and (metric == "seconds" or metric in stored.better)

    def _task(self, stack: Stack) -> Task | Trial:
        subject = self._subject(stack)
        return subject if isinstance(subject, Trial) else subject.task

    def _trials(self, stack: Stack, others: Sequence[Stack], alone: bool) -> dict[Stack, Trial]:
        if isinstance(task := self._task(stack), Trial):
            return {stack: task}
        self._prefetcher.keep_only([stack, *self.expected])
        if isinstance(cell := self._cells.ready(stack, task), Trial):
            return {stack: cell}
        if not others:
            self._prefetcher.want(() if alone else self._worth_fetching())
            return {stack: self._runner.trial(task, cell, alone=alone)}
        with cancellation.ThreadPool(1 + len(others)) as pool:
            chosen = pool.submit(self._runner.trial, task, cell, alone=False)
            early = {
                other: pool.submit(self._cells.trial_beside, other_task)
                for other in others
                if isinstance(other_task := self._task(other), Task)
                and not self._subjects[other].trials
            }
            results = {other: future.result() for other, future in early.items()}
            ran = {other: trial for other, (trial, was_made) in results.items() if was_made}
            return {stack: chosen.result(), **ran}

    def _worth_fetching(self) -> Sequence[Stack]:
        """Return the expected stacks to fetch during a trial.

        A lone one is always fetched. It may not be needed either, but no other would be instead.
        """
        if len(self.expected) < 2:
            return self.expected
        trials = (trial for subject in self._subjects.values() for trial in subject.trials)
        longest = max((trial.seconds or 0.0 for trial in trials), default=0.0)
        return [s for s in self.expected if is_worth_a_guess(self.setup_seconds(s), longest)]

    def _fetch(self, stack: Stack) -> None:
        with self._runner.scheduler.background():
            if recipe := self._setup.resolver.recipe(stack):
                self._plan.builder.prefetch(recipe)

    def _keep(self, stack: Stack, subject: _Subject) -> None:
        if stack not in self._positions:
            self._positions[stack] = self.record.planned
            self._shared.record = dataclasses.replace(self.record, planned=self.record.planned + 1)
            self._store.add_run(self.record)
        position = self._positions[stack]
        job_trials = JobTrials(
            subject.trials,
            reused=subject.recalled == len(subject.trials),
            recalled=subject.recalled,
            key=subject.task.key if isinstance(subject.task, Task) else None,
        )
        result = pipeline.result_of(self._plan, self.record, position, subject.job, job_trials)
        self.results[stack] = result
        self._store.add_results(self.record.id, {position: result})
