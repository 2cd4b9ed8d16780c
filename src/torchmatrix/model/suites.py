"""The result of each test of a suite, in the form in which it is stored and printed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, NotRequired

from typing_extensions import TypedDict

CaseStatus = Literal["pass", "fail", "flaky", "skipped", "not-run"]
# The kind of a case that stands for a file or a folder whose tests could not be collected.
COLLECTION = "collection-error"
# This follows the name of a workload in a result that is of some of its tests only.
SOME_TESTS = " (some tests)"


class CaseRecord(TypedDict):
    """One test. `id` is pytest's node id, and `kind` and `root` describe its failure, if any.

    A test is `not-run` if the suite crashed, hung or stopped before it came to that test.
    """

    id: str
    status: CaseStatus
    kind: str | None
    root: str | None


class SuiteRecord(TypedDict):
    """The tests of one trial or result. `failed` counts the flaky ones too.

    If `followed` names any tests, the status is that of those alone, and not that of the suite.
    `other_steps` is set if the command is more than a test runner, so that it may have failed for
    another reason too.
    """

    passed: int
    failed: int
    skipped: int
    not_run: int
    followed: list[str]
    cases: list[CaseRecord]
    other_steps: NotRequired[bool]


def suite_of(cases: Iterable[CaseRecord], followed: Sequence[str] = ()) -> SuiteRecord:
    """Return the record of a suite with these cases."""
    listed = list(cases)
    counts = Counter(case["status"] for case in listed)
    return SuiteRecord(
        passed=counts["pass"],
        failed=counts["fail"] + counts["flaky"],
        skipped=counts["skipped"],
        not_run=counts["not-run"],
        followed=list(followed),
        cases=listed,
    )


def is_within(test: str, node: str) -> bool:
    """Return whether a test is the one that `node` names, or is in that folder, file or class.

    The id of a test with parameters is also within the name of its function.
    """
    return test == node or (
        test.startswith(node) and test[len(node) :].startswith(("::", "/", "[", "."))
    )


def failures(suite: SuiteRecord | None) -> list[CaseRecord]:
    """Return the cases that failed, always or sometimes."""
    cases = suite["cases"] if suite and suite["failed"] else ()
    return [case for case in cases if case["status"] in ("fail", "flaky")]


def combined(suites: Sequence[SuiteRecord]) -> SuiteRecord | None:
    """Return the tests of several trials of one job. One that passed and also failed is flaky."""
    if len(suites) < 2:
        return suites[0] if suites else None
    order = ("not-run", "skipped", "pass", "fail", "flaky")
    cases: dict[str, CaseRecord] = {}
    for case in (case for suite in suites for case in suite["cases"]):
        known = cases.setdefault(case["id"], case)
        if known["status"] != case["status"]:
            worst = max(known, case, key=lambda each: order.index(each["status"]))
            is_mixed = {known["status"], case["status"]} == {"pass", "fail"}
            cases[case["id"]] = {**worst, "status": "flaky"} if is_mixed else worst
    return {**suites[0], **suite_of(cases.values(), suites[0]["followed"])}
