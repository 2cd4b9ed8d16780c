"""Repeating the search for culprits, with more runs each time, until it is as sure as was asked."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from torchmatrix.analysis.search import ends
from torchmatrix.analysis.search.blame import Blame, NothingPasses
from torchmatrix.analysis.search.confirmation import GoodEndFails
from torchmatrix.analysis.search.evidence import Evidence, any_error
from torchmatrix.analysis.search.lab import Stack, named_changes
from torchmatrix.analysis.search.question import Answer, Question, Stopped, Verdict

_MOST_ROUNDS = 30

# Evidence about one failure, a good stack and a bad one.
Case = tuple[Evidence, Stack, Stack]


def the_ends(evidence: Evidence, question: Question) -> Iterator[Case]:
    """Yield the single case of a search without --all, and check its good end if that is due."""
    if ends.good_end_can_wait(evidence, question):
        yield evidence, question.good, question.bad
        if evidence.rate().passes:
            ends.check_good_end(evidence, question)
        return
    # On a single axis, a good end that cannot be used is stepped around like any other value.
    several = len(named_changes(question.good, question.bad)) > 1
    if not ends.check_good_end(evidence, question) and several:
        ends.without_good_end(evidence, question)
    yield evidence, question.good, question.bad


def inquire(question: Question, cases: Callable[[float], Iterable[Case]]) -> Answer:
    """Look for culprits in rounds, until the answer reaches the confidence that was asked for.

    `cases` is called in each round, with the chance of error that one conclusion may then have.
    """
    allowed = (1 - question.confidence) / 2
    for _ in range(_MOST_ROUNDS):
        blames, culprits = [], []
        try:
            for evidence, good, bad in cases(allowed):
                evidence.allowed = allowed
                blames.append(Blame(evidence, ends.patience(question)))
                culprits += blames[-1].culprits(good, bad)
        except GoodEndFails:
            continue
        except NothingPasses as nothing:
            at_good_end = evidence.tally(question.good)
            is_reworded = evidence.is_reworded(question.good, question.bad)
            unusable = at_good_end.obstacle or (is_reworded and not at_good_end.passes)
            if unusable and nothing.stack == question.good:
                ends.without_good_end(evidence, question)
            continue
        risk = sum(blame.risk() for blame in blames)
        if risk <= 1 - question.confidence:
            blamed = [culprit.axis for culprit in culprits]
            stuck = _without([a for blame in blames for a in blame.not_separated], blamed)
            untested = {v: why for culprit in culprits for v, why in culprit.untested.items()}
            unsampled = [why for culprit in culprits for why in culprit.unjudged_samples.values()]
            doubted = {a: why for blame in blames for a, why in blame.suspects.items()}
            seen = {axis: value for blame in blames for axis, value in blame.cleared.items()}
            cleared = _without(list(seen), [*blamed, *stuck, *doubted])
            return Answer(
                Verdict.RANGE if untested else Verdict.FOUND,
                confidence=1 - risk,
                culprits=tuple({(c.axis, c.good, c.bad): c for c in culprits}.values()),
                cleared=cleared,
                cleared_at={axis: seen[axis] for axis in cleared},
                suspects={a: why for a, why in doubted.items() if a not in blamed},
                not_separated=stuck,
                untested=untested,
                faulted=any_error([*untested.values(), *unsampled]),
            )
        # A risk of 1 is a conclusion that later runs overturned, not one that needs more runs.
        allowed /= 2 if risk < 1 else 1
    raise Stopped("The runs keep contradicting each other.")


def _without(axes: Sequence[str], others: Sequence[str]) -> tuple[str, ...]:
    return tuple(axis for axis in dict.fromkeys(axes) if axis not in others)
