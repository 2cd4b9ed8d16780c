"""Handling a bad end that cannot be installed.

The search finds the first version that does not install, and then tests the last one that does.
"""

import dataclasses
from collections.abc import Iterator

from torchmatrix.analysis.search import failures
from torchmatrix.analysis.search.evidence import Evidence, Refusals, any_error
from torchmatrix.analysis.search.inquiry import inquire, the_ends
from torchmatrix.analysis.search.lab import Change, Stack
from torchmatrix.analysis.search.ledger import Ledger, is_outage, is_refusal
from torchmatrix.analysis.search.question import (
    Answer,
    Culprit,
    Question,
    Stopped,
    Verdict,
    good_values,
)
from torchmatrix.analysis.search.rate import runs_to_rule_out

# Each version that is tried on the way back costs an installation.
_MOST_STEPS_BACK = 8


def refusal_at_bad_end(ledger: Ledger, question: Question) -> Refusals | None:
    """Return evidence about why the bad end cannot be installed, or None if it can be."""
    by_resolving = not ledger.installable(question.bad)
    if not ledger.of(question.bad):
        ledger.run(question.bad, alone=bool(question.metric))
    if not (refusal := next(filter(is_refusal, ledger.of(question.bad)), None)):
        return None
    if refusal.kind == "no-nightly":
        raise Stopped(f"The bad end does not exist: {refusal.reason}.")
    return Refusals(ledger, failures.like(refusal), by_resolving)


def find_limit(refusals: Refusals, question: Question) -> Answer:
    """Return where installing stops. Its good stacks install, but may not have been run."""
    refusals.allowed = (1 - question.confidence) / 2
    limit = inquire(question, lambda _: the_ends(refusals, question))
    # With the other axes at their bad values, versions nearer to the limit may install.
    nearer = question.bad | {c.axis: c.good for c in limit.culprits if c.axis in question.bad}
    is_new = nearer not in (question.bad, *(culprit.good_stack for culprit in limit.culprits))
    if limit.untested and is_new and refusals.fails(nearer) is False:
        again = inquire(question, lambda _: [(refusals, nearer, question.bad)])
        return dataclasses.replace(again, cleared=limit.cleared, cleared_at=limit.cleared_at)
    return limit


def asks_for_limit(ledger: Ledger, question: Question, limit: Culprit) -> bool:
    """Return whether --match or --log names the very reason why the bad end does not install."""
    pattern, refusal = question.match, limit.failure
    if question.logged:
        return question.logged.is_same(refusal.failure)
    return bool(pattern and failures.matching(pattern, ledger.lab, refusal.status)(refusal))


def nearest_failure(ledger: Ledger, question: Question, limit: Answer) -> Stack | None:
    """Run the stacks nearest to the bad end that install, and return the first that fails.

    The first to pass stands in for the bad end, so it runs often enough to rule out a flake.
    """
    any_failure = _any_failure(ledger, question)
    is_plain = not question.metric and not asks_for_limit(ledger, question, limit.culprits[0])
    passes = runs_to_rule_out(question.min_rate, question.confidence) if is_plain else 1
    for culprit in limit.culprits:
        for base in (question.bad | good_values(limit.culprits), culprit.good_stack):
            for value in _going_back(ledger, question, culprit):
                stack = base | {culprit.axis: value}
                while any_failure.fails(stack, 0.5) is False:
                    if any_failure.tally(stack).passes >= passes:
                        passes = 1
                        break
                    any_failure.test(stack)
                if any_failure.state(stack) == "bad":
                    return stack
                if any_failure.state(stack) == "good":
                    break
                if is_outage(last := ledger.of(stack)[-1]):
                    raise Stopped(f"{culprit.axis} {value} could not be run: {last.reason}.")
    return None


def with_passing_good_stacks(ledger: Ledger, question: Question, limit: Answer) -> Answer:
    """Move each culprit's good side back to a version that was seen to pass."""
    any_failure, culprits = _any_failure(ledger, question), []
    for culprit in limit.culprits:
        untested = dict(culprit.untested)
        for value in _going_back(ledger, question, culprit):
            stack = culprit.good_stack | {culprit.axis: value}
            if any_failure.fails(stack, 0.5) is False:
                moved = {"good": value, "good_stack": stack, "untested": untested}
                culprits.append(dataclasses.replace(culprit, **moved))  # type: ignore[arg-type]
                break
            untested = {value: str(any_failure.tally(stack).obstacle), **untested}
        else:
            why = untested[culprit.good].rstrip(".")
            raise Stopped(f"The bad end does not install, and {culprit.good} before it: {why}.")
    hidden = {value: why for culprit in culprits for value, why in culprit.untested.items()}
    return dataclasses.replace(
        limit,
        verdict=Verdict.RANGE if hidden else Verdict.FOUND,
        culprits=tuple(culprits),
        untested=hidden,
        faulted=any_error(hidden.values()),
    )


def _any_failure(ledger: Ledger, question: Question) -> Evidence:
    return Evidence(ledger, failures.is_failure_of_a_run, question.least_passes)


def _going_back(ledger: Ledger, question: Question, culprit: Culprit) -> Iterator[str]:
    """Yield the culprit's good value, then a few of those before it."""
    yield culprit.good
    start = question.good.get(culprit.axis, culprit.good)
    if start != culprit.good:
        values = ledger.lab.values(Change(culprit.axis, start, culprit.good), culprit.good_stack)
        yield from (values[p] for p in range(len(values) - 2, -1, -1)[:_MOST_STEPS_BACK])
