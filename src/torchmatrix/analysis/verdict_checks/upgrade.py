"""Checking the evidence for the verdicts `safe` and `fixed`, in an upgrade or a comparison."""

import statistics
from collections.abc import Iterator, Sequence
from typing import Protocol

from torchmatrix.analysis.search.question import Tolerance
from torchmatrix.analysis.verdict_checks.passes import doubt_about_pass
from torchmatrix.model.results import TIERS, Result, Status, Trial
from torchmatrix.model.suites import SuiteRecord

# One failure in one run and then one pass is what any coin would give.
_FEWEST_RUNS_OF_A_FIX = 6
# By how much a metric that has a direction may get worse, unless the user says otherwise.
_WORSENING = 0.2


class Side(Protocol):
    """A workload's result before or after a change. `trials` is empty if they are not available."""

    @property
    def result(self) -> Result: ...
    @property
    def trials(self) -> Sequence[Trial]: ...


def doubts_about_safety(
    pairs: Sequence[tuple[Side | None, Side | None]],
    tolerance: Tolerance | None,
    slowdown: float | None = None,
) -> Iterator[str]:
    """Yield each piece of evidence that `safe` needs and that these results lack."""
    results = [after.result for _, after in pairs if after]
    if not any(r.status is Status.PASS or (r.tests and r.tests["passed"]) for r in results):
        yield "nothing passed after the change"
    compared = 0
    for before, after in pairs:
        if not (before and after and before.result.status.tells and after.result.status.tells):
            known = next(side.result for side in (after, before) if side)
            yield f"{known.workload} has no result on one side"
            continue
        moves = list(_metric_moves(before, after))
        compared += len(moves)
        doubts = [*_doubts_about_failures(before, after), *_doubts_about_passes(before, after)]
        for name, old, new in moves:
            better = after.result.better.get(name) or before.result.better.get(name)
            worse_by = {"higher": old - new, "lower": new - old, None: abs(new - old)}[better]
            margins = [abs(old) * (_WORSENING if slowdown is None else slowdown)] if better else []
            if tolerance:
                margins.append(tolerance.amount * (abs(old) if tolerance.relative else 1))
            if any(worse_by > margin for margin in margins):
                doubts.append(f"its median {name} went from {old:.7g} to {new:.7g}")
        yield from (f"{after.result.workload}: {doubt}" for doubt in doubts)
    if tolerance and not compared:
        yield "--tolerance had no metric to check"


def doubt_about_fix(before: Side, after: Side) -> str | None:
    """Return the reason why the workload cannot be called fixed, or None if it can."""
    old, new = before.result, after.result
    if new.status is not Status.PASS:
        return "it does not pass"
    same_trial = old.trial_key and old.trial_key == new.trial_key
    if same_trial and old.runs + new.runs < _FEWEST_RUNS_OF_A_FIX:
        return "the very same trial has failed before"
    return next(_doubts_about_passes(before, after), None)


def _doubts_about_failures(before: Side, after: Side) -> Iterator[str]:
    """Yield each sign that a failure is new, or that a new one could hide behind an old one."""
    old, new = before.result, after.result
    if old.tests and new.tests:
        yield from _doubts_about_tests(old.tests, new.tests)
        if new.status.failed and new.tests.get("other_steps"):
            yield "its suite fails on both sides, so another step that newly fails would not show"
        # Each test has been compared, so it does not matter which of them the log ends in.
        is_ended_alike = (old.signal, old.kind == "hang") == (new.signal, new.kind == "hang")
        if old.status is new.status is Status.FAIL and new.tests["failed"] and is_ended_alike:
            return
    known = [*old.distinct_failures, *(t.failure for t in before.trials if t.status.failed)]
    for failure in (*new.distinct_failures, *(t.failure for t in after.trials if t.status.failed)):
        if not any(map(failure.is_same, known)):
            yield f"this failure was not seen before: {failure.root}"
            return
    is_listed = old.tests and new.tests and old.tests["passed"]
    if new.status.failed and not is_listed and (old.tests_passed, new.tests_passed) != (None, None):
        yield "its suite fails on both sides, so a test that newly fails would not show"
    if old.runs > old.failures and new.runs == new.failures:
        yield "it passed before, and never after"


def _doubts_about_tests(old: SuiteRecord, new: SuiteRecord) -> Iterator[str]:
    """Yield the first test that passed before and does not now, and the first that newly fails."""
    passing = {case["id"] for case in new["cases"] if case["status"] == "pass"}
    lost = [c["id"] for c in old["cases"] if c["status"] == "pass" and c["id"] not in passing]
    yield from (f"{test} passed before, and not after" for test in lost[:1])
    failed = {(case["id"], case["kind"]) for case in old["cases"] if case["kind"]}
    fresh = [c["id"] for c in new["cases"] if c["kind"] and (c["id"], c["kind"]) not in failed]
    yield from (f"{test} did not fail like this before" for test in fresh[:1])
    if new["not_run"]:
        yield f"{new['not_run']} of its tests were not run, since it stopped early"


def _doubts_about_passes(before: Side, after: Side) -> Iterator[str]:
    """Yield each way in which the passes after the change show less than those before.

    The workload has to run on a tier that is no lower, pass as many tests, and report every metric
    that it did before as a finite number.
    """
    old, new = before.result, after.result
    if new.status is Status.PASS and (doubt := doubt_about_pass(new)):
        yield doubt
    if _passes(before) and _passes(after):
        most = max(trial.tests_passed or 0 for trial in _passes(before))
        if (fewest := min(trial.tests_passed or 0 for trial in _passes(after))) < most:
            yield f"{most} of its tests passed before, and {fewest} after"
    tiers = [t.tier for t in after.trials or [new] if t.status.ran]
    if old.status.ran and any(TIERS.index(tier) < TIERS.index(old.tier) for tier in tiers):
        yield f"it ran on the tier {old.tier} before, and on a lower one after"
    for trial in _passes(after):
        yield from (f"its {name} is not finite" for name, v in trial.metrics.items() if v is None)
    if _passes(before) and _passes(after):
        reported = [{name for t in _passes(side) for name in t.metrics} for side in (before, after)]
        yield from (f"it no longer reports {name}" for name in sorted(reported[0] - reported[1]))


def _passes(side: Side) -> Sequence[Trial]:
    """Return a side's passing trials. If its trials are not available, the result stands in."""
    if side.trials:
        return [trial for trial in side.trials if trial.status is Status.PASS]
    return [side.result] if side.result.runs > side.result.failures else []


def _metric_moves(before: Side, after: Side) -> Iterator[tuple[str, float, float]]:
    """Yield each metric that both sides have finite values of, with its two medians."""
    for name in before.result.metrics:
        old, new = (
            [value for trial in _passes(side) if (value := trial.metrics.get(name)) is not None]
            for side in (before, after)
        )
        alone = [side.result.readings_alone.get(name) for side in (before, after)]
        if alone[0] and alone[1]:
            yield name, statistics.median(alone[0]), statistics.median(alone[1])
        elif old and new:
            yield name, statistics.median(old), statistics.median(new)
