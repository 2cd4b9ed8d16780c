"""Run many jobs, with trials in parallel while the next cell's layers download."""

import abc
import logging
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from torchmatrix.diagnose import classify
from torchmatrix.environments.resolve.recipe import Job, Recipe
from torchmatrix.execution.host import Host
from torchmatrix.execution.trial.scheduler import Scheduler
from torchmatrix.execution.trial.task import Task
from torchmatrix.execution.trial.tester import error_trial
from torchmatrix.model.results import Status, Trial
from torchmatrix.store import Store, as_stored
from torchmatrix.util import cancellation
from torchmatrix.util.errors import BuildFailed, HarnessError, Incompatible, Untestable

logger = logging.getLogger(__name__)

# What an executor holds of a cell while its trials run.
Cell = TypeVar("Cell")


@dataclass(frozen=True)
class Options:
    """These options say how jobs are run, and not what is run.

    An empty `device` means the one that the definition names.
    """

    device: str = ""
    jobs: int | None = None
    fresh: bool = False


@dataclass(frozen=True)
class JobTrials:
    """This holds all the trials of one job.

    `reused` says that every one came from the store, and `key` is the key of their task. When a run
    ignores stored trials, `history` has all those of the task, the new ones included. The first
    `recalled` of the trials came from the store.
    """

    trials: Sequence[Trial]
    reused: bool = False
    key: str | None = None
    history: Sequence[Trial] = ()
    recalled: int = 0


# Is called with the trials of jobs, by job position, as soon as they are complete, from any thread.
Deliver = Callable[[Mapping[int, JobTrials]], None]


@dataclass
class Pending:
    """This is a task that needs more trials. Jobs that come to the same task share them."""

    task: Task
    trials: list[Trial]
    wanted: int
    positions: list[int] = field(default_factory=list)
    alone: bool = False
    recalled: int = 0


