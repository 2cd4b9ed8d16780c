"""The types of a bisect's report.

A field that was added after the first release has a default, which a report that was stored without
it gets when it is read.
"""

from dataclasses import dataclass, field
from typing import Literal

from torchmatrix.model.reports.fields import Omission

BisectVerdict = Literal["found", "range", "never-fails", "always-fails", "inconclusive"]


@dataclass(frozen=True)
class AxisChange:
    """An axis with its value on the good side and on the bad side."""

    axis: str
    good: str
    bad: str


@dataclass(frozen=True)
class Rewording:
    """The last value whose failure has the culprit's words, and the first with other words."""

    last: str
    first: str
    kind: str | None
    root: str | None


@dataclass(frozen=True, kw_only=True)
class Culprit(AxisChange):
    """A change that broke the workload, given as the nearest tested value on each side.

    `untested` are the values between those two. `carrier` is the axis that brought this one along,
    and `partners` are axes that fail only together with it. `changed` has everything else that
    differs between the two stacks. `compare` is a link to the commits. `tests` are the ids of the
    tests that it broke, if the workload is a suite. `good_stack` and `bad_stack` are the two
    stacks as they were asked for. `unjudged_samples` has the values after it that were tried for a
    later fix and could not be tested, each with the reason.
    """

    untested: list[str]
    direction: str | None
    subject: str | None
    good_runs: int
    carrier: str | None
    partners: list[str]
    moved_with: list[str] = field(default_factory=list)
    kind: str | None
    root: str | None
    reworded: Rewording | None = None
    unseen_after: int = 0
    sampled: bool = False
    earlier_breaks: list[str] = field(default_factory=list)
    tests: list[str] = field(default_factory=list)
    changed: list[AxisChange]
    compare: str | None
    good_command: str
    bad_command: str
    good_stack: dict[str, str] = field(default_factory=dict)
    bad_stack: dict[str, str] = field(default_factory=dict)
    unjudged_samples: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class InstallLimit(AxisChange):
    """The last value that installs and the first that does not, with the reason."""

    reason: str | None


@dataclass(frozen=True)
class ClearedAxis:
    """An axis that is not to blame, since the failure was seen at its good value."""

    axis: str
    good: str


@dataclass(frozen=True)
class Suspect:
    """An axis that is neither blamed nor cleared."""

    axis: str
    reason: str


@dataclass(frozen=True)
class FailureRate:
    """The number of runs that showed the failure, out of the number made."""

    failures: int
    runs: int


@dataclass(frozen=True)
class MetricLimit:
    """The rule by which a bisect of a metric tells good stacks from bad ones.

    A stack is bad if its median is more than `margin` from `good`, in `direction`. The direction is
    1 for higher, -1 for lower, and 0 for either.
    """

    name: str
    good: float
    margin: float
    direction: int
    noise: float


@dataclass(frozen=True)
class Pin:
    """Values that avoid the failure, as lines to install, and the stack on which they passed."""

    values: dict[str, str]
    lines: list[str]
    stack: dict[str, str]
    runs: int


@dataclass(frozen=True)
class WayOut:
    """The fewest pins with which the bad environment was seen to pass.

    `constraints` are the lines of a constraints file, with what had to move with the pins. `file`
    is where they were written, and `result` is the id of the result that proves them.
    """

    constraints: list[str]
    result: str
    file: str | None = None


@dataclass(frozen=True)
class LaterRelease:
    """The newest release of a package, tried in the bad environment.

    `version` is null if the bad environment has the newest already. `mends` is null if it could
    not be judged, and `reason` then says why.
    """

    axis: str
    version: str | None
    mends: bool | None
    reason: str | None = None


@dataclass(frozen=True)
class TriedStack:
    """One stack that the search tried. `result` is the id of its result."""

    result: str
    asked: dict[str, str]
    stack: dict[str, str]
    state: str
    reason: str | None
    runs: int
    failures: int
    value: float | None


@dataclass(frozen=True, kw_only=True)
class BisectReport:
    """The verdict of a bisect with its evidence. Only the verdict `found` blames a version.

    `incomplete` is true where a fault of torchmatrix or of the host left a gap in the answer.
    `good_end_tested` is false where the search never had to run the good end.
    """

    verdict: BisectVerdict
    reason: str | None
    culprits: list[Culprit]
    together: bool
    cleared: list[str]
    cleared_at: list[ClearedAxis] = field(default_factory=list)
    not_separated: list[str]
    suspects: list[Suspect]
    untested: list[str]
    untested_because: dict[str, str]
    confidence: float
    runs: int
    reused: int
    stacks: int
    workload: str
    good: dict[str, str]
    bad: dict[str, str]
    kind: str | None
    root: str | None
    rate: FailureRate
    background: FailureRate | None = None
    install_limit: InstallLimit | None = None
    not_honoured: list[Omission] = field(default_factory=list)
    metric: MetricLimit | None
    pin: Pin | None
    way_out: WayOut | None = None
    later_releases: list[LaterRelease] = field(default_factory=list)
    probes: list[TriedStack]
    lines: dict[str, list[str]] = field(default_factory=dict)
    incomplete: bool
    good_end_tested: bool = True
