"""Narrowing a change on axes that are tied, so that neither end installs with only one moved."""

import bisect
import dataclasses
from collections.abc import Sequence

from torchmatrix.analysis.search.evidence import Evidence
from torchmatrix.analysis.search.lab import Change, Stack


def untied(
    evidence: Evidence, moving: Sequence[Change], good: Stack, bad: Stack
) -> tuple[Sequence[Change], Stack, Stack]:
    """Return the changes to bisect, and the good and the bad stack to bisect them between.

    The first change would be blamed for all that the others do on their way. So each of the others
    is first moved back as far as installs. If that cures the failure, it is the one to bisect.
    """
    lead, *tied = moving
    if not evidence.ledger.installable(bad):
        return moving, good, bad
    kept = [lead]
    for change in tied:
        value = _nearest_to_good(evidence, change, bad)
        nearer = bad | {change.axis: value}
        fails = evidence.mixture_fails(nearer)
        if fails is False:
            return [dataclasses.replace(change, good=value)], nearer, bad
        if fails is None:
            kept.append(change)
            continue
        bad = nearer
        if value != change.good:
            kept.append(dataclasses.replace(change, bad=value))
    return kept, good, bad


def _nearest_to_good(evidence: Evidence, change: Change, bad: Stack) -> str:
    """Return the first value of an axis that installs on the bad stack, found by halving."""
    values = evidence.lab.values(change, bad)

    def installs(position: int) -> bool:
        return evidence.ledger.installable(bad | {change.axis: values[position]})

    return values[bisect.bisect_left(range(len(values) - 1), True, key=installs)]
