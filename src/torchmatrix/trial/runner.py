"""Running many jobs: trials in parallel, while the next cell's layers download."""

import dataclasses
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass, field

from torchmatrix import commands
from torchmatrix.diagnose import classify
from torchmatrix.errors import BuildFailed, HarnessError, Incompatible, Untestable
from torchmatrix.host import Host
from torchmatrix.layers.builder import Builder
from torchmatrix.resolve.recipe import Job, Recipe
from torchmatrix.resolve.supply import Supply
from torchmatrix.results import Status, Trial
from torchmatrix.runtimes.interface import Conditions, ReadyCell, Runtime
from torchmatrix.store import Store
from torchmatrix.trial.bench import Bench
from torchmatrix.trial.extensions import Extensions
from torchmatrix.trial.gate import Gate
from torchmatrix.trial.task import Task, Tasks, conditions_of
from torchmatrix.trial.tester import Tester, error_trial


@dataclass(frozen=True)
class Options:
    """How to run, as opposed to what. An empty `device` is the definition's."""

    device: str = ""
    jobs: int | None = None
    fresh: bool = False


@dataclass(frozen=True)
class Finding:
    """All the trials of one job, and whether every one of them came from the store."""

    trials: Sequence[Trial]
    reused: bool = False


# Gets findings by the position of their job, as soon as they are complete, from any thread.
Deliver = Callable[[Mapping[int, Finding]], None]


@dataclass
class Pending:
    """A task that needs more trials. Jobs that come to the same task share them."""

    task: Task
    trials: list[Trial]
    wanted: int
    positions: list[int] = field(default_factory=list)
    alone: bool = False


