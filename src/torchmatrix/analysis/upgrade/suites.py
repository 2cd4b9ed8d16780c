"""Comparing a suite before and after an upgrade, test by test."""

from collections.abc import Mapping

from torchmatrix.diagnose.sameness import same_words
from torchmatrix.model.reports.upgrade import ChangedTests
from torchmatrix.model.results import Result
from torchmatrix.model.suites import COLLECTION, CaseRecord, is_within


def changed_tests(old: Result, new: Result) -> ChangedTests | None:
    """Return what became of each test, or None unless both results list their tests."""
    if not old.tests or not new.tests:
        return None
    before, after = ({c["id"]: c for c in suite["cases"]} for suite in (old.tests, new.tests))
    uncollected = [case for case in after.values() if case["kind"] == COLLECTION]
    found = ChangedTests([], [], [], [], [], [])
    for test, was in before.items():
        # A test whose file no longer imports has failed with it.
        now = after.get(test)
        if not now or now["status"] == "not-run":
            now = next((case for case in uncollected if is_within(test, case["id"])), now)
        if was["kind"] == COLLECTION and not now:
            found.fixed.extend([test] if _passes_within(test, after) else [])
        elif was["status"] in ("pass", "fail", "flaky"):
            _sort(test, was, now, found)
    for test, now in after.items():
        ran_before = before.get(test, now)["status"] in ("pass", "fail", "flaky") and test in before
        is_counted = now["kind"] == COLLECTION and _passes_within(test, before)
        if now["status"] in ("fail", "flaky") and not ran_before and not is_counted:
            found.new_failures.append(test)
    return found


def _sort(test: str, was: CaseRecord, now: CaseRecord | None, found: ChangedTests) -> None:
    if not now or now["status"] in ("skipped", "not-run"):
        found.not_tested.extend([test] if was["status"] != "fail" else [])
    elif now["status"] == "pass":
        found.fixed.extend([test] if was["status"] == "fail" else [])
        found.flaky.extend([test] if was["status"] == "flaky" else [])
    elif was["status"] == "pass":
        (found.regressed if now["status"] == "fail" else found.new_failures).append(test)
    elif was["kind"] != now["kind"] or not same_words(was["root"] or "", now["root"] or ""):
        found.new_failures.append(test)
    elif was["status"] == now["status"] == "fail":
        found.still_failing.append(test)
    else:
        (found.new_failures if now["status"] == "fail" else found.flaky).append(test)


def _passes_within(node: str, cases: Mapping[str, CaseRecord]) -> bool:
    return any(case["status"] == "pass" and is_within(test, node) for test, case in cases.items())
