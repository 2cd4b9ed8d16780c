"""The stages put together: Matrix -> jobs -> layers -> trials -> results in the store."""

import contextlib
import dataclasses
import json
import os
import secrets
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchmatrix import commands, resources
from torchmatrix.errors import UsageError
from torchmatrix.host import check_platform, detect_host
from torchmatrix.layers.builder import Builder
from torchmatrix.progress import Progress
from torchmatrix.resolve.lock import Lock
from torchmatrix.resolve.planner import Planner
from torchmatrix.resolve.projects import Projects
from torchmatrix.resolve.recipe import Job, Recipe
from torchmatrix.resolve.stacks import Stacks
from torchmatrix.results import Result, Run, now
from torchmatrix.runtimes import AUTO, check_runtime_name, choose_runtime
from torchmatrix.runtimes.engine import read_image_glibc
from torchmatrix.settings import Settings
from torchmatrix.sources import Sources
from torchmatrix.spec import axes
from torchmatrix.spec.files import read_text
from torchmatrix.spec.flags import Flags, build_matrix
from torchmatrix.spec.matrix import Matrix
from torchmatrix.store import Store
from torchmatrix.text import without_credentials
from torchmatrix.trial.runner import Finding, Options, Runner
from torchmatrix.trial.summary import summarize
from torchmatrix.trial.task import Tasks
from torchmatrix.workspace import sweep, workspace

DEFAULT_RESULTS = Path("results")


@dataclass(frozen=True)
class Request:
    """One command's worth of work. `lock` is a stored lock's id, or a lock file."""

    flags: Flags
    options: Options = Options()  # noqa: RUF009
    runtime: str = AUTO
    results: Path = DEFAULT_RESULTS
    index: str | None = None
    refresh: bool = False
    cell: str | None = None
    lock: str | None = None


@dataclass(frozen=True)
class Plan:
    """A request and the means to resolve it. `folder` is scratch space that lasts as long."""

    request: Request
    matrix: Matrix
    sources: Sources
    planner: Planner
    builder: Builder
    folder: Path
    leave_out: tuple[Path, ...]
    jobs: Sequence[Job] = ()

    @property
    def recipes(self) -> list[Recipe]:
        """Each distinct cell that can be installed."""
        return list(
            {j.outcome.key: j.outcome for j in self.jobs if isinstance(j.outcome, Recipe)}.values()
        )


@contextlib.contextmanager
def planned(request: Request, progress: Progress) -> Iterator[Plan]:
    """Check a request, and resolve all its jobs."""
    with opened(request, progress) as plan:
        with progress.working("resolving"):
            jobs = plan.planner.plan(plan.matrix, request.cell)
        yield dataclasses.replace(plan, jobs=jobs)


@contextlib.contextmanager
def opened(request: Request, progress: Progress) -> Iterator[Plan]:
    """A plan with no jobs yet. Wrong usage is found before the network or engine is needed."""
    commands.cancelled.clear()
    check_platform()
    check_runtime_name(request.runtime)
    matrix = build_matrix(request.flags)
    settings = Settings.load(request.index, request.refresh)
    replay = _read_lock(request.lock, request.results) if request.lock else None
    sources = Sources.open(settings)
    builder = Builder(sources, read_image_glibc, progress)
    sweep(settings.cache)
    results = request.results.resolve()
    # Writing a report there must not void the trials of a workload whose folder holds it.
    reports = (path for suffix in ("md", "html") for path in results.glob(f"*.{suffix}"))
    leave_out = (results / "local", *reports, settings.cache)
    with workspace(settings.cache) as folder:
        projects = Projects(sources, folder / "projects", leave_out)
        planner = Planner(sources, Stacks(sources, projects, builder.interpreter, replay))
        yield Plan(request, matrix, sources, planner, builder, folder, leave_out)