class Runner:
    """Holds only a few cells' layers at a time, so a matrix can be larger than the disk."""

    def __init__(
        self,
        host: Host,
        runtime: Runtime,
        builder: Builder,
        store: Store,
        tasks: Tasks,
        options: Options,
    ) -> None:
        self._host = host
        self._runtime = runtime
        self._builder = builder
        self._store = store
        self._tasks = tasks
        self._options = options
        self._mutex = threading.Lock()
        self._jobs = options.jobs or host.default_jobs
        self._supply = Supply(len(host.gpus), options.device)
        gpus = tuple(gpu.uuid for gpu in host.gpus)
        self.gate = Gate(self._jobs, host.memory, gpus, builder.cache.folder / "locks")
        self.bench = Bench(runtime, builder.cache.folder, host.threads)
        self.tester = Tester(self.bench, builder, self.gate, store, options.fresh)
        self._extensions = Extensions(self.bench, builder, self.gate, store, host, options.fresh)

    def triage(self, jobs: Sequence[Job]) -> tuple[dict[int, Finding], list[Pending]]:
        """What is known without running anything, and what is left to run."""
        known: dict[int, Finding] = {}
        pending: dict[str, Pending] = {}
        for position, job in enumerate(jobs):
            task = self.task(job)
            if isinstance(task, Trial):
                known[position] = Finding([task])
                continue
            stored = [] if self._options.fresh else self._store.trials(task.key)
            if len(stored) >= job.workload.repeat:
                known[position] = Finding(stored, reused=True)
                continue
            entry = pending.setdefault(task.key, Pending(task, stored, 0))
            entry.wanted = max(entry.wanted, job.workload.repeat)
            entry.positions.append(position)
        return known, list(pending.values())

    def task(self, job: Job) -> Task | Trial:
        """The job made concrete, or why it cannot run."""
        if not isinstance(job.outcome, Recipe):
            return self._unbuilt(job.outcome)
        if refusal := self._runtime.refusal(conditions_of(job), job.outcome.ground):
            return Trial(Status.SKIPPED, "cannot-enforce", reason=refusal)
        gpus = self._supply.granted(job.workload, job.stack)
        needed = self._supply.needed(job.workload, job.stack)
        return self._tasks.make(job, job.outcome, gpus, needs_gpu=bool(needed))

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
            cells.setdefault(entry.task.recipe.key, []).append(entry)
        # Twice the slots: a thread can be waiting for its cell's probe without holding one.
        with (
            ThreadPoolExecutor(2 * self._jobs) as trials,
            ThreadPoolExecutor(len(cells) or 1) as keepers,
        ):
            held: dict[Future[None], str] = {}

            def wait_for_one() -> bool:
                for done in (finished := wait(held, return_when=FIRST_COMPLETED).done):
                    del held[done]
                    done.result()
                return bool(finished)

            try:
                for entries in cells.values():
                    recipe = entries[0].task.recipe
                    while self._is_ahead(list(held.values()), recipe):
                        wait_for_one()
                    with ExitStack() as lease:
                        cell = self.prepare(recipe, lease, wait_for_one)
                        if isinstance(cell, Trial):
                            deliver({p: Finding([cell]) for e in entries for p in e.positions})
                            continue
                        keeping = keepers.submit(
                            self._keep, entries, cell, lease.pop_all(), trials, deliver
                        )
                    held[keeping] = recipe.lock.id
                while wait_for_one():
                    pass
            except BaseException:
                commands.cancelled.set()
                raise

    def _is_ahead(self, held: list[str], recipe: Recipe) -> bool:
        """Whether enough is already prepared to keep every slot busy."""
        return len({*held, recipe.lock.id}) > self._jobs + 1 or len(held) > 2 * self._jobs + 2

    def ready(self, job: Job, lease: ExitStack) -> ReadyCell | Trial:
        """As `prepare`, for one job by itself."""
        if not isinstance(job.outcome, Recipe):
            return self._unbuilt(job.outcome)
        if refusal := self._runtime.refusal(Conditions(), job.outcome.ground):
            return Trial(Status.SKIPPED, "cannot-enforce", reason=refusal)
        return self.prepare(job.outcome, lease, lambda: False)

    def prepare(
        self, recipe: Recipe, lease: ExitStack, wait_for_room: Callable[[], bool]
    ) -> ReadyCell | Trial:
        """A cell that is ready until `lease` closes, or why there is none."""
        try:
            layers = self._builder.lease(recipe, lease, wait_for_room, self.gate.background)
            return self._extensions.added(recipe, self._runtime.prepare(layers, lease), lease)
        except (Incompatible, BuildFailed) as problem:
            return self._unbuilt(problem)
        except (HarnessError, OSError) as error:
            return error_trial(error)

    def _keep(
        self,
        entries: list[Pending],
        cell: ReadyCell,
        lease: ExitStack,
        pool: ThreadPoolExecutor,
        deliver: Deliver,
    ) -> None:
        """Hold a cell's layers until its last trial has ended."""

        def one_trial(entry: Pending) -> None:
            commands.check_cancelled()
            trial = self.tester.trial(entry.task, cell, alone=entry.alone)
            with self._mutex:
                entry.trials.append(trial)
                complete = len(entry.trials) == entry.wanted
            if complete:
                deliver(dict.fromkeys(entry.positions, Finding(self._with_history(entry))))

        with lease:
            missing = [entry for entry in entries for _ in range(entry.wanted - len(entry.trials))]
            futures = [pool.submit(one_trial, entry) for entry in missing]
            wait(futures)
        for future in futures:
            future.result()

    def _with_history(self, entry: Pending) -> list[Trial]:
        """A fresh pass does not hide that the very same trial has failed before."""
        stored = self._store.trials(entry.task.key) if self._options.fresh else []
        failures = sum(trial.status is Status.FAIL for trial in stored)
        if not failures or any(trial.status is not Status.PASS for trial in entry.trials):
            return entry.trials
        reason = f"the same trial has failed in {failures} of {len(stored)} stored runs"
        return [dataclasses.replace(trial, reason=reason) for trial in entry.trials]
