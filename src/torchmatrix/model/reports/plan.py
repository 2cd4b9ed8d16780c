"""The types of a plan's report, which says what a run would do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torchmatrix.model.lock import Lock
from torchmatrix.model.shapes import PredictionRecord


@dataclass(frozen=True)
class PlannedCell:
    """One stack and the workloads to run on it. Unless it is `planned`, it has a `reason`."""

    asked: Mapping[str, str]
    stack: Mapping[str, str]
    workloads: list[str]
    status: str
    kind: str | None
    reason: str | None
    as_of: str | None
    lock: Lock | None
    predictions: Sequence[PredictionRecord]


@dataclass(frozen=True)
class PlanReport:
    """The cells of a run, and the bytes that the cache lacks for them. `disk` is an estimate."""

    cells: list[PlannedCell]
    download: int
    disk: int
    budget: int
    device: str
    coverage: str | None
