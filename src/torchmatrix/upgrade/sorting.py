"""What became of one workload between two stacks. Nothing is run here."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from torchmatrix.diagnose import Diagnosis, same_failure
from torchmatrix.results import Result, Status, Trial
from torchmatrix.search.question import Tolerance
from torchmatrix.spec import axes
from torchmatrix.units import count

REGRESSED, NOT_TESTED, FLAKY = "regressed", "not-tested", "flaky"
STILL_FAILING, FIXED, UNCHANGED = "still-failing", "fixed", "unchanged"
ORDER = (REGRESSED, NOT_TESTED, FLAKY, STILL_FAILING, FIXED, UNCHANGED)
SECONDS = "seconds"
_BY_CHANCE = 0.05
_LEAST_DRIFT = 1e-6
_LEAST_SLOWDOWN, _LEAST_SECONDS = 0.2, 0.25


@dataclass(frozen=True)
class Side:
    """A result, and the trials behind it where those are at hand."""

    result: Result
    trials: Sequence[Trial] = ()

    def readings(self, name: str, crowded_too: bool = False) -> list[float]:
        """Of its passes. One that is not finite is infinite."""
        passes = [t for t in self.trials or [self.result] if t.status is Status.PASS]
        if name == SECONDS and name not in self.result.metrics:
            return [t.seconds for t in passes if t.seconds and (crowded_too or not t.crowded)]
        values = (trial.metrics[name] for trial in passes if name in trial.metrics)
        return [math.inf if value is None else value for value in values]


@dataclass(frozen=True)
class Limits:
    """Beyond these, drift and slowdown are regressions; with none they are only reported."""

    drift: Tolerance | None = None
    slowdown: float | None = None


@dataclass(frozen=True)
class Shift:
    """A metric's medians, None where one is not finite. `over` says that it breaks a limit."""

    metric: str
    before: float | None
    after: float | None
    over: bool


@dataclass(frozen=True)
class Change:
    """`doubtful` is for a failure that may be new, which no verdict can call safe."""

    change: str
    reason: str | None = None
    shifts: Sequence[Shift] = field(default_factory=list)
    doubtful: bool = False


def sort_pair(before: Side | None, after: Side | None, limits: Limits) -> Change:
    """A side is None where its run did not have the workload."""
    for name, side in (("after", after), ("before", before)):
        if side is None or side.result.status in (Status.SKIPPED, Status.ERROR):
            why = f"{side.result.status}: {side.result.reason}" if side else "it is not in that run"
            return Change(NOT_TESTED, f"{name}, {why}")
    assert before and after
    old, new = before.result, after.result
    moved = {
        axis for axis in {*old.asked, *new.asked} if old.asked.get(axis) != new.asked.get(axis)
    }
    if moved & set(axes.PLACES) and old.host and new.host and old.host["name"] == new.host["name"]:
        return Change(NOT_TESTED, f"both sides ran on {old.host['name']}; compare nodes instead")
    if Status.FLAKY in (old.status, new.status) and old.runs and new.runs:
        return _flaky(old, new)
    if new.status is not Status.PASS:
        if old.status in (Status.PASS, Status.FLAKY):
            return Change(REGRESSED)
        if new.status is Status.FLAKY:
            return Change(FLAKY, f"failed {new.failures} of {count(new.runs, 'run')}")
        return _still_failing(old, new)
    if old.status is not Status.PASS:
        return Change(FIXED)
    if old.device == "gpu" and new.device != "gpu":
        return Change(
            REGRESSED if new.id.split(".")[0] == old.id.split(".")[0] else NOT_TESTED,
            "it ran on a GPU before, and on the CPU after",
        )
    shifts = list(_shifts(before, after, limits))
    if over := [shift.metric for shift in shifts if shift.over]:
        return Change(REGRESSED, f"it passes, but its {', '.join(over)} is not acceptable", shifts)
    if gone := [name for name in old.metrics if name not in new.metrics]:
        return Change(NOT_TESTED, f"it passes, but no longer reports {', '.join(gone)}", shifts)
    return Change(UNCHANGED, shifts=shifts)


def _still_failing(old: Result, new: Result) -> Change:
    """A new failure can hide behind an old one."""
    before, after = (Diagnosis(str(r.kind), r.root or r.reason or "") for r in (old, new))
    if not same_failure(before, after):
        reason = f"it fails differently; before, {before.kind}: {before.root}"
        return Change(STILL_FAILING, reason, doubtful=True)
    return Change(STILL_FAILING, f"in all of {count(new.runs, 'run')}" if new.runs else None)


def _flaky(old: Result, new: Result) -> Change:
    rates = f"{old.failures} of {old.runs} runs failed before, {new.failures} of {new.runs} after"
    if chance_of_rise(old, new) < _BY_CHANCE:
        return Change(REGRESSED, rates)
    if not new.failures and chance_of_rise(new, old) < _BY_CHANCE:
        return Change(FIXED, rates)
    return Change(FLAKY, rates, doubtful=not old.failures or new.failures == new.runs)


def chance_of_rise(old: Result, new: Result) -> float:
    """Fisher's exact test: that equal rates would put this many of the failures on the new side."""
    failures = old.failures + new.failures
    ways = (
        math.comb(new.runs, k) * math.comb(old.runs, failures - k)
        for k in range(new.failures, failures + 1)
    )
    return sum(ways) / math.comb(old.runs + new.runs, failures)


def looks_slower(before: Side, after: Side, limits: Limits, crowded_too: bool) -> bool:
    """By a margin that start-up noise does not reach, in every run."""
    old, new = (side.readings(SECONDS, crowded_too) for side in (before, after))
    if not old or not new:
        return False
    least = _LEAST_SLOWDOWN if limits.slowdown is None else min(limits.slowdown, _LEAST_SLOWDOWN)
    lost = statistics.median(new) - statistics.median(old)
    return lost > max(_LEAST_SECONDS, least * statistics.median(old)) and (
        crowded_too or min(new) > max(old)
    )


def _shifts(before: Side, after: Side, limits: Limits) -> Iterator[Shift]:
    metrics: Mapping[str, object] = before.result.metrics
    for name in metrics:
        old, new = before.readings(name), after.readings(name)
        if not old or not new:
            continue
        centre, other = statistics.median(old), statistics.median(new)
        if math.isinf(centre) != math.isinf(other):
            finite = [None if math.isinf(value) else value for value in (centre, other)]
            yield Shift(name, finite[0], finite[1], over=math.isinf(other))
        elif min(new) > max(old) or max(new) < min(old):
            moved, drift = abs(other - centre), limits.drift
            over = drift is not None and moved > drift.amount * (
                abs(centre) if drift.relative else 1
            )
            if over or moved > _LEAST_DRIFT * abs(centre):
                yield Shift(name, centre, other, over)
    if SECONDS not in metrics and looks_slower(before, after, limits, crowded_too=False):
        centre, other = (statistics.median(side.readings(SECONDS)) for side in (before, after))
        over = limits.slowdown is not None and other > centre * (1 + limits.slowdown)
        yield Shift(SECONDS, centre, other, over)
