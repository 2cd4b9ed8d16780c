"""The types of the report of an upgrade, or of a comparison of two runs.

A field that was added after the first release has a default, as in the report of a bisect.
"""

from dataclasses import dataclass, field
from typing import Literal

from torchmatrix.model.reports.bisect import BisectVerdict, Culprit, InstallLimit, Pin
from torchmatrix.model.reports.fields import Omission
from torchmatrix.model.results import Status

UpgradeVerdict = Literal["safe", "regressed", "incomplete"]


@dataclass(frozen=True)
class MetricDrift:
    """The median of a metric on each side. `over` says that it moved beyond what is allowed."""

    metric: str
    from_: float | None
    to: float | None
    over: bool


@dataclass(frozen=True)
class BisectSummary:
    """The bisect of one regression. It has no `id` if no search could be made."""

    id: str | None
    verdict: BisectVerdict
    reason: str | None
    culprits: list[Culprit]
    together: bool = False
    cleared: list[str] = field(default_factory=list)
    confidence: float = 0.0
    pin: Pin | None = None
    install_limit: InstallLimit | None = None


@dataclass(frozen=True)
class ChangedTests:
    """The ids of a suite's tests, by what became of them, less those that pass on both sides.

    `not_tested` ran before, and were skipped, not run or not collected after. `flaky` passed only
    at times on a side, and `new_failures` fail after in a way that was not seen before.
    """

    regressed: list[str]
    fixed: list[str]
    not_tested: list[str]
    still_failing: list[str]
    flaky: list[str]
    new_failures: list[str]


@dataclass(frozen=True)
class WorkloadChange:
    """What became of one workload in one cell. A side that has no such workload is None."""

    workload: str
    cell: dict[str, str]
    change: str
    from_: Status | None
    to: Status | None
    from_result: str | None
    to_result: str | None
    kind: str | None
    root: str | None
    reason: str | None
    drift: list[MetricDrift]
    bisect: BisectSummary | None
    tests: ChangedTests | None = None


@dataclass(frozen=True, kw_only=True)
class UpgradeReport:
    """The verdict of an upgrade with its evidence.

    `could_miss` is the rate of a failure that `least_runs` passes would probably not have shown.
    `incomplete` is true where a fault of torchmatrix or of the host kept it from an answer.
    """

    verdict: UpgradeVerdict
    missing_evidence: list[str] = field(default_factory=list)
    not_honoured: list[Omission] = field(default_factory=list)
    from_: str
    to: str
    changes: list[WorkloadChange]
    least_runs: int
    could_miss: float | None
    cpu_only: int
    incomplete: bool
