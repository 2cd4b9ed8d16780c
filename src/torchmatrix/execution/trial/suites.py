"""Count the tests that passed, from the summaries that pytest and unittest write into a log."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from torchmatrix.execution.trial.ranks import split_line
from torchmatrix.util.text import printable

_PYTEST_SUMMARY = re.compile(
    r"=* ?((?:\d+ (?:passed|failed|skipped|deselected|xfailed|xpassed|warnings?|errors?|rerun"
    r"|subtests \w+)(?:, )?)+|no tests ran|[\d/]+ tests? collected.*) in [\d.]+(?:s| seconds)\b.*"
)
# All that pytest -qq prints of its tests.
_PYTEST_PROGRESS = re.compile(r"([.sxXFE]+) +\[ *\d+%\]")
_UNITTEST_COUNT = re.compile(r"Ran (\d+) tests? in [\d.]+s")
_UNITTEST_END = re.compile(r"(OK|FAILED) \(([\w =,]+)\)")
_LONGEST_LINE = 500


@dataclass(frozen=True)
class Suites:
    """This holds the totals of the test suites in one log.

    `passed` counts the passing tests of all suites. `last_failed` is about the last suite alone,
    since a suite that tests a test runner prints the summaries of others before its own.
    """

    passed: int
    last_failed: bool


def read(log: Iterable[str]) -> Suites | None:
    """Return the totals of the log's suites, or None if it has no sign of a test runner."""
    passed: list[int] = []
    last_failed, marks = False, ""
    for raw in log:
        if len(raw) > _LONGEST_LINE or not (" in " in raw or "%]" in raw or " (" in raw):
            continue
        line = split_line(printable(raw).strip())[1]
        if found := _PYTEST_SUMMARY.fullmatch(line):
            passed.append(sum(map(int, re.findall(r"(\d+) x?passed", found[1]))))
            last_failed = bool(re.search(r"\d (failed|error)", found[1]))
        elif found := _PYTEST_PROGRESS.fullmatch(line):
            marks += found[1]
        elif found := _UNITTEST_COUNT.fullmatch(line):
            passed.append(int(found[1]))
            last_failed = False
        elif passed and (found := _UNITTEST_END.fullmatch(line)):
            # Each failing subtest counts, so there can be more failures than tests.
            passed[-1] = max(0, passed[-1] - sum(map(int, re.findall(r"=(\d+)", found[2]))))
            last_failed = found[1] == "FAILED"
    if passed:
        return Suites(sum(passed), last_failed)
    return Suites(marks.count("."), "F" in marks or "E" in marks) if marks else None