def start(plan: Plan, store: Store, progress: Progress) -> tuple[Run, Runner]:
    """The record of a new run on this host, not stored yet, and what runs its trials."""
    request, host = plan.request, detect_host()
    runtime = choose_runtime(request.runtime, plan.builder, progress)
    tasks = Tasks(host, runtime.name, plan.folder / "snapshots", plan.leave_out, progress)
    runner = Runner(host, runtime, plan.builder, store, tasks, request.options)
    run = Run(
        secrets.token_hex(4),
        now(),
        host.to_json(),
        runtime.name,
        request.options.device,
        len(plan.jobs),
    )
    return run, runner


def execute(plan: Plan, store: Store, progress: Progress) -> Run:
    """Run a plan. Each result is in the store from the moment that it is known."""
    run, runner = start(plan, store, progress)
    known, pending = runner.triage(plan.jobs)
    store.add_run(run)
    progress.expect(len(plan.jobs))

    def deliver(findings: Mapping[int, Finding], quietly: bool = False) -> None:
        results = {}
        for position, finding in findings.items():
            results[position] = result_of(plan, run, position, plan.jobs[position], finding)
        store.add_results(run.id, results)
        for result in results.values():
            progress.finished("" if quietly else _announcement(result))

    deliver(known, quietly=True)
    runner.run(pending, deliver)
    return store.run(run.id)


def result_of(plan: Plan, run: Run, position: int, job: Job, finding: Finding) -> Result:
    """As it is stored, with its id and the command that repeats it."""
    command = repeating(plan, job, run.runtime)
    return dataclasses.replace(
        summarize(job, finding.trials, plan.matrix.expect, reused=finding.reused),
        id=f"{run.id}.{position + 1}",
        command=f"cd {shlex.quote(os.fspath(Path.cwd()))} && {command}",
    )


def _announcement(result: Result) -> str:
    cell = {axis: result.stack[axis] for axis in ("torch", *result.asked) if axis in result.stack}
    took = "" if result.seconds is None else f" ({result.seconds:.1f} s)"
    return f"{result.status:5} {result.workload} on {axes.label(cell)}{took}"


def repeating(plan: Plan, job: Job, runtime: str, *, locked: bool = True) -> str:
    """The shell command that runs this one job again. Without its lock it works anywhere."""
    request, source = plan.request, plan.matrix.source
    if source and source.is_relative_to(resources.PACKAGE):
        source = None
    words, last = request.flags.for_workload(job.workload.name, source)
    if plan.matrix.source and not source:
        words.append("--only")
    recipe = job.outcome if isinstance(job.outcome, Recipe) else None
    for axis in axes.ordered({"torch", "glibc", *job.asked}):
        spelled = job.asked.get(axis, "").strip().lower()
        value = (
            spelled
            if spelled in (axes.HOST, axes.BUNDLED) and axes.is_version_axis(axis)
            else job.stack[axis]
        )
        if spelled.startswith("==") and axis.startswith(("torch", "pkg.")) and not locked:
            value = f"=={value}"
        words += ["-a", axes.assignment(axis, value)]
    if recipe and locked:
        words += ["--lock", recipe.lock.id]
    elif recipe and "python" not in job.asked:
        words += ["-a", f"python={recipe.lock.python_minor}"]
    words += ["--runtime", runtime, "--fresh"]
    if request.options.device != "auto":
        words += ["--device", request.options.device]
    if request.index:
        words += ["--index", without_credentials(request.index)]
    if request.results != DEFAULT_RESULTS:
        words += ["--results", str(request.results)]
    return f"torchmatrix run {shlex.join([*words, *last])}"


def _read_lock(name: str, results: Path) -> Lock:
    if not Path(name).is_file():
        with contextlib.closing(Store(results, create=False)) as store:
            return store.lock(name)
    try:
        return Lock.from_json(json.loads(read_text(Path(name)))).checked()
    except (ValueError, KeyError, TypeError):
        raise UsageError(f"{name} is not a lock", "`torchmatrix show --lock` writes one") from None
