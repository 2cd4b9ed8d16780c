"""Classifying a workload as regressed, fixed and so on, from its results before and after.

Nothing is run here.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field

from torchmatrix import axes
from torchmatrix.analysis.search.rate import chance_of_excess
from torchmatrix.analysis.upgrade.sides import (
    BY_CHANCE,
    SECONDS,
    Limits,
    Shift,
    Side,
    looks_slower,
    shifts,
)
from torchmatrix.analysis.upgrade.suites import changed_tests
from torchmatrix.model import standing
from torchmatrix.model.reports.upgrade import ChangedTests
from torchmatrix.model.results import Result, Status
from torchmatrix.util.units import count

__all__ = ["SECONDS", "Change", "Limits", "Shift", "Side", "looks_slower", "sort_pair"]

REGRESSED, NOT_TESTED, FLAKY = "regressed", "not-tested", "flaky"
STILL_FAILING, FIXED, UNCHANGED = "still-failing", "fixed", "unchanged"
ORDER = (REGRESSED, NOT_TESTED, FLAKY, STILL_FAILING, FIXED, UNCHANGED)


@dataclass(frozen=True)
class Change:
    """What became of a workload: `change` is one of the words in ORDER.

    `doubtful` marks a failure that may be new, with which the upgrade cannot be called safe.
    """

    change: str
    reason: str | None = None
    shifts: Sequence[Shift] = field(default_factory=list)
    doubtful: bool = False


def sort_pair(before: Side | None, after: Side | None, limits: Limits) -> Change:
    """Classify a workload from its two sides. A side is None if its run lacked the workload."""
    for name, side in (("after", after), ("before", before)):
        if side is None or side.result.status in (Status.SKIPPED, Status.ERROR):
            why = f"{side.result.status}: {side.result.reason}" if side else "it is not in that run"
            return Change(NOT_TESTED, f"{name}, {why}")
    assert before and after
    old, new = before.result, after.result
    moved = {
        axis for axis in {*old.asked, *new.asked} if old.asked.get(axis) != new.asked.get(axis)
    }
    if (
        any(map(axes.is_slurm_place, moved))
        and old.host
        and new.host
        and old.host["name"] == new.host["name"]
    ):
        return Change(NOT_TESTED, f"both sides ran on {old.host['name']}; compare nodes instead")
    if None not in (old.command_key, new.command_key) and old.command_key != new.command_key:
        return Change(NOT_TESTED, "the two runs gave it different commands")
    change = _by_status(old, new)
    if tests := changed_tests(old, new):
        change = _by_tests(tests, old, new, change)
    if change.change == REGRESSED or not new.status.ran:
        return change
    if old.status.ran and standing.is_weaker(new, old):
        return _on_a_lower_tier(old, new)
    if change.change == UNCHANGED and (new.tests_passed or 0) < (old.tests_passed or 0):
        counts = f"{old.tests_passed} of its tests passed before, and {new.tests_passed or 0} after"
        return Change(NOT_TESTED, counts)
    return _with_metrics(change, before, after, limits) if new.runs > new.failures else change


def chance_of_rise(old: Result, new: Result) -> float:
    """Return the chance that equal failure rates put this many of the failures on the new side.

    This is Fisher's exact test, one-sided.
    """
    return chance_of_excess((new.failures, new.runs), (old.failures, old.runs))


def _by_status(old: Result, new: Result) -> Change:
    if new.failed_before:
        return Change(FLAKY, new.reason, doubtful=True)
    if Status.FLAKY in (old.status, new.status) and old.runs and new.runs:
        return _flaky(old, new)
    if new.status is not Status.PASS:
        if old.status in (Status.PASS, Status.FLAKY):
            return Change(REGRESSED)
        if new.status is Status.FLAKY:
            rate = f"failed {new.failures} of {count(new.runs, 'run')}"
            return Change(FLAKY, rate, doubtful=True)
        doubt = _doubt_about_failures(old, new)
        always = f"in all of {count(new.runs, 'run')}" if new.runs else None
        return Change(STILL_FAILING, doubt or always, doubtful=bool(doubt))
    if old.status.failed and standing.is_lucky(new, old):
        return Change(FLAKY, "the very same trial failed before, and passed after", doubtful=True)
    return Change(UNCHANGED if old.status is Status.PASS else FIXED)


def _by_tests(tests: ChangedTests, old: Result, new: Result, by_status: Change) -> Change:
    """Classify a suite by what became of its tests, where that says more than its status does."""

    def some(ids: Sequence[str]) -> str:
        return ids[0] + (f" and {count(len(ids) - 1, 'other test')}" if ids[1:] else "")

    if by_status.change == REGRESSED:
        return by_status
    if tests.regressed:
        return Change(REGRESSED, f"{some(tests.regressed)} passed before")
    if tests.not_tested:
        return Change(NOT_TESTED, f"{some(tests.not_tested)} ran before, and not after")
    if by_status.change == FLAKY:
        return by_status
    if tests.new_failures:
        kind = STILL_FAILING if new.status.failed else FLAKY
        return Change(kind, f"{some(tests.new_failures)} failed in a new way", doubtful=True)
    known = [*tests.still_failing, *tests.flaky]
    # A crash can end a suite after its last test, and then no test has that failure.
    is_only_tests = new.tests and not new.tests.get("other_steps")
    if (
        by_status.change == STILL_FAILING
        and known
        and is_only_tests
        and _ending(old) == _ending(new)
    ):
        return Change(STILL_FAILING, f"{some(known)} failed before too, and no other test fails")
    return by_status


def _ending(result: Result) -> tuple[object, ...]:
    return result.signal, result.ending, result.kind == "hang"


def _flaky(old: Result, new: Result) -> Change:
    rates = f"{old.failures} of {old.runs} runs failed before, {new.failures} of {new.runs} after"
    if chance_of_rise(old, new) < BY_CHANCE:
        return Change(REGRESSED, rates)
    if not new.failures and chance_of_rise(new, old) < BY_CHANCE:
        return Change(FIXED, rates)
    if old.failures and (doubt := _doubt_about_failures(old, new)):
        return Change(FLAKY, f"{rates}; {doubt}", doubtful=True)
    return Change(FLAKY, rates, doubtful=not old.failures or new.failures == new.runs)


def _doubt_about_failures(old: Result, new: Result) -> str | None:
    """Return why a new failure may be behind an old one, or in its place."""
    known = old.distinct_failures
    for failure in new.distinct_failures:
        if not any(map(failure.is_same, known)):
            place = f" at {known[0].site.place}" if known[0].site.place else ""
            return f"it fails differently; before, {known[0].kind}: {known[0].root}{place}"
    if new.status.failed and (old.tests_passed, new.tests_passed) != (None, None):
        hidden = "another step" if old.tests and new.tests else "a test"
        return f"its suite fails on both sides, so {hidden} that newly fails would not show"
    return None


def _on_a_lower_tier(old: Result, new: Result) -> Change:
    if new.device == "gpu":
        return Change(NOT_TESTED, "it ran on as many GPUs as it needs before, and on fewer after")
    # Within one run both sides were offered the same GPUs, so it is the stack that left them.
    left = old.status is Status.PASS and new.id.split(".")[0] == old.id.split(".")[0]
    return Change(REGRESSED if left else NOT_TESTED, "it ran on a GPU before, and on the CPU after")


def _with_metrics(change: Change, before: Side, after: Side, limits: Limits) -> Change:
    """Reclassify a workload by its metrics, if it passed at least once after the change."""
    was, now = before.result.better, after.result.better
    if turned := [name for name in was if now.get(name, was[name]) != was[name]]:
        why = f"it passes, but the two sides disagree on whether a higher {turned[0]} is better"
        return Change(NOT_TESTED, why)
    moved = list(shifts(before, after, limits))
    if over := [shift.metric for shift in moved if shift.over]:
        return Change(REGRESSED, f"it passes, but its {', '.join(over)} is not acceptable", moved)
    gone = [
        n for n in before.result.metrics if before.readings(n) and n not in after.result.metrics
    ]
    if gone:
        return Change(NOT_TESTED, f"it passes, but no longer reports {', '.join(gone)}", moved)
    if doubted := next((shift for shift in moved if shift.doubtful), None):
        problem = "is not finite" if doubted.after is None else "may be beyond the limit"
        kind = STILL_FAILING if change.change == FIXED else NOT_TESTED
        return Change(kind, f"it exits with 0, but its {doubted.metric} {problem}", moved, True)
    return dataclasses.replace(change, shifts=moved)
