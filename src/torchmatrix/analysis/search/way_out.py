"""Finding how to make a bad environment pass: by the fewest pins, or by a later release."""

import contextlib
from collections.abc import Callable, Iterator, Mapping

from torchmatrix import axes
from torchmatrix.analysis.search.evidence import Evidence
from torchmatrix.analysis.search.lab import Stack
from torchmatrix.analysis.search.question import Answer, LaterRelease, Pin, Question, Stopped
from torchmatrix.model.results import Status

_MOST_PINS = 5
_MOST_OTHERS_UPDATED = 2

# Searches between a good and a bad stack, for whatever failure the bad one has.
Search = Callable[[Stack, Stack], Answer]


def fewest_pins(
    evidence: Evidence, question: Question, values: Mapping[str, str], search: Search
) -> Pin | None:
    """Return pins with which the bad end was seen to pass, starting from the culprits' `values`.

    An environment can be broken in several ways, each hidden behind the one before. So while the
    pinned stack fails in another way, that failure is searched for too.
    """
    pins = dict(values)
    while (state := evidence.fails(question.bad | pins)) is None:
        trials = evidence.ledger.of(question.bad | pins)
        if len(pins) >= _MOST_PINS or not any(t.status is Status.FAIL for t in trials):
            return None
        culprits = search(question.good | pins, question.bad | pins).culprits
        if not (more := {c.axis: c.good for c in culprits if c.axis not in pins}):
            return None
        pins |= more
    if state:
        return None
    for axis in list(pins):
        fewer = {other: value for other, value in pins.items() if other != axis}
        if fewer and evidence.fails(question.bad | fewer) is False:
            pins = fewer
    return Pin(pins, question.bad | pins)


def later_releases(
    evidence: Evidence, question: Question, answer: Answer
) -> Iterator[LaterRelease]:
    """Try the newest release of each culprit on the bad end, and of what the failure points at.

    Often the culprit stays as it is, and it is a package that uses it that catches up.
    """
    lab, bad = evidence.lab, question.bad
    blamed = [c.axis for c in answer.culprits if _has_releases(c.axis) and c.bad != axes.NONE]
    pointed = lab.pointed_at(bad, answer.culprits[0].failure)
    # Another torch is too large a download for a guess.
    others = [a for a in pointed if a not in blamed and axes.is_package_axis(a)]
    for axis in (*dict.fromkeys(blamed), *others[:_MOST_OTHERS_UPDATED]):
        newest = lab.newer_release(bad, axis)
        stack = bad | {axis: newest} if newest else None
        with contextlib.suppress(Stopped):
            state = evidence.fails(stack) if stack else None
            if axis in blamed or state is False:
                yield LaterRelease(axis, newest, stack)
            if state is False:
                return


def _has_releases(axis: str) -> bool:
    return axes.is_release_axis(axis) or axes.is_conda_axis(axis)