class Runner(abc.ABC, Generic[Cell]):
    """A runner runs the trials of many jobs. Each executor's subclass says how one is run.

    It holds only a few cells' layers at a time, so a matrix can be larger than the disk.
    """

    def __init__(
        self, store: Store, scheduler: Scheduler, fresh: bool, jobs: int, threads: int
    ) -> None:
        self._store = store
        self.scheduler = scheduler
        self._fresh = fresh
        self._jobs = jobs
        self._threads = threads
        self._mutex = threading.Lock()

    def trial(self, task: Task, cell: Cell, *, alone: bool) -> Trial:
        """Run the task once more and store the trial. Several threads may call this at once."""
        return as_stored(self._trial(task, cell, alone=alone))

    @abc.abstractmethod
    def _trial(self, task: Task, cell: Cell, *, alone: bool) -> Trial:
        """Run the task once where this executor runs things, store the trial, and return it."""

    @abc.abstractmethod
    def _task(self, job: Job, recipe: Recipe) -> Task | Trial:
        """Return the task for a job that has a recipe, or a trial that says why it cannot run."""

    @abc.abstractmethod
    def _assemble(
        self, recipe: Recipe, host: Host, lease: ExitStack, wait_for_room: Callable[[], bool]
    ) -> Cell:
        """Return a cell that is ready until `lease` closes, or raise what prevented that."""

    def recall(self, tasks: Sequence[Task]) -> dict[str, list[Trial]]:
        """Return the stored trials that still count, by the key of their task."""
        return {task.key: [] if self._fresh else self._store.trials(task.key) for task in tasks}

    def triage(self, jobs: Sequence[Job]) -> tuple[dict[int, JobTrials], list[Pending]]:
        """Return the trials known without running anything, by job position, and what is left."""
        known: dict[int, JobTrials] = {}
        pending: dict[str, Pending] = {}
        tasks = [self.task(job) for job in jobs]
        recalled = self.recall([task for task in tasks if isinstance(task, Task)])
        for position, (job, task) in enumerate(zip(jobs, tasks, strict=True)):
            if isinstance(task, Trial):
                known[position] = JobTrials([task])
                continue
            stored = list(recalled[task.key])
            logger.debug(
                "the store has %d trials of %s (key %s)",
                len(stored),
                job.workload.name,
                task.key[:12],
            )
            if len(stored) >= job.workload.repeat:
                known[position] = JobTrials(stored, reused=True, key=task.key, recalled=len(stored))
                continue
            entry = pending.setdefault(task.key, Pending(task, stored, 0, recalled=len(stored)))
            entry.wanted = max(entry.wanted, job.workload.repeat)
            entry.positions.append(position)
        return known, list(pending.values())

    def task(self, job: Job) -> Task | Trial:
        """Return the job's task, or a trial that says why the job cannot run."""
        if not isinstance(job.outcome, Recipe):
            return self._unbuilt(job.outcome)
        return self._task(job, job.outcome)

    def _unbuilt(self, problem: Incompatible | BuildFailed) -> Trial:
        if isinstance(problem, Incompatible):
            status = Status.SKIPPED if isinstance(problem, Untestable) else Status.INCOMPATIBLE
            return Trial(status, problem.kind, reason=problem.reason)
        # uv indents the build's own output, and follows it with advice of its own.
        output = problem.log.partition("\nhint: ")[0].partition("  hint: ")[0].splitlines()
        root = problem.root or classify(line.removeprefix("      ") for line in output).root
        log = self._store.keep_log(problem.log)
        return Trial(Status.FAIL, "extension-build", root, f"{problem}.", log=log)

    def run(self, pending: Iterable[Pending], deliver: Deliver) -> None:
        """Run what `triage` left. Any exception here stops every trial before it is raised."""
        cells: dict[str, list[Pending]] = {}
        by_lock: dict[str, list[Pending]] = {}
        for entry in pending:
            by_lock.setdefault(entry.task.recipe.lock.id, []).append(entry)
        for entry in (entry for entries in by_lock.values() for entry in entries):
            cells.setdefault(entry.task.layers_key, []).append(entry)
        with (
            cancellation.ThreadPool(self._threads) as trials,
            cancellation.ThreadPool(len(cells) or 1) as cell_threads,
        ):
            held: dict[Future[None], str] = {}

            def wait_for_one() -> bool:
                for done in (finished := wait(held, return_when=FIRST_COMPLETED).done):
                    del held[done]
                    done.result()
                return bool(finished)

            try:
                for entries in cells.values():
                    recipe, host = entries[0].task.recipe, entries[0].task.host
                    while self._is_ahead(list(held.values()), recipe):
                        wait_for_one()
                    with ExitStack() as lease:
                        cell = self.prepare(recipe, host, lease, wait_for_one)
                        if isinstance(cell, Trial):
                            deliver({p: JobTrials([cell]) for e in entries for p in e.positions})
                            continue
                        keeping = cell_threads.submit(
                            self._keep, entries, cell, lease.pop_all(), trials, deliver
                        )
                    held[keeping] = recipe.lock.id
                while wait_for_one():
                    pass
            except BaseException:
                cancellation.cancel()
                raise

    def _is_ahead(self, held: list[str], recipe: Recipe) -> bool:
        """Return whether enough cells are already prepared to keep every slot busy."""
        return len({*held, recipe.lock.id}) > self._jobs + 1 or len(held) > 2 * self._jobs + 2

    def prepare(
        self, recipe: Recipe, host: Host, lease: ExitStack, wait_for_room: Callable[[], bool]
    ) -> Cell | Trial:
        """Return a cell that is ready for `host` until `lease` closes.

        If none can be made, return a trial that says why.
        """
        try:
            return self._assemble(recipe, host, lease, wait_for_room)
        except (Incompatible, BuildFailed) as problem:
            return self._unbuilt(problem)
        except (HarnessError, OSError) as error:
            return error_trial(error)

    def _keep(
        self,
        entries: list[Pending],
        cell: Cell,
        lease: ExitStack,
        pool: cancellation.ThreadPool,
        deliver: Deliver,
    ) -> None:
        """Run a cell's missing trials, and hold its layers until the last one has ended."""

        def one_trial(entry: Pending) -> None:
            cancellation.check()
            trial = self.trial(entry.task, cell, alone=entry.alone)
            with self._mutex:
                entry.trials.append(trial)
                complete = len(entry.trials) == entry.wanted
            if complete:
                key = entry.task.key
                history = self._store.trials(key) if self._fresh else []
                job_trials = JobTrials(
                    entry.trials, key=key, history=history, recalled=entry.recalled
                )
                deliver(dict.fromkeys(entry.positions, job_trials))

        with lease:
            missing = [entry for entry in entries for _ in range(entry.wanted - len(entry.trials))]
            futures = [pool.submit(one_trial, entry) for entry in missing]
            wait(futures)
        for future in futures:
            future.result()
