"""Running the jobs of a plan, and storing their results."""

import contextlib
import dataclasses
import os
import secrets
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from torchmatrix import axes
from torchmatrix.analysis.pipeline.plan import Plan
from torchmatrix.analysis.pipeline.project_name import project_name
from torchmatrix.analysis.pipeline.repeat import repeating
from torchmatrix.environments.resolve.environment import Root
from torchmatrix.environments.resolve.recipe import Job
from torchmatrix.execution.executors.local import LocalRunner
from torchmatrix.execution.executors.slurm.runner import SlurmContext, slurm_runner
from torchmatrix.execution.host import Host
from torchmatrix.execution.runtimes import choose_runtime, suited
from torchmatrix.execution.trial.runner import JobTrials, Runner
from torchmatrix.execution.trial.summary import summarize
from torchmatrix.execution.trial.task import Tasks
from torchmatrix.model.results import Result, Run, now
from torchmatrix.store import Store
from torchmatrix.util.digest import digest
from torchmatrix.util.errors import UsageError
from torchmatrix.util.progress import Progress


def start(plan: Plan, store: Store, progress: Progress) -> tuple[Run, LocalRunner]:
    """Return the record of a new run on this host, not stored yet, and its trials' runner."""
    request, host = plan.request, plan.host
    if plan.cluster:
        raise UsageError("this command works on this host only", "leave out --executor")
    live = any(recipe.environment.root is Root.HOST for recipe in plan.recipes)
    name = suited(request.runtime, plan.recipes, progress)
    runtime = choose_runtime(name, plan.builder, progress, live)
    if host.unused_gpus and request.options.device != "cpu":
        others = ", ".join(sorted({gpu.name for gpu in host.unused_gpus}))
        progress.note(f"using {host.gpus[0].name}, not {others}; choose with CUDA_VISIBLE_DEVICES")
    tasks = Tasks(plan.folder / f"snapshots-{secrets.token_hex(4)}", plan.leave_out, progress)
    runner = LocalRunner(host, runtime, plan.builder, store, tasks, request.options)
    return _record(plan, host, runtime.name), runner


@contextlib.contextmanager
def started(plan: Plan, store: Store, progress: Progress) -> Iterator[tuple[Run, Runner[Any]]]:
    """Yield a new run's record and its runner, like `start`, on the executor that was asked for.

    No cluster job of the run outlasts the `with` block.
    """
    if not plan.cluster:
        yield start(plan, store, progress)
        return
    request = plan.request
    runtime = suited(request.runtime, plan.recipes, progress)
    context = SlurmContext(
        plan.cluster, plan.builder, plan.planner.hardware, plan.host, runtime, plan.leave_out
    )
    with slurm_runner(context, plan.jobs, request.options, store, progress) as runner:
        yield _record(plan, runner.sites.only_host() or plan.host, runner.sites.runtime), runner


def _record(plan: Plan, host: Host, runtime: str) -> Run:
    left_out = plan.files.not_honoured({"-a": plan.jobs}, host.driver)
    return Run(
        secrets.token_hex(4),
        now(),
        host.to_json(),
        runtime,
        plan.request.options.device,
        len(plan.jobs),
        coverage=plan.coverage,
        not_honoured=[each.to_json() for each in left_out],
        project=project_name(plan.matrix),
    )


def execute(plan: Plan, store: Store, progress: Progress) -> Run:
    """Run a plan. Each result is in the store from the moment that it is known."""
    with started(plan, store, progress) as (run, runner):
        known, pending = runner.triage(plan.jobs)
        store.add_run(run)
        progress.expect(len(plan.jobs))

        def deliver(trials_by_job: Mapping[int, JobTrials], quietly: bool = False) -> None:
            results = {}
            for position, job_trials in trials_by_job.items():
                results[position] = result_of(plan, run, position, plan.jobs[position], job_trials)
            store.add_results(run.id, results)
            for result in results.values():
                progress.finished("" if quietly else announcement(result))

        deliver(known, quietly=True)
        runner.run(pending, deliver)
    finished = store.run(run.id)
    if left_out := {e.what: e.to_json() for result in finished.results for e in result.left_out}:
        named = [*run.not_honoured, *left_out.values()]
        store.add_run(finished := dataclasses.replace(finished, not_honoured=named))
    return finished


def result_of(plan: Plan, run: Run, position: int, job: Job, finding: JobTrials) -> Result:
    """Return a job's result as it is stored, with its id and the command that repeats it."""
    command, flags = repeating(plan, job, run.runtime), plan.request.flags
    result = summarize(
        job,
        finding.trials,
        plan.matrix.expect,
        reused=finding.reused,
        history=finding.history,
    )
    return dataclasses.replace(
        result,
        trial_key=finding.key,
        reused_runs=finding.recalled,
        command_key=digest(job.workload.command)[:12] if flags.script or flags.run else "",
        id=f"{run.id}.{position + 1}",
        command=f"cd {shlex.quote(os.fspath(Path.cwd()))} && {command}",
    )


def announcement(result: Result) -> str:
    """Return the line of progress that announces a result."""
    cell = {axis: result.stack[axis] for axis in ("torch", *result.asked) if axis in result.stack}
    took = "" if result.seconds is None else f" ({result.seconds:.1f} s)"
    return f"{result.status:5} {result.workload} on {axes.label(cell)}{took}"
