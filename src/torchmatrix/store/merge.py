"""Merging runs from any hosts into one table, with the GPU and the driver as axes."""

import dataclasses
from collections.abc import Hashable, Iterable, Sequence

from torchmatrix import axes
from torchmatrix.model import standing
from torchmatrix.model.results import Result, Run, Status
from torchmatrix.store import Store
from torchmatrix.util.errors import UsageError

ALL = "all"
HOST_AXES = ("gpu", "driver")


def chosen_run(store: Store, names: Sequence[str]) -> Run:
    """Return one stored run, or several merged. The name "all" stands for every plain run."""
    if len(names) <= 1 and ALL not in names:
        return store.run(names[0] if names else None)
    runs = [store.run(name) for name in names if name != ALL]
    for run in runs:
        if not run.is_plain:
            raise UsageError(f"run {run.id} is a bisect or an upgrade", "report it by itself")
    if ALL in names:
        runs = [run for run in store.runs() if run.is_plain]
    if not runs:
        raise UsageError("the store has no run of a matrix", "run `torchmatrix run`, or import one")
    return merged({run.id: run for run in runs}.values())


def merged(runs: Iterable[Run]) -> Run:
    """Merge runs into one, in which `model.standing` chooses the result of each cell."""
    runs = sorted(runs, key=lambda run: run.date)
    cells: dict[Hashable, list[tuple[Result, Run]]] = {}
    for run in runs:
        for result in (on_host_axes(each, run) for each in run.results):
            cells.setdefault(_cell(result), []).append((result, run))
    lacking = {r.id for run in runs if run.device == "gpu" for r in run.results if r.missed_gpu}
    results = tuple(_telling(standing.latest_of_each_place(c), lacking) for c in cells.values())
    missing = max(_missing(run, runs[number + 1 :]) for number, run in enumerate(runs))
    notes = [*dict.fromkeys(run.coverage for run in runs if run.coverage)]
    return Run(
        id=ALL,
        date=runs[-1].date,
        host=runs[-1].host,
        runtime=", ".join(dict.fromkeys(run.runtime for run in runs)),
        device="gpu" if any(result.id in lacking for result in results) else "auto",
        planned=len(results) + missing,
        results=results,
        coverage=" ".join(notes) or None,
        merged=[{"id": run.id, "date": run.date, "runtime": run.runtime} for run in runs],
        not_honoured=list({str(e): e for run in runs for e in run.not_honoured}.values()),
        project=", ".join(dict.fromkeys(run.project for run in runs if run.project)) or None,
    )


def on_host_axes(result: Result, run: Run) -> Result:
    """Return a result with its host set, and with that host's GPU and driver among its axes."""
    host = run.host_of(result)
    gpu = ", ".join(dict.fromkeys(host["gpus"]))
    more = dict(zip(HOST_AXES, (gpu or axes.NONE, host["driver"] or axes.NONE), strict=True))
    return dataclasses.replace(
        result, host=host, asked={**result.asked, **more}, stack={**result.stack, **more}
    )


def _cell(result: Result) -> Hashable:
    named = {"torch", "glibc", *result.asked}
    return result.workload, *((axis, result.stack.get(axis)) for axis in sorted(named))


def _missing(run: Run, later: Sequence[Run]) -> int:
    """Return how many results an interrupted run lacks, unless a later run makes up for them.

    Which results it lacks is not known, so only a complete run of the same cells on the same host
    does that.
    """
    if len(run.results) >= run.planned:
        return 0
    cells = set(map(_cell, run.results))
    for other in later:
        is_whole = len(other.results) >= max(other.planned, run.planned)
        same_host = other.host["name"] == run.host["name"]
        if is_whole and same_host and cells <= set(map(_cell, other.results)):
            return 0
    return run.planned - len(run.results)


def _telling(results: list[Result], lacking: set[str]) -> Result:
    """Return the result that stands for a cell, noting in its reason if another disagrees.

    `lacking` has the ids of results that insisted on a GPU and had none. A pass on the CPU does not
    stand in for one of those.
    """
    results.sort(key=lambda result: result.date, reverse=True)
    worst, saying = standing.worst(results), [result for result in results if result.status.tells]
    if worst.status is Status.PASS and worst.device != "gpu":
        return next((result for result in results if result.id in lacking), worst)
    if not (other := next((r for r in saying if r.status is not worst.status), None)):
        return worst
    where = f"{(other.host or {})['name']}, {other.device}"
    reason = f"{worst.reason or ''} Result {other.id} disagrees: {other.status} ({where})."
    return dataclasses.replace(worst, reason=reason.strip())
