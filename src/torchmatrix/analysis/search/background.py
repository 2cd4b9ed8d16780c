"""Evidence about a failure that good stacks show too, but much more rarely than bad ones."""

import math

from torchmatrix.analysis.search.evidence import Evidence, Tally
from torchmatrix.analysis.search.lab import Stack
from torchmatrix.analysis.search.question import Question

_MOST_RUNS = 80
# A search makes many decisions, and does not come back to one as it does with a plain flake.
_DECISIONS = 10


class RateChange(Evidence):
    """Evidence that classifies a stack by which end's failure rate its runs resemble.

    A stack is bad if its runs are like those of the bad end, and good if they are like the good
    end's. It stays undecided until they are clearly more like one than the other.
    """

    certain = True

    def __init__(self, plain: Evidence, question: Question) -> None:
        super().__init__(plain.ledger, plain.is_bad, question.least_passes, plain.example)
        self._plain = plain
        self._good, self._bad = question.good, question.bad
        self._most_risk = (1 - question.confidence) / 2 / _DECISIONS

    def tally(self, stack: Stack) -> Tally:
        seen = self._plain.tally(stack)
        if seen.obstacle:
            return seen
        if self._doubt(stack) > min(self._most_risk, self.allowed / _DECISIONS):
            is_spent = seen.failures + seen.passes >= _MOST_RUNS
            reason = "its failure rate lies between those of the two ends"
            return Tally(obstacle=reason if is_spent else None)
        return Tally(failures=1) if self._log_odds(stack) > 0 else Tally(passes=1)

    def risk(self, stack: Stack) -> float:
        return min(self._doubt(stack) * _DECISIONS / 4, 0.5)

    def test(self, stack: Stack) -> Tally:
        self.ledger.run(stack, alone=self.needs_machine())
        return self.tally(stack)

    def counts(self) -> tuple[int, int]:
        return self._total("bad")

    def background(self) -> tuple[int, int]:
        """Return the failures and the runs of the good stacks."""
        return self._total("good")

    def _total(self, state: str) -> tuple[int, int]:
        seen = [self._plain.tally(s) for s in list(self.ledger.trials) if self.state(s) == state]
        return sum(t.failures for t in seen), sum(t.failures + t.passes for t in seen)

    def _doubt(self, stack: Stack) -> float:
        """Return the chance that the stack belongs with the end it resembles less, at even odds."""
        return 1 / (1 + math.exp(min(abs(self._log_odds(stack)), 50)))

    def _log_odds(self, stack: Stack) -> float:
        if stack in (self._good, self._bad):
            return math.inf if stack == self._bad else -math.inf
        seen = self._plain.tally(stack)
        good, bad = (self._plain.tally(end) for end in (self._good, self._bad))
        return _log_likelihood(seen, bad) - _log_likelihood(seen, good)


def _log_likelihood(seen: Tally, end: Tally) -> float:
    """Return the log likelihood of these runs at an end's rate, allowing for its uncertainty."""

    def log_beta(failures: int, passes: int) -> float:
        return (
            math.lgamma(failures + 1) + math.lgamma(passes + 1) - math.lgamma(failures + passes + 2)
        )

    together = log_beta(seen.failures + end.failures, seen.passes + end.passes)
    return together - log_beta(end.failures, end.passes)
