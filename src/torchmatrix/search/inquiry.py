"""Reasoning again, with more runs each time, until the answer is as sure as was asked."""

from collections.abc import Callable, Iterable, Sequence

from torchmatrix.search import ends
from torchmatrix.search.blame import Blame, NothingPasses
from torchmatrix.search.evidence import Evidence
from torchmatrix.search.lab import Stack
from torchmatrix.search.question import Answer, Question, Stopped, Verdict

_MOST_ROUNDS = 30

# Evidence about one failure, a good stack and a bad one.
Case = tuple[Evidence, Stack, Stack]


def inquire(question: Question, cases: Callable[[float], Iterable[Case]]) -> Answer:
    """`cases` is asked anew in each round, with the risk that one conclusion may then carry."""
    allowed = (1 - question.confidence) / 2
    for _ in range(_MOST_ROUNDS):
        blames, culprits = [], []
        try:
            for evidence, good, bad in cases(allowed):
                evidence.allowed = allowed
                blames.append(Blame(evidence, ends.patience(question)))
                culprits += blames[-1].culprits(good, bad)
        except NothingPasses as nothing:
            if evidence.tally(nothing.stack).obstacle and nothing.stack == question.good:
                ends.without_good_end(evidence, question)
            continue
        risk = sum(blame.risk() for blame in blames)
        if risk <= 1 - question.confidence:
            blamed = [culprit.axis for culprit in culprits]
            stuck = _without([a for blame in blames for a in blame.not_separated], blamed)
            untested = {v: why for culprit in culprits for v, why in culprit.untested.items()}
            return Answer(
                Verdict.RANGE if untested else Verdict.FOUND,
                confidence=1 - risk,
                culprits=tuple({(c.axis, c.good, c.bad): c for c in culprits}.values()),
                cleared=_without([a for b in blames for a in b.cleared], [*blamed, *stuck]),
                not_separated=stuck,
                untested=untested,
                faulted=any(why.startswith("error") for why in untested.values()),
            )
        # A risk of 1 is a conclusion that later runs overturned, not one that needs more runs.
        allowed /= 2 if risk < 1 else 1
    raise Stopped("The runs keep contradicting each other.")


def _without(axes: Sequence[str], others: Sequence[str]) -> tuple[str, ...]:
    return tuple(axis for axis in dict.fromkeys(axes) if axis not in others)
