"""Running the stacks of a search for bounds, and storing each as a result."""

import dataclasses
from dataclasses import dataclass
from typing import Any

from torchmatrix.analysis import pipeline
from torchmatrix.analysis.bisect.cells import Cells
from torchmatrix.analysis.search import Stack
from torchmatrix.environments.resolve.recipe import Job
from torchmatrix.execution.trial.runner import JobTrials, Runner
from torchmatrix.execution.trial.task import Task
from torchmatrix.model.results import Result, Run, Status, Trial
from torchmatrix.store import Store
from torchmatrix.util.progress import Progress


@dataclass(frozen=True)
class Tested:
    """The trials of one stack, and the result that sums them up."""

    trials: tuple[Trial, ...]
    result: Result


class Lab:
    """Runs jobs one at a time. It reuses stored trials, and adds each result to `record`."""

    def __init__(
        self,
        plan: pipeline.Plan,
        record: Run,
        runner: Runner[Any],
        store: Store,
        progress: Progress,
    ) -> None:
        self._plan = plan
        self._runner = runner
        self._store = store
        self._progress = progress
        self._cells = Cells(runner, plan.builder)
        self._known: dict[object, tuple[int, Tested]] = {}
        self.record = dataclasses.replace(record, planned=0)
        store.add_run(self.record)

    def close(self) -> None:
        """Release every layer."""
        self._cells.close()

    @property
    def errors(self) -> set[str]:
        """Return the ids of the results that a fault of torchmatrix or of the host spoiled."""
        results = (tested.result for _, tested in self._known.values())
        return {result.id for result in results if result.status is Status.ERROR}

    def test(self, job: Job, runs: int = 1) -> Tested:
        """Return a job's trials, which are at least `runs` unless one of them could not run."""
        task = self._runner.task(job)
        key = task.key if isinstance(task, Task) else None
        identity = key or (Stack(job.asked), job.wanted.as_of)
        position, known = self._known.get(identity, (len(self._known), None))
        if known:
            trials, recalled = list(known.trials), known.result.reused_runs
        elif isinstance(task, Task):
            trials = self._runner.recall([task])[task.key] if task.reusable else []
            recalled = len(trials)
        else:
            trials, recalled = [task], 0
        wanted = max(runs, job.workload.repeat)
        while isinstance(task, Task) and len(trials) < wanted and all(t.status.ran for t in trials):
            cell = self._cells.ready(Stack(job.asked), task)
            is_ready = not isinstance(cell, Trial)
            trials.append(self._runner.trial(task, cell, alone=False) if is_ready else cell)
        if known and len(trials) == len(known.trials):
            return known
        self.record = dataclasses.replace(self.record, planned=len({*self._known, identity}))
        found = JobTrials(trials, reused=recalled == len(trials), key=key, recalled=recalled)
        result = pipeline.result_of(self._plan, self.record, position, job, found)
        self._store.add_run(self.record)
        self._store.add_results(self.record.id, {position: result})
        self._progress.status(pipeline.announcement(result))
        self._known[identity] = position, Tested(tuple(trials), result)
        return self._known[identity][1]
