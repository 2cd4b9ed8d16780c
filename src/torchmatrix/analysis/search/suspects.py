"""Finding the axes that are not the culprit, but that the runs do not clear either."""

from collections.abc import Iterator

from torchmatrix.analysis.search.evidence import Evidence
from torchmatrix.analysis.search.lab import Change, Stack, named_changes
from torchmatrix.analysis.search.question import Answer, Question
from torchmatrix.axes import is_size
from torchmatrix.model.results import Status


def suspects(evidence: Evidence, question: Question, answer: Answer) -> dict[str, str]:
    """Return each suspect axis with the reason, from the existing trials and without new runs."""
    # A carrier makes a difference through what it brings, which is what was blamed.
    cleared = {*answer.cleared, *answer.suspects} - {culprit.carrier for culprit in answer.culprits}
    changes = (c for c in named_changes(question.good, question.bad) if c.axis in cleared)
    reasons = {change.axis: next(_reasons(evidence, question, change), None) for change in changes}
    return {**answer.suspects, **{axis: reason for axis, reason in reasons.items() if reason}}


def _reasons(evidence: Evidence, question: Question, change: Change) -> Iterator[str]:
    axis, trials = change.axis, evidence.ledger.trials
    alone = question.good | {axis: change.bad}
    failures = [trial for trial in trials.get(alone, ()) if trial.status is Status.FAIL]
    if failures and evidence.tally(alone).obstacle:
        yield f"{change.bad} breaks it too, in another way: {failures[-1].root}"
    bad = [stack for stack in list(trials) if evidence.state(stack) == "bad"]
    for stack in (stack for stack in bad if stack.get(axis) == change.bad):
        twin = stack | {axis: change.good}
        # At the very edge of a memory limit, anything tips the balance.
        sizes = filter(is_size, question.bad)
        at_edge = any(stack[a] not in (question.good[a], question.bad[a]) for a in sizes)
        if not at_edge and _is_good(evidence, twin):
            others = ", ".join(
                f"{a}={stack[a]}"
                for a in question.bad
                if stack[a] != question.good[a] and a != axis
            )
            yield f"with {others}, it fails on {change.bad} and not on {change.good}"


def _is_good(evidence: Evidence, stack: Stack) -> bool:
    known = stack in evidence.ledger.trials and evidence.state(stack) == "good"
    return known and evidence.risk(stack) <= 2 * evidence.allowed
