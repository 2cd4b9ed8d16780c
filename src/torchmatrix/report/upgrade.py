"""Putting the verdict of an upgrade or a comparison into words, from its document."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from torchmatrix import axes
from torchmatrix.axes.base import UNKNOWN
from torchmatrix.report import bisect, summary
from torchmatrix.report.blocks import Block, Headline, Table, Text
from torchmatrix.report.grid import title
from torchmatrix.util.units import count

Document = Mapping[str, Any]


def blocks(document: Document, closing: Sequence[str] = ()) -> Iterator[Block]:
    """Yield an upgrade's report: one line for the verdict, then the changes, worst first."""
    changes = document["changes"]
    tally = Counter(change["change"].replace("-", " ") for change in changes)
    counts = ", ".join(f"{number} {name}" for name, number in tally.items()) or "nothing ran"
    where = " on the CPU" if document["verdict"] == "safe" and document["cpu_only"] else ""
    yield Headline(f"{document['verdict'].title()}{where}: {counts}")
    yield Text([f"From: {document['from']}", f"To: {document['to']}"])
    if gaps := list(lacking(document)):
        yield Text(gaps)
    shown = axes.ordered({axis for change in changes for axis in change["cell"]})
    notes: dict[str, int] = {}

    def row(change: Document) -> list[str]:
        marks = "".join(f" [{notes.setdefault(n, len(notes) + 1)}]" for n in notes_of(change))
        return [
            change["workload"],
            *(change["cell"].get(axis, UNKNOWN) for axis in shown),
            *(change[side] or UNKNOWN for side in ("from", "to")),
            change["change"].replace("-", " ") + marks,
            change["to_result"] or change["from_result"],
        ]

    if changes:
        yield Table(
            ["workload", *map(title, shown), "from", "to", "change", "show"],
            list(map(row, changes)),
        )
    if notes:
        yield Text([f"[{number}] {text}" for text, number in notes.items()])
    yield Text([*closing, *limits(document)])


def lacking(document: Document) -> Iterator[str]:
    """Yield lines that say what kept an upgrade from being safe, and what was left out.

    An upgrade that was stored in format 1 records neither.
    """
    yield from (f"Not safe, since {each}." for each in document.get("missing_evidence", ()))
    yield from summary.not_honoured(document.get("not_honoured", ()))


def notes_of(change: Document) -> Iterator[str]:
    """Yield the notes on one workload's change: its failure, its drift and its bisect."""
    failure = (
        change["kind"]
        and f"{'was ' if change['to'] == 'pass' else ''}{change['kind']}: {change['root']}"
    )
    if said := "; ".join(part.rstrip(".") for part in (failure, change["reason"]) if part):
        yield said
    if change["drift"]:
        yield "; ".join(map(_shift, change["drift"]))
    if found := change["bisect"]:
        culprits = "; ".join(map(bisect.finding, found["culprits"])) or found["reason"]
        if limit := found.get("install_limit"):
            culprits += f"; {bisect.limit_words(limit)}"
        yield f"bisect {found['verdict']}: {culprits}" + (
            f" (report {found['id']})" if found["id"] else ""
        )


def _shift(shift: Document) -> str:
    old, new = shift["from"], shift["to"]
    words = ["not finite" if value is None else f"{value:.7g}" for value in (old, new)]
    share = f" ({100 * (new - old) / abs(old):+,.5g}%)" if old and new is not None else ""
    what = "slower: seconds" if shift["metric"] == "seconds" else f"drift: {shift['metric']}"
    return f"{what} {words[0]} to {words[1]}{share}"


def limits(document: Document) -> Iterator[str]:
    """Yield lines that say what an upgrade's verdict does not rule out."""
    if document["could_miss"]:
        yield (
            f"With {count(document['least_runs'], 'run')} each, a failure that shows in up to "
            f"{math.ceil(100 * document['could_miss'])}% of runs could have been missed "
            "(at 95% confidence); --repeat 29 brings that to 10%."
        )
    if document["cpu_only"]:
        yield f"{document['cpu_only']} passed only on the CPU, which says nothing of the GPU path."
