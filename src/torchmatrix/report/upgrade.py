"""Putting the verdict of an upgrade or a comparison into words."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from torchmatrix import axes
from torchmatrix.axes.base import UNKNOWN
from torchmatrix.model.reports.bisect import Culprit
from torchmatrix.model.reports.upgrade import MetricDrift, UpgradeReport, WorkloadChange
from torchmatrix.report import bisect, suites, summary
from torchmatrix.report.blocks import Block, Headline, Table, Text
from torchmatrix.report.grid import title
from torchmatrix.util.units import count


def blocks(report: UpgradeReport, closing: Sequence[str] = ()) -> Iterator[Block]:
    """Yield an upgrade's report: one line for the verdict, then the changes, worst first."""
    changes = report.changes
    tally = Counter(change.change.replace("-", " ") for change in changes)
    counts = ", ".join(f"{number} {name}" for name, number in tally.items()) or "nothing ran"
    where = " on the CPU" if report.verdict == "safe" and report.cpu_only else ""
    yield Headline(f"{report.verdict.title()}{where}: {counts}")
    yield Text([f"From: {report.from_}", f"To: {report.to}"])
    if gaps := list(lacking(report)):
        yield Text(gaps)
    shown = axes.ordered({axis for change in changes for axis in change.cell})
    notes: dict[str, int] = {}

    def row(change: WorkloadChange) -> list[str]:
        marks = "".join(f" [{notes.setdefault(n, len(notes) + 1)}]" for n in notes_of(change))
        return [
            change.workload,
            *(change.cell.get(axis, UNKNOWN) for axis in shown),
            change.from_ or UNKNOWN,
            change.to or UNKNOWN,
            change.change.replace("-", " ") + marks,
            change.to_result or change.from_result or UNKNOWN,
        ]

    if changes:
        yield Table(
            ["workload", *map(title, shown), "from", "to", "change", "show"],
            list(map(row, changes)),
        )
    if notes:
        yield Text([f"[{number}] {text}" for text, number in notes.items()])
    yield Text([*closing, *limits(report)])


def lacking(report: UpgradeReport) -> Iterator[str]:
    """Yield lines that say what kept an upgrade from being safe, and what was left out."""
    yield from (f"Not safe, since {each}." for each in report.missing_evidence)
    yield from summary.omissions(report.not_honoured)


def notes_of(change: WorkloadChange) -> Iterator[str]:
    """Yield the notes on one workload's change: its failure, tests, drift and its bisect."""
    failure = change.kind and f"{'was ' if change.to == 'pass' else ''}{change.kind}: {change.root}"
    if said := "; ".join(part.rstrip(".") for part in (failure, change.reason) if part):
        yield said
    if change.tests:
        yield from suites.changes(change.tests)
    if change.drift:
        yield "; ".join(map(_shift, change.drift))
    if found := change.bisect:
        culprits = "; ".join(map(_culprit, found.culprits)) or found.reason or ""
        if limit := found.install_limit:
            culprits += f"; {bisect.limit_words(limit)}"
        yield f"bisect {found.verdict}: {culprits}" + (f" (report {found.id})" if found.id else "")


def _culprit(culprit: Culprit) -> str:
    tests = f", for {count(len(culprit.tests), 'test')}" if culprit.tests else ""
    return bisect.finding(culprit) + tests


def _shift(shift: MetricDrift) -> str:
    old, new = shift.from_, shift.to
    words = ["not finite" if value is None else f"{value:.7g}" for value in (old, new)]
    share = f" ({100 * (new - old) / abs(old):+,.5g}%)" if old and new is not None else ""
    what = "slower: seconds" if shift.metric == "seconds" else f"drift: {shift.metric}"
    return f"{what} {words[0]} to {words[1]}{share}"


def limits(report: UpgradeReport) -> Iterator[str]:
    """Yield lines that say what an upgrade's verdict does not rule out."""
    if report.could_miss:
        yield (
            f"With {count(report.least_runs, 'run')} each, a failure that shows in up to "
            f"{math.ceil(100 * report.could_miss)}% of runs could have been missed "
            "(at 95% confidence); --repeat 29 brings that to 10%."
        )
    if report.cpu_only:
        yield f"{report.cpu_only} passed only on the CPU, which says nothing of the GPU path."
