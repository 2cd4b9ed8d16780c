"""Comparing two stored runs, result by result."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from torchmatrix import axes
from torchmatrix.analysis.upgrade.document import Entry, document
from torchmatrix.analysis.upgrade.sorting import (
    NOT_TESTED,
    REGRESSED,
    Change,
    Limits,
    Side,
    sort_pair,
)
from torchmatrix.axes import spelling
from torchmatrix.model.results import NotHonoured, Result, Run
from torchmatrix.util.errors import UsageError


def compare(before: Run, after: Run, limits: Limits) -> dict[str, Any]:
    """Return the upgrade report for two stored runs, as JSON.

    An axis that has one value in each run, and not the same one, is taken to be what changed.
    """
    for run in (before, after):
        if not run.is_plain:
            raise UsageError(f"run {run.id} is not a plain run", "compare takes two of `run`")
    named = axes.ordered({axis for run in (before, after) for r in run.results for axis in r.asked})
    seen = [{a: {_value(r, a) for r in run.results} for a in named} for run in (before, after)]
    varying = [axis for axis in named if any(len(values[axis]) > 1 for values in seen)]
    changed = [a for a in named if a not in varying and seen[0][a] != seen[1][a]]
    old, new = (
        _by(run.results, lambda r: (r.workload, *(_value(r, a) for a in varying)))
        for run in (before, after)
    )
    if not old.keys() & new.keys():
        raise UsageError(f"runs {before.id} and {after.id} have no workload and cell in common")
    entries = []
    for key in {**old, **new}:
        sides = [Side(results[key]) if key in results else None for results in (old, new)]
        result = new.get(key) or old[key]
        cell = {axis: value for axis in varying if (value := _value(result, axis))}
        change = sort_pair(sides[0], sides[1], limits)
        if key in old and key in new and _shares_trials(old[key], result, change):
            change = Change(NOT_TESTED, "the later run reused earlier trials; run it with --fresh")
        entries.append(Entry(result.workload, cell, sides[0], sides[1], change))
    ends = [
        ", ".join(
            [
                f"run {run.id} of {run.date[:16].replace('T', ' ')}",
                *_host(run, other),
                *(f"{a}={v}" for a in changed for v in values[a] if v),
            ]
        )
        for run, other, values in ((before, after, seen[0]), (after, before, seen[1]))
    ]
    # Ignored files are weighed with the results that name them.
    ignored = {name for run in (before, after) for r in run.results for name in r.ignored_files}
    entered = (each for run in (before, after) for each in run.not_honoured)
    left_out = [NotHonoured(e["what"], e["why"]) for e in entered if e["what"] not in ignored]
    found = document(entries, ends, after.device, limits, left_out)
    unfinished = [run.id for run in (before, after) if len(run.results) < run.planned]
    if unfinished and found["verdict"] != "regressed":
        found["verdict"] = "incomplete"
        found["missing_evidence"] += [f"run {name} is unfinished" for name in unfinished]
    return found


def _shares_trials(old: Result, new: Result, change: Change) -> bool:
    """Return whether the later result rests on trials of the earlier one, in whole or in part."""
    if new.log and old.log == new.log:
        return True
    return bool(new.reused_runs) and old.trial_key == new.trial_key and change.change != REGRESSED


def _value(result: Result, axis: str) -> str | None:
    """Return the value of an axis by which a result is paired with one of the other run.

    That is the value as spelled, so that `latest` is paired with `latest`. A range stands for
    several versions, so there the resolved version is used.
    """
    if axis not in result.asked:
        return None
    spelled = spelling.normal_value(axis, result.asked[axis])
    return (
        result.stack.get(axis) if axes.is_software(axis) and axes.is_specifier(spelled) else spelled
    )


def _by(results: Sequence[Result], key: Callable[[Result], Hashable]) -> dict[Hashable, Result]:
    """Index the results by key. If two spellings of one cell share a key, a failure is kept."""
    return {key(r): r for r in sorted(results, key=lambda result: result.status.failed)}


def _host(run: Run, other: Run) -> list[str]:
    def seen(each: Run, key: str) -> str:
        hosts = [result.host for result in each.results if result.host] or [each.host]
        return " and ".join(sorted({str(host[key]) for host in hosts}))

    differing = (key for key in ("name", "kernel", "driver") if seen(run, key) != seen(other, key))
    return [f"{'host' if key == 'name' else key} {seen(run, key)}" for key in differing]
