"""Putting the bounds of a project's dependencies into words."""

import itertools
import json
from collections.abc import Collection, Iterator, Sequence

from packaging.version import Version

from torchmatrix import axes
from torchmatrix.model.reports.bounds import Bound, BoundsReport
from torchmatrix.model.results import Run
from torchmatrix.report import summary
from torchmatrix.report.blocks import Block, Code, Headline, Table, Text
from torchmatrix.util.units import count

_HOLDS = {True: "yes", False: "NO", None: "unknown"}
_OUTCOMES = {"fail": "Failed", "flaky": "Flaky", "not-judged": "Not judged"}
_MOST_TESTS = 5


def blocks(report: BoundsReport, run: Run) -> Iterator[Block]:
    """Yield the report: the verdict, a row for each dependency, its evidence, and the lines."""
    yield Headline(_headline(report))
    if report.bounds:
        titles = ["dependency", "declared", "lowest", "highest", "holds"]
        yield Table(titles, list(map(_row, report.bounds)))
    else:
        yield Text(["To search a package that it does not declare, list it: -a 'pkg.numpy=>=1.24'"])
    if report.reason:
        yield Text([f"Nothing can be blamed on a release. It does not pass {report.reason}"])
    for bound in report.bounds if report.anchor else ():
        yield Text(list(_evidence(bound)))
    if lines := [bound.line for bound in report.bounds if bound.line]:
        quoted = (f"'{x}'" if '"' in x and "'" not in x else json.dumps(x) for x in lines)
        yield Code("For the dependencies in pyproject.toml", [f"{line}," for line in quoted])
    yield Text([*_limits(report, run), *summary.heading(run), *summary.reuse(run)])


def _headline(report: BoundsReport) -> str:
    if not report.bounds:
        return f"{report.project} has no dependency to search"
    if not report.anchor:
        return f"No bounds for {report.project}: no stack that was tried passes"
    declared = [bound for bound in report.bounds if bound.declared is not None]
    for holds, words in ((False, "does not hold"), (None, "could not be judged")):
        if names := [_name(bound) for bound in declared if bound.holds is holds]:
            return f"The range that {report.project} declares {words} for {', '.join(names)}"
    if not declared:
        return f"The releases on which {report.project} passes"
    return f"The ranges that {report.project} declares hold on every release that was judged"


def _name(bound: Bound) -> str:
    return axes.of(bound.axis).member


def _row(bound: Bound) -> list[str]:
    declared = "-" if bound.declared is None else bound.declared or "any"
    holds = "-" if bound.declared is None else _HOLDS[bound.holds]
    return [_name(bound), declared, bound.lowest or "-", bound.highest or "-", holds]


def _evidence(bound: Bound) -> Iterator[str]:
    """Yield what became of each release of a dependency, with those that were not tried."""
    known = sorted([*bound.not_tried, *(sample.version for sample in bound.sampled)], key=Version)
    passed = [sample.version for sample in bound.sampled if sample.outcome == "pass"]
    yield f"{_name(bound)} passed on {_spans(passed, known) or 'no release'}."
    for outcome, word in _OUTCOMES.items():
        samples = [sample for sample in bound.sampled if sample.outcome == outcome]
        for reason in dict.fromkeys(sample.reason for sample in samples):
            alike = [sample for sample in samples if sample.reason == reason]
            shown = f" (show {alike[0].result})" if alike[0].result else ""
            yield f"{word}: {_spans([s.version for s in alike], known)}: {reason}{shown}"
    if bound.not_tried:
        number = f"{len(bound.not_tried)} of {count(len(known), 'release')}"
        yield f"Not tried, {number}: {_spans(bound.not_tried, known)}."


def _spans(chosen: Collection[str], known: Sequence[str]) -> str:
    """List releases, with three or more in a row as "1.0 to 3.0"."""
    rows = (list(row) for is_in, row in itertools.groupby(known, chosen.__contains__) if is_in)
    return ", ".join(f"{row[0]} to {row[-1]}" if row[2:] else ", ".join(row) for row in rows)


def _limits(report: BoundsReport, run: Run) -> Iterator[str]:
    if tests := report.known_failures:
        more = f" and {len(tests) - _MOST_TESTS} more" if tests[_MOST_TESTS:] else ""
        named = ", ".join(tests[:_MOST_TESTS]) + more
        yield f"Not counted, since they also fail on the best stack ({report.anchor}): {named}."
    if report.held:
        yield f"Held: {axes.label(report.held)}."
    yield from summary.omissions(report.not_honoured)
    if report.incomplete:
        yield "Incomplete: an error, or a GPU that was lacking, left releases without a verdict."
    if any(result.status.ran and result.device == "cpu" for result in run.results):
        yield "A pass on the CPU says nothing of the GPU path."
