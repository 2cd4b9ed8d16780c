"""A flaky bisect against git-bayesect's own search, on the same simulated versions and costs."""

import random
import statistics
from collections.abc import Iterator

import flaky_bisect
import numpy
from git_bayesect import Bisector
from measuring import Figure
from simulated import INSTALL_SECONDS, RUN_SECONDS

RATE, SEARCHES, CONFIDENCE = 0.2, 1000, 0.95
# It has no limit of its own. A search that gets this far counts as wrong.
MOST_RUNS = 2000
# Its default priors, and the same with the knowledge that a good version hardly ever fails.
PRIORS = {"": {}, ", told that good versions do not fail": {"alpha_old": 0.01, "beta_old": 100.0}}


def figures() -> Iterator[Figure]:
    ours = flaky_bisect.score(RATE, SEARCHES)
    for told, priors in PRIORS.items():
        searches = [one_search(seed, priors) for seed in range(SEARCHES)]
        right, seconds = map(statistics.fmean, zip(*searches, strict=True))
        yield Figure(
            f"Flaky bisect, failing in 20% of runs{told}",
            f"{ours.seconds:.0f} s, {ours.right:.1%} right",
            f"{seconds:.0f} s, {right:.1%} right",
            f"0.7 of its time, as often right: {ours.seconds / seconds:.2f}",
            ours.seconds <= 0.7 * seconds and ours.right >= right,
        )


def one_search(seed: int, priors: dict[str, float]) -> tuple[bool, float]:
    """As `git bayesect run` goes about it, which counts from the newest version."""
    chance, last = random.Random(f"{RATE} {seed}"), len(flaky_bisect.VERSIONS) - 1
    first_bad = chance.randrange(1, last + 1)
    bisector, tried = Bisector([1.0] * (last + 1), **priors), list[int]()
    with numpy.errstate(all="ignore"):
        while bisector.distribution.max() < CONFIDENCE and len(tried) < MOST_RUNS:
            tried.append(index := bisector.select())
            bisector.record(index, last - index >= first_bad and chance.random() < RATE)
    right = len(tried) < MOST_RUNS and last - int(bisector.distribution.argmax()) == first_bad
    return right, len(set(tried)) * INSTALL_SECONDS + len(tried) * RUN_SECONDS
