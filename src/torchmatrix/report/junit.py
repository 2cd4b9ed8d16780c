"""Rendering a run as JUnit XML, which is red exactly when its command did not exit with 0."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from xml.etree import ElementTree

from torchmatrix import axes
from torchmatrix.model.reports.bisect import BisectReport
from torchmatrix.model.reports.parsing import report_of
from torchmatrix.model.reports.upgrade import ChangedTests, UpgradeReport
from torchmatrix.model.results import Result, Run, Status
from torchmatrix.model.suites import failures, is_within
from torchmatrix.report.document import LogPath
from torchmatrix.report.excerpt import excerpt
from torchmatrix.report.junit_tests import TestsOfResult
from torchmatrix.report.verdict import Verdict, verdict_of
from torchmatrix.util.text import one_line, printable

_LOG_BYTES = 16_000
_COUNTS = {"failure": "failures", "error": "errors", "skipped": "skipped"}
_OF_CHANGE = {"regressed": "failure", "not-tested": "skipped", "still-failing": "skipped"}


@dataclass(frozen=True)
class _Case:
    suite: str
    name: str
    outcome: str | None
    message: str
    result: Result | None = None
    changed: ChangedTests | None = None


def render(run: Run, log_path: LogPath) -> str:
    """Return JUnit XML with a suite for each workload. A case's name says where it ran."""
    return "".join(pieces(run, log_path))


def pieces(run: Run, log_path: LogPath) -> Iterator[str]:
    """Yield what `render` returns in pieces. A result with tests adds a suite that lists them."""
    report = report_of(run)
    said = verdict_of(report, run)
    cases = list(_cases(report, run, said))
    if not said.clean and not any(case.outcome in ("failure", "error") for case in cases):
        missing = report.missing_evidence if isinstance(report, UpgradeReport) else []
        words = "; ".join([said.words, *missing])
        cases.append(_Case("torchmatrix", "complete", "error", words))
    suites: dict[str, list[_Case]] = {}
    for case in cases:
        suites.setdefault(case.suite, []).append(case)
    tests = list(filter(None, map(_tests_of, cases)))
    outcomes = sum((each.outcomes for each in tests), Counter(case.outcome for case in cases))
    root = ElementTree.Element("testsuites", _totals(outcomes), name="torchmatrix")
    facts = {"timestamp": run.date[:19], "hostname": run.host["name"]}
    for name, members in suites.items():
        totals = _totals(Counter(case.outcome for case in members))
        suite = _add(root, "testsuite", name=name, **facts, **totals)
        for case in members:
            _add_case(suite, case, log_path)
    ElementTree.indent(root)
    start, end, _ = ElementTree.tostring(root, "unicode").partition("</testsuites>")
    yield f'<?xml version="1.0" encoding="utf-8"?>\n{start}'
    yield from (each.xml(facts | _totals(each.outcomes)) for each in tests)
    yield f"{end}\n"


def _tests_of(case: _Case) -> TestsOfResult | None:
    """Return the tests of a case's result. One of them is red only if the case is red for it."""
    if not (case.result and (suite := case.result.tests) and suite["cases"]):
        return None
    is_red = case.outcome in ("failure", "error")
    blamed = {test["id"] for test in failures(suite)} if is_red else set()
    excuse = "known failure" if case.result.expected else "failed, but not counted"
    if case.changed:
        blamed &= {*case.changed.regressed, *case.changed.new_failures}
    if followed := suite["followed"]:
        named = set(followed)
        blamed = {t for t in blamed if t in named or any(is_within(t, node) for node in named)}
    return TestsOfResult(f"{case.suite} on {case.name}", suite, blamed, excuse)


def _cases(report: BisectReport | UpgradeReport | None, run: Run, said: Verdict) -> Iterator[_Case]:
    if isinstance(report, BisectReport):
        outcome = None if said.clean else "error" if report.incomplete else "failure"
        yield _Case(report.workload, f"bisect: {said.words}", outcome, said.words)
    elif report:
        results = {result.id: result for result in run.results}
        for change in report.changes:
            result = results.get(change.to_result or change.from_result or "")
            parts = (change.change, change.root, change.reason)
            name = _name(result) if result else axes.label(change.cell)
            outcome = _OF_CHANGE.get(change.change)
            message = ": ".join(filter(None, parts))
            yield _Case(change.workload, name, outcome, message, result, change.tests)
    else:
        for result in run.results:
            status = "known failure" if result.expected else result.status
            message = f"{status}: {result.root or result.reason or 'it used no GPU'}"
            yield _Case(result.workload, _name(result), _outcome(result, run), message, result)


def _name(result: Result) -> str:
    named = axes.ordered({"torch", *result.asked} & result.stack.keys())
    cell = axes.label({axis: result.stack[axis] for axis in named})
    return f"{cell} [{result.device}]" if result.status.ran else cell


def _outcome(result: Result, run: Run) -> str | None:
    if result.status is Status.ERROR or (run.device == "gpu" and result.missed_gpu):
        return "error"
    if result.status.failed and not result.expected:
        return "failure"
    return None if result.status is Status.PASS else "skipped"


def _totals(outcomes: Counter[str | None]) -> dict[str, str]:
    counts = {name: outcomes[outcome] for outcome, name in _COUNTS.items()}
    return {name: str(number) for name, number in {"tests": outcomes.total(), **counts}.items()}


def _add(parent: ElementTree.Element, tag: str, **attributes: str) -> ElementTree.Element:
    return ElementTree.SubElement(
        parent, tag, {k: one_line(v, 2000) for k, v in attributes.items()}
    )


def _add_case(suite: ElementTree.Element, case: _Case, log_path: LogPath) -> None:
    result = case.result
    seconds = f"{(result and result.seconds) or 0:.3f}"
    element = _add(suite, "testcase", classname=case.suite, name=case.name, time=seconds)
    if not case.outcome:
        return
    kind = {"type": result.kind} if result and result.kind and case.outcome != "skipped" else {}
    detail = _add(element, case.outcome, message=case.message, **kind)
    if result and case.outcome != "skipped":
        lines = (result.root, result.reason, f"To repeat it: {result.command}")
        detail.text = printable("\n".join(filter(None, lines)))
        if result.log:
            _add(element, "system-out").text = excerpt(log_path(result.log), _LOG_BYTES)
