"""Statistics on how often a bad stack fails."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Rate:
    """An estimate of the failure rate, from the runs of stacks that are known to be bad.

    Before any run, every rate is equally likely. So even a failure that has shown every time is not
    taken to be certain.
    """

    failures: int
    passes: int
    certain: bool = False

    @property
    def mean(self) -> float:
        """Return the chance that the next run of a bad stack fails."""
        return 1 - self.all_pass(1)

    def all_pass(self, runs: int) -> float:
        """Return the chance that a bad stack passes this many runs in a row."""
        if self.certain:
            return float(not runs)
        passes, total = self.passes + 1, self.failures + self.passes + 2
        gain = math.lgamma(passes + runs) - math.lgamma(passes)
        return math.exp(gain - math.lgamma(total + runs) + math.lgamma(total))

    def after(self, passes: int) -> "Rate":
        """Return the estimate as it would be if these further passes were of bad stacks too."""
        return Rate(self.failures, self.passes + passes, self.certain)

    def risk(self, passes: int) -> float:
        """Return the chance that a stack with this many passes is bad, starting from even odds."""
        chance = self.all_pass(passes)
        return chance / (1 + chance)


def runs_to_rule_out(rate: float, confidence: float) -> int:
    """Return how many passes in a row rule out this failure rate with this confidence."""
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
