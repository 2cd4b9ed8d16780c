"""Estimating where the first bad value of an axis is, and how much one more test would tell."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

from torchmatrix.analysis.search.rate import Rate

BEFORE_START = -1


@dataclass(frozen=True)
class Interval:
    """A range that may hold the first bad position: after `low`, up to and including `high`."""

    low: int
    high: int
    chance: float
    rate: Rate


class Posterior:
    """The probability that the first bad value lies in each gap between tested positions.

    `passes` counts the runs at each position before `first_failure`, none of which has failed. The
    probability is uniform within a gap, so an axis can have any number of values. One of the
    possibilities is that the good end is bad as well.
    """

    def __init__(self, passes: Mapping[int, int], first_failure: int, rate: Rate) -> None:
        edges = [BEFORE_START, *sorted(passes), first_failure]
        doubt_of_start = min(max(1, first_failure // 4), 12)
        weighed = []
        for low, high in itertools.pairwise(edges):
            unlucky = sum(count for position, count in passes.items() if position >= high)
            width = high - low + (doubt_of_start - 1 if low == BEFORE_START else 0)
            weighed.append((low, high, width * rate.all_pass(unlucky), rate.after(unlucky)))
        total = sum(weight for _, _, weight, _ in weighed)
        self.stretches = [Interval(a, b, weight / total, r) for a, b, weight, r in weighed]

    @property
    def front(self) -> Interval:
        """Return the interval from the last position that passed to the first that failed."""
        return self.stretches[-1]

    def worth(self, position: int, setup: float, seconds: float, runs: int = 1) -> float:
        """Return the expected information from testing a position, in bits per second.

        The position is taken to be run until it fails, or at most `runs` times.
        """
        failing = noise = spent = 0.0
        for stretch in self.stretches:
            share = min(1, max(0, (position - stretch.low) / (stretch.high - stretch.low)))
            bad, fails = stretch.chance * share, 1 - stretch.rate.all_pass(runs)
            failing += bad * fails
            noise += bad * _entropy(fails)
            spent += (stretch.chance - bad) * runs + bad * fails / stretch.rate.mean
        return (_entropy(failing) - noise) / (setup + spent * seconds)


def _entropy(chance: float) -> float:
    return -sum(p * math.log2(p) for p in (chance, 1 - chance) if p > 0)
