"""How often the shipped search is right, and what it costs, when the failure is flaky.

Usage: python benchmarks/flaky_bisect.py [SEARCHES FOR EACH RATE]
"""

import random
import statistics
import sys
from dataclasses import dataclass

from simulated import FAIL, PASS, SimulatedLab
from tabulate import tabulate

from torchmatrix.analysis.search import Question, Stack, Verdict, search

VERSIONS = [str(number) for number in range(48)]
RATES = (1.0, 0.5, 0.2)
LEAST_RIGHT, MOST_STACKS = 0.95, 9


@dataclass(frozen=True)
class Score:
    """Means over searches. Only `found` with the true boundary is right."""

    right: float
    wrong_blame: float
    confidence: float
    stacks: float
    runs: float
    seconds: float


def one_search(rate: float, seed: int) -> Score:
    chance = random.Random(f"{rate} {seed}")
    first_bad = chance.randrange(1, len(VERSIONS))
    lab = SimulatedLab(
        {"torch": VERSIONS},
        lambda s: FAIL if int(s["torch"]) >= first_bad and chance.random() < rate else PASS,
    )
    answer = search(lab, Question(Stack({"torch": VERSIONS[0]}), Stack({"torch": VERSIONS[-1]})))
    found = answer.verdict is Verdict.FOUND
    right = found and [culprit.bad for culprit in answer.culprits] == [str(first_bad)]
    return Score(right, found and not right, answer.confidence, len(lab.ran), lab.runs, lab.seconds)


def score(rate: float, searches: int) -> Score:
    rows = [vars(one_search(rate, seed)).values() for seed in range(searches)]
    return Score(*map(statistics.fmean, zip(*rows, strict=True)))


def main() -> int:
    searches = int(sys.argv[1]) if sys.argv[1:] else 1000
    scores = {rate: score(rate, searches) for rate in RATES}
    rows = [{"failure rate": rate, **vars(each)} for rate, each in scores.items()]
    print(tabulate(rows, "keys", floatfmt=(".0%", ".1%", ".1%", ".1%", ".1f", ".0f", ".0f")))
    return any(s.right < LEAST_RIGHT or s.stacks > MOST_STACKS for s in scores.values())


if __name__ == "__main__":
    sys.exit(main())
