"""How often the search and the sorting make a false claim, in worlds that are built to mislead.

Usage: python benchmarks/hostile.py [WORLDS OF EACH KIND]
"""

import statistics
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import bisect_worlds
import upgrade_worlds
from simulated import Outcome
from tabulate import tabulate

KINDS: dict[str, Callable[[int], Outcome]] = {
    "bisect": bisect_worlds.outcome,
    "upgrade": upgrade_worlds.outcome,
}
LEAST_RIGHT = 0.9


@dataclass(frozen=True)
class Score:
    """`false` and `allowed` are shares of the answers that claim something, `right` of all."""

    worlds: int
    right: float
    false: float
    allowed: float


def scores(outcomes: Iterable[Outcome]) -> Iterator[tuple[str, Score]]:
    """Yield the score of the deterministic worlds, which allow no false claim, and of the flaky."""
    outcomes = list(outcomes)
    for name, is_flaky in (("deterministic", False), ("flaky", True)):
        own = [each for each in outcomes if each.is_flaky == is_flaky]
        risks = [1 - each.confidence for each in own if each.confidence is not None]
        right = statistics.fmean(each.is_right for each in own)
        false = sum(each.false_claim is not None for each in own) / len(risks)
        yield name, Score(len(own), right, false, statistics.fmean(risks) if is_flaky else 0.0)


def main() -> int:
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 10_000)
    rows, holds = [], True
    for kind, outcome in KINDS.items():
        with ProcessPoolExecutor() as pool:
            outcomes = list(pool.map(outcome, seeds, chunksize=50))
        for seed, each in enumerate(outcomes):
            if each.false_claim and not each.is_flaky:
                print(f"{kind} world {seed}: {each.false_claim}")
        for name, score in scores(outcomes):
            rows.append({"command": kind, "kind": name, **vars(score)})
            holds &= score.false <= score.allowed
        holds &= statistics.fmean(each.is_right for each in outcomes) >= LEAST_RIGHT
    print(tabulate(rows, "keys", floatfmt=".2%"))
    return not holds


if __name__ == "__main__":
    sys.exit(main())
