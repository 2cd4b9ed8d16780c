"""The search of `bisect --all`, which finds every change between pass and fail along one axis."""

import dataclasses
import itertools
from collections.abc import Iterator

from torchmatrix.analysis.search import ends
from torchmatrix.analysis.search.evidence import ROUGHLY, Evidence, any_error
from torchmatrix.analysis.search.inquiry import Case, inquire
from torchmatrix.analysis.search.lab import Stack, named_changes
from torchmatrix.analysis.search.question import Answer, Question, Stopped, Verdict

MOST_VALUES = 100
_SAMPLED = 33


def sweep(look: Evidence, question: Question) -> Answer:
    """Test the values of one axis, and return every place where the outcome changes.

    Bisection cannot skip values here, since any one can be broken between two that are not. Only an
    axis with more than MOST_VALUES is sampled. If the bad end fails, only that failure counts.
    Otherwise each failure is followed in turn.
    """
    (change,) = named_changes(question.good, question.bad)
    values = look.lab.values(change, question.bad)
    last = len(values) - 1
    count = len(values) if len(values) <= MOST_VALUES else _SAMPLED
    stacks = [question.bad | {change.axis: values[i * last // (count - 1)]} for i in range(count)]
    if look.fails(question.bad, 0.5):
        look = ends.focused(look, question, question.bad)
    # From the bad end, which is installed by now, and in order: neighbours share wheels.
    for position in reversed(range(count)):
        look.lab.expect(stacks[max(0, position - 1) : position])
        if look.fails(stacks[position], 0.5):
            look.reproduces(stacks[position], ends.patience(question))
        elif look.rate().passes:
            look.fails(stacks[position], ROUGHLY)
    look.lab.expect([])
    if not any(look.tally(stack).failures for stack in stacks):
        return _noted(_no_transition(look, question), look, stacks, len(values))

    def cases(allowed: float) -> Iterator[Case]:
        look.allowed = allowed
        states = [(s, state) for s in stacks if (state := look.fails(s, _risk(look))) is not None]
        for (one, fails), (other, other_fails) in itertools.pairwise(states):
            if fails != other_fails:
                good, bad = (other, one) if fails else (one, other)
                yield ends.focused(look, question, bad), good, bad

    answer = inquire(question, cases)
    if not answer.culprits:
        answer = Answer(Verdict.ALWAYS_FAILS, "Every value that could be tested fails.", 1)
    return _noted(answer, look, stacks, len(values))


def _risk(look: Evidence) -> float:
    """Return the chance of error to accept for a value that is not next to a transition.

    As long as the failure has shown in every run of a bad stack, one pass is enough.
    """
    return ROUGHLY if look.rate().passes else 0.5


def _no_transition(look: Evidence, question: Question) -> Answer:
    if not look.ledger.installable(question.bad):
        return Answer(
            Verdict.INCONCLUSIVE, "The bad end is incompatible; leave out --all for that."
        )
    try:
        ends.check_bad_end(look, question)
    except Stopped as stopped:
        return stopped.answer
    return sweep(look, question)


def _noted(answer: Answer, look: Evidence, stacks: list[Stack], total: int) -> Answer:
    """Add to the answer which values were not tested, and how many passed only once or twice."""
    axis = named_changes(stacks[0], stacks[-1])[0].axis
    tallies = {stack[axis]: look.tally(stack) for stack in stacks}
    untested = {value: tally.obstacle for value, tally in tallies.items() if tally.obstacle}
    passes = [t.passes for t in tallies.values() if t.usable and not t.failures]
    notes = [answer.reason, f"{len(stacks) - len(untested)} of {total} values were tested."]
    if passes and min(passes) < 3 and not look.certain:
        few = sum(count < 3 for count in passes)
        notes.append(f"{few} passed only once or twice, which can hide a flaky failure (--repeat).")
    reason = " ".join(filter(None, dict.fromkeys(notes)))
    untested = {**untested, **answer.untested}
    faulted = answer.faulted or any_error(untested.values())
    return dataclasses.replace(answer, reason=reason, untested=untested, faulted=faulted)
