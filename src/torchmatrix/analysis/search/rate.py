"""What is known of how often a bad stack fails."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Rate:
    """Runs of stacks that are known to be bad. Before any, every rate is equally likely.

    So even a failure that has shown every time is not taken to be certain.
    """

    failures: int
    passes: int
    certain: bool = False

    @property
    def mean(self) -> float:
        """The chance that the next run of a bad stack fails."""
        return 1 - self.all_pass(1)

    def all_pass(self, runs: int) -> float:
        """The chance that a bad stack passes this many runs in a row."""
        if self.certain:
            return float(not runs)
        passes, total = self.passes + 1, self.failures + self.passes + 2
        gain = math.lgamma(passes + runs) - math.lgamma(passes)
        return math.exp(gain - math.lgamma(total + runs) + math.lgamma(total))

    def after(self, passes: int) -> "Rate":
        """If these passes were of bad stacks too."""
        return Rate(self.failures, self.passes + passes, self.certain)

    def risk(self, passes: int) -> float:
        """That a stack with these passes is bad after all, from even odds."""
        chance = self.all_pass(passes)
        return chance / (1 + chance)


def runs_to_rule_out(rate: float, confidence: float) -> int:
    """Passes in a row that a stack with this failure rate would rarely give."""
    return 1 if rate >= 1 else math.ceil(math.log(1 - confidence) / math.log(1 - rate))


def chance_of_excess(more: tuple[int, int], fewer: tuple[int, int]) -> float:
    """Return the chance that equal rates put this many of the failures on the first side.

    Each side is its failures and its runs. This is Fisher's exact test, one-sided.
    """
    failures = more[0] + fewer[0]
    ways = (
        math.comb(more[1], k) * math.comb(fewer[1], failures - k)
        for k in range(more[0], failures + 1)
    )
    return sum(ways) / math.comb(more[1] + fewer[1], failures)
