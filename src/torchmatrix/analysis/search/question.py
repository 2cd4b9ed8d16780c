"""The input of a search, `Question`, and its output, `Answer`."""

import dataclasses
import enum
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from torchmatrix.analysis.search.lab import Stack
from torchmatrix.diagnose.identity import Failure
from torchmatrix.model.results import Trial


@dataclass(frozen=True)
class Tolerance:
    """How far a metric may move: a fraction of the good value if `relative`, or else an amount."""

    amount: float
    relative: bool


@dataclass(frozen=True)
class Question:
    """The two ends of a search, and its options.

    Both stacks name the same axes. `max_runs` limits new runs, and not those reused from the store.
    `logged` is the failure in the user's log, which is then the only one to be followed, and
    `suspected` are the axes that it points at.
    """

    good: Stack
    bad: Stack
    confidence: float = 0.95
    min_rate: float = 0.1
    max_runs: int = 500
    least_passes: int = 1
    match: re.Pattern[str] | None = None
    every_transition: bool = False
    metric: str | None = None
    tolerance: Tolerance | None = None
    logged: Failure | None = None
    suspected: tuple[str, ...] = ()


class Verdict(enum.StrEnum):
    """How a search ended."""

    FOUND = "found"
    RANGE = "range"
    NEVER_FAILS = "never-fails"
    ALWAYS_FAILS = "always-fails"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Rewording:
    """The place on an axis where the message of a failure changes.

    `last` is the last value with the culprit's wording, and `first` is the first with the wording
    of `failure`.
    """

    last: str
    first: str
    failure: Trial


@dataclass(frozen=True)
class Culprit:
    """An axis that causes the failure, with the nearest tested good and bad values.

    `untested` maps each value between those two to the reason why it was not tested. `carrier` is
    the axis whose change brought this one along. `partners` are the axes that fail only together
    with it. `moved_with` are the other axes that differ between its two stacks and are not cleared.

    `unseen_after` counts the values from it to the bad end that were not seen to fail, and
    `sampled` says whether a fix was looked for among them. `unjudged_samples` maps the samples that
    could not be tested to the reason. `earlier_breaks` are earlier values at which the same failure
    began, and after which it was fixed again.
    """

    axis: str
    good: str
    bad: str
    good_stack: Stack
    bad_stack: Stack
    failure: Trial
    untested: Mapping[str, str] = field(default_factory=dict)
    carrier: str | None = None
    partners: tuple[str, ...] = ()
    moved_with: tuple[str, ...] = ()
    reworded: Rewording | None = None
    unseen_after: int = 0
    sampled: bool = False
    earlier_breaks: tuple[str, ...] = ()
    unjudged_samples: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Pin:
    """Axis values that avoid the failure, and the stack on which they were seen to pass."""

    values: Mapping[str, str]
    stack: Stack


@dataclass(frozen=True)
class LaterRelease:
    """The newest release of a package, and the bad stack with that release in it.

    Both are None if the bad stack has the newest release already.
    """

    axis: str
    version: str | None = None
    stack: Stack | None = None


@dataclass(frozen=True)
class Answer:
    """The verdict of a search, with its culprits and its evidence.

    - `rate` is the failures and the runs of the stacks that showed the failure.
    - `states` maps each stack that was tried to "good", "bad", or the reason why it was skipped.
    - `faulted` is true if an error of torchmatrix or its services left the answer incomplete.
    - `suspects` maps each axis that is neither blamed nor cleared to the reason.
    - `cleared_at` has the good value at which each cleared axis was seen with the failure.
    - `background` is the failures and the runs of the good stacks, if those show the failure too.
    - `install_limit` is set if the bad end does not install. `bad_end` was then used in its place.
    - `later` has the newer releases that were tried on a bad end that is a whole environment.
    """

    verdict: Verdict
    reason: str = ""
    confidence: float = 0.0
    culprits: tuple[Culprit, ...] = ()
    cleared: tuple[str, ...] = ()
    not_separated: tuple[str, ...] = ()
    untested: Mapping[str, str] = field(default_factory=dict)
    pin: Pin | None = None
    failure: Trial | None = None
    rate: tuple[int, int] = (0, 0)
    measure: Mapping[str, object] | None = None
    states: Mapping[Stack, str] = field(default_factory=dict)
    trials: Mapping[Stack, list[Trial]] = field(default_factory=dict)
    faulted: bool = False
    suspects: Mapping[str, str] = field(default_factory=dict)
    cleared_at: Mapping[str, str] = field(default_factory=dict)
    background: tuple[int, int] | None = None
    install_limit: Culprit | None = None
    bad_end: Stack | None = None
    later: tuple[LaterRelease, ...] = ()


class Stopped(Exception):
    """Ends the search without a culprit. `answer` has the verdict and the reason."""

    def __init__(
        self, reason: str, verdict: Verdict = Verdict.INCONCLUSIVE, confidence: float = 0.0
    ) -> None:
        super().__init__(reason)
        self.answer = Answer(verdict, reason, confidence)


def good_values(culprits: Sequence[Culprit]) -> dict[str, str]:
    """Return the axis values that undo the culprits.

    Where several culprits fail only together, undoing one of them is enough.
    """
    values: dict[str, str] = {}
    for culprit in culprits:
        if not values.keys() & set(culprit.partners):
            values[culprit.axis] = culprit.good
    return values


def partnered(groups: list[list[Culprit]]) -> Iterator[Culprit]:
    """Yield the culprits of groups that fail only together, each with the others as partners."""
    for group in groups:
        others = [culprit.axis for other in groups if other is not group for culprit in other]
        for culprit in group:
            yield dataclasses.replace(culprit, partners=(*culprit.partners, *others))
