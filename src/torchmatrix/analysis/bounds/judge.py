"""Saying what the trials of a stack show, given the tests that fail on the anchor too."""

from collections.abc import Sequence
from dataclasses import dataclass

from torchmatrix.model import suites
from torchmatrix.model.reports.bounds import Outcome
from torchmatrix.model.results import Status, Trial

# The kind of a trial whose stack could not be built, so that the workload never started.
_UNBUILT = "extension-build"
# This stands for a failure that belongs to no single test.
_WHOLE = ""


@dataclass(frozen=True)
class Known:
    """The tests that always pass on the anchor, always fail there, and sometimes fail there."""

    passed: frozenset[str] = frozenset()
    failed: frozenset[str] = frozenset()
    flaky: frozenset[str] = frozenset()

    @property
    def excused(self) -> frozenset[str]:
        """Return the tests whose failure does not count against a release."""
        return self.failed | self.flaky

    def is_improved_by(self, other: "Known") -> bool:
        """Return whether another stack fails fewer tests, and passes one that always fails here."""
        return len(other.failed) < len(self.failed) and any(
            suites.is_within(test, failed)
            for failed in self.failed - other.excused
            for test in other.passed
        )


def known_from(trials: Sequence[Trial]) -> Known | None:
    """Return what a stack would excuse as the anchor, or None if it cannot be the anchor.

    An anchor passes, or else it runs its whole suite, of which some tests pass.
    """
    failed = list(map(_failures, trials))
    if not all(map(_ran, trials)) or any(_WHOLE in each for each in failed):
        return None
    passed = frozenset.intersection(*map(_passes, trials))
    if any(failed) and (not passed or any(t.tests and t.tests["not_run"] for t in trials)):
        return None
    always = frozenset.intersection(*failed)
    return Known(passed, always, frozenset.union(*failed) - always)


def judge(trials: Sequence[Trial], known: Known) -> tuple[Outcome, str | None]:
    """Return the outcome of a stack with its reason. It fails only if every run fails alike."""
    for trial in trials:
        if not _ran(trial):
            return "not-judged", trial.reason or trial.root or str(trial.status)
    new = [_failures(trial) - known.excused for trial in trials]
    if not any(new):
        stopped = (trial for trial in trials if trial.status.failed)
        if lost := sorted(test for trial in stopped for test in known.passed - _ended(trial)):
            return "not-judged", f"the suite stopped before {lost[0]}"
        return "pass", None
    trial, its_own = next(pair for pair in zip(trials, new, strict=True) if pair[1])
    tests = sorted(frozenset.intersection(*new) - {_WHOLE})
    if not tests and not (all(new) and any(_WHOLE in each for each in new)):
        return "flaky", f"a failure did not repeat: {_words(trial, sorted(its_own - {_WHOLE}))}"
    return "fail", _words(trial, tests)


def _ran(trial: Trial) -> bool:
    return trial.status.ran and trial.kind != _UNBUILT


def _failures(trial: Trial) -> frozenset[str]:
    if trial.status is Status.PASS:
        return frozenset()
    failed = frozenset(case["id"] for case in suites.failures(trial.tests))
    has_other_steps = trial.tests and trial.tests.get("other_steps")
    is_whole = not failed or trial.signal or trial.kind == "hang" or has_other_steps
    return failed | {_WHOLE} if is_whole else failed


def _passes(trial: Trial) -> frozenset[str]:
    cases = trial.tests["cases"] if trial.tests else ()
    return frozenset(case["id"] for case in cases if case["status"] == "pass")


def _ended(trial: Trial) -> frozenset[str]:
    cases = trial.tests["cases"] if trial.tests else ()
    return frozenset(case["id"] for case in cases if case["status"] != "not-run")


def _words(trial: Trial, tests: Sequence[str]) -> str:
    """Describe the first of these failures, and never one that is excused."""
    for case in suites.failures(trial.tests):
        if case["id"] in tests[:1]:
            more = f" and {len(tests) - 1} more" if tests[1:] else ""
            return f"{case['id']}{more}: {case['root'] or case['kind'] or 'failed'}"
    return trial.root or trial.reason or str(trial.kind)
