"""Running one upgrade from start to end, and storing it as a run."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from torchmatrix import axes
from torchmatrix.analysis import pipeline
from torchmatrix.analysis.bisect.between import bisect_between
from torchmatrix.analysis.upgrade.document import Entry, document
from torchmatrix.analysis.upgrade.pairs import Pair, Values
from torchmatrix.analysis.upgrade.sides import (
    MOST_RUNS_ALONE,
    SECONDS,
    Limits,
    Side,
    directed,
    looks_slower,
    shifts,
)
from torchmatrix.analysis.upgrade.sorting import REGRESSED, sort_pair
from torchmatrix.analysis.upgrade.suites import changed_tests
from torchmatrix.environments.resolve.recipe import Job
from torchmatrix.execution.trial.runner import JobTrials, Pending, Runner
from torchmatrix.execution.trial.summary import readings_alone
from torchmatrix.model.reports.parsing import from_json
from torchmatrix.model.reports.upgrade import BisectSummary
from torchmatrix.model.results import Run, Status, Trial
from torchmatrix.store import Store
from torchmatrix.util.errors import UsageError
from torchmatrix.util.progress import Progress

# Four against four tell a change from chance, and twenty against twenty a rate of a quarter.
USUAL_RUNS, _WHERE_DIFFERENT, _WHERE_FLAKY, _TIMED_RUNS = 3, 4, 20, 3


class _Trials:
    """Runs and keeps the trials of every job, and adds more in rounds where they are needed."""

    def __init__(
        self, plan: pipeline.Plan, run: Run, runner: Runner[Any], progress: Progress
    ) -> None:
        self._plan = plan
        self._run = run
        self._runner = runner
        self._progress = progress
        self._positions = {id(job): position for position, job in enumerate(plan.jobs)}
        self._trials_by_job, pending = runner.triage(plan.jobs)
        self._execute(pending)

    def side(self, job: Job | None) -> Side | None:
        if job is None:
            return None
        position = self._positions[id(job)]
        job_trials = self._trials_by_job[position]
        result = pipeline.result_of(self._plan, self._run, position, job, job_trials)
        # The machine may have been faster or slower on another day, so stored speeds do not count.
        readings = readings_alone(job_trials.trials[job_trials.recalled :], result.better)
        return Side(dataclasses.replace(result, readings_alone=readings), job_trials.trials)

    def settle(self, pairs: Sequence[Pair], limits: Limits) -> None:
        """Rerun the pairs whose sides differ, and time those that look slower by themselves."""

        def both() -> list[list[tuple[Job, Side]]]:
            jobs = ((pair.before, pair.after) for pair in pairs if pair.before and pair.after)
            return [[(job, side) for job in two if (side := self.side(job))] for two in jobs]

        for _ in range(2):
            needed = [(two, runs_needed(two[0][1], two[1][1], limits)) for two in both()]
            self._add([(job, runs - side.result.runs) for two, runs in needed for job, side in two])
        # In turns, so that a machine that slows down meanwhile slows both sides.
        for _ in range(MOST_RUNS_ALONE):
            lacking = [two for two in both() if needs_run_alone(two[0][1], two[1][1], limits)]
            self._add([(job, 1) for two in lacking for job, _ in two], alone=True)
        slow = [two for two in both() if needs_timing(two[0][1], two[1][1], limits)]
        self._add(
            [(job, _TIMED_RUNS - len(side.readings(SECONDS))) for two in slow for job, side in two],
            alone=True,
        )

    def _add(self, more: Sequence[tuple[Job, int]], alone: bool = False) -> None:
        """Run the given number of further trials of each job, if the job can run at all."""
        pending = []
        for job, number in more:
            position = self._positions[id(job)]
            trials, task = list(self._trials_by_job[position].trials), self._runner.task(job)
            if number > 0 and not isinstance(task, Trial) and all(t.status.ran for t in trials):
                wanted, recalled = len(trials) + number, self._trials_by_job[position].recalled
                pending.append(Pending(task, trials, wanted, [position], alone, recalled))
        self._execute(pending)

    def _execute(self, pending: Sequence[Pending]) -> None:
        def deliver(trials_by_job: Mapping[int, JobTrials]) -> None:
            for position, job_trials in trials_by_job.items():
                self._trials_by_job[position] = job_trials
                result = pipeline.result_of(
                    self._plan, self._run, position, self._plan.jobs[position], job_trials
                )
                self._progress.finished(pipeline.announcement(result))

        self._progress.expect(sum(len(entry.positions) for entry in pending))
        self._runner.run(pending, deliver)


def run_upgrade(
    plan: pipeline.Plan,
    pairs: Sequence[Pair],
    ends: tuple[Values, Values],
    limits: Limits,
    bisect: bool,
    store: Store,
    progress: Progress,
) -> Run:
    """Run both sides until it is clear what became of each workload."""
    pairs = [Pair(p.cell, _repeated(plan, p.before), _repeated(plan, p.after)) for p in pairs]
    plan = dataclasses.replace(plan, jobs=[j for p in pairs for j in (p.before, p.after) if j])
    if any(axes.is_slurm_place(axis) for end in ends for axis in end):
        # Firmware, a power cap or a new container runtime leaves a node looking as it did.
        options = dataclasses.replace(plan.request.options, fresh=True)
        plan = dataclasses.replace(plan, request=dataclasses.replace(plan.request, options=options))
    with pipeline.started(plan, store, progress) as (record, runner):
        trials = _Trials(plan, record, runner, progress)
        trials.settle(pairs, limits)
    entries = []
    for pair in pairs:
        before, after = trials.side(pair.before), trials.side(pair.after)
        job = pair.after or pair.before
        assert job
        entry = Entry(job.workload.name, pair.cell, before, after, sort_pair(before, after, limits))
        # A search needs a side that never fails, or a test that never does.
        has_good_side = before and (not before.result.failures or before.result.tests)
        if bisect and entry.change.change == REGRESSED and has_good_side:
            entry.bisect = _bisected(plan, pair, entry, record.runtime, store, progress)
        entries.append(entry)
    sides = {"--from": [p.before for p in pairs], "--to": [p.after for p in pairs]}
    left_out = plan.files.not_honoured(
        {flag: list(filter(None, jobs)) for flag, jobs in sides.items()}, record.host["driver"]
    )
    left_out += plan.files.not_honoured({"-a": plan.jobs}, record.host["driver"])
    found = document(entries, [axes.label(end) for end in ends], record.device, limits, left_out)
    # Last, so that it and not one of its bisects is the latest run.
    store.add_run(dataclasses.replace(record, upgrade=found))
    store.add_results(
        record.id, {n: side.result for n, job in enumerate(plan.jobs) if (side := trials.side(job))}
    )
    return store.run(record.id)


def _repeated(plan: pipeline.Plan, job: Job | None) -> Job | None:
    if job is None or plan.request.flags.repeat:
        return job
    workload = dataclasses.replace(job.workload, repeat=max(job.workload.repeat, USUAL_RUNS))
    return dataclasses.replace(job, workload=workload)


def runs_needed(before: Side, after: Side, limits: Limits) -> int:
    """Return how many runs each side should have, in view of those so far."""
    statuses = {before.result.status, after.result.status}
    if not all(status.ran for status in statuses):
        return 0
    moved = shifts(before, after, dataclasses.replace(limits, slowdown=None))
    plain = (shift for shift in moved if shift.metric not in directed(before, after))
    is_noisy = any(shift.doubtful and shift.after is not None for shift in plain)
    if Status.FLAKY in statuses or after.result.failed_before or is_noisy:
        return _WHERE_FLAKY
    tests = changed_tests(before.result, after.result)
    return _WHERE_DIFFERENT if len(statuses) > 1 or (tests and tests.regressed) else 0


def needs_timing(before: Side, after: Side, limits: Limits) -> bool:
    """Return whether the running times of both sides have to be taken alone."""
    is_stale = limits.slowdown is not None and (
        before.result.reused_runs or after.result.reused_runs
    )
    return bool(is_stale) or looks_slower(before, after, limits, crowded_too=True)


def needs_run_alone(before: Side, after: Side, limits: Limits) -> bool:
    """Return whether both sides need another run with the machine to themselves.

    This is for metrics that say whether higher or lower is better. A few runs show that none got
    worse, but it takes more to be sure that one did.
    """
    if not (names := directed(before, after)):
        return False
    runs = min(len(s.result.readings_alone.get(n, ())) for s in (before, after) for n in names)
    moved = [shift for shift in shifts(before, after, limits) if shift.metric in names]
    if any(shift.doubtful and shift.after is not None for shift in moved):
        return runs < MOST_RUNS_ALONE
    return runs < (2 * _TIMED_RUNS if any(shift.over for shift in moved) else _TIMED_RUNS)


def _bisected(
    plan: pipeline.Plan, pair: Pair, entry: Entry, runtime: str, store: Store, progress: Progress
) -> BisectSummary:
    assert pair.before and pair.after
    over = next((shift.metric for shift in entry.change.shifts if shift.over), None)
    try:
        run = bisect_between(plan, pair.before, pair.after, runtime, store, progress, over)
    except UsageError as error:
        return BisectSummary(None, "inconclusive", error.message, [])
    return from_json(BisectSummary, {**(run.bisect or {}), "id": run.id})
