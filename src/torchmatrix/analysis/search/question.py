"""What a search is asked, and what it answers."""

import enum
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from torchmatrix.analysis.search.lab import Stack
from torchmatrix.model.results import Trial


@dataclass(frozen=True)
class Tolerance:
    """A share of the good end's value, or else an amount."""

    amount: float
    relative: bool


@dataclass(frozen=True)
class Question:
    """Both stacks name the same axes. `max_runs` limits new runs, not recalled ones."""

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


class Verdict(enum.StrEnum):
    """How a search ended."""

    FOUND = "found"
    RANGE = "range"
    NEVER_FAILS = "never-fails"
    ALWAYS_FAILS = "always-fails"
    INCONCLUSIVE = "inconclusive"


@dataclass(frozen=True)
class Rewording:
    """The last value with the culprit's wording, and the first with that of `failure`."""

    last: str
    first: str
    failure: Trial


@dataclass(frozen=True)
class Culprit:
    """The nearest tested values on each side. `untested` has those between, each with why.

    `carrier` is the axis that brought this one along. `partners` fail only together with it.
    `moved_with` are the axes that differ between its two stacks and are not cleared.

    `unseen_after` counts the values from it to the bad end that were not seen to fail, and
    `sampled` says whether a fix was looked for among them. `earlier_breaks` are the first bad
    values of the same failure that were fixed again before it.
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


@dataclass(frozen=True)
class Pin:
    """Values that avoid the failure, and the stack on which that was seen."""

    values: Mapping[str, str]
    stack: Stack


@dataclass(frozen=True)
class Answer:
    """`rate` is the failures and the runs of the stacks that showed the failure.

    `states` says of each stack that was tried: "good", "bad", or why it was stepped around.
    `faulted` is true where an error on our side left the answer incomplete.
    `suspects` are axes that are neither blamed nor cleared, each with the reason.
    `cleared_at` has the good value at which each cleared axis was seen with the failure.
    `background` is the failures and the runs of the good stacks, where those show it too.
    With an `install_limit`, the bad end does not install, and `bad_end` was searched in its place.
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


class Stopped(Exception):
    """The search ends here, with no culprit."""

    def __init__(
        self, reason: str, verdict: Verdict = Verdict.INCONCLUSIVE, confidence: float = 0.0
    ) -> None:
        super().__init__(reason)
        self.answer = Answer(verdict, reason, confidence)
