"""The types of the report of `bounds`."""

from dataclasses import dataclass
from typing import Literal

from torchmatrix.model.reports.fields import Omission

Outcome = Literal["pass", "fail", "flaky", "not-judged"]


@dataclass(frozen=True)
class Sample:
    """What was learned of one release. `result` is the id of the result that shows it, if any.

    A release is `not-judged` if it could not be installed, was skipped, or met with an error.
    """

    version: str
    outcome: Outcome
    is_declared: bool
    reason: str | None = None
    result: str | None = None


@dataclass(frozen=True)
class Bound:
    """The releases of one dependency on which the workload passes.

    `declared` is empty if any release is allowed, and None if the project does not declare the
    package. No sampled release from `lowest` to `highest` failed. `holds` is None if the evidence
    does not decide it. `line` is the requirement for pyproject.toml.
    """

    axis: str
    declared: str | None
    lowest: str | None
    highest: str | None
    holds: bool | None
    line: str | None
    sampled: list[Sample]
    not_tried: list[str]


@dataclass(frozen=True, kw_only=True)
class BoundsReport:
    """The bounds of each dependency of a project, with their evidence.

    `anchor` is the id of the result that the others are compared with, and `known_failures` are the
    tests that fail there too. `reason` says why there is no anchor. `held` has the axes that were
    not varied. `incomplete` is true where a fault of torchmatrix or of the host left a gap.
    """

    project: str
    bounds: list[Bound]
    anchor: str | None
    reason: str | None
    known_failures: list[str]
    held: dict[str, str]
    not_honoured: list[Omission]
    incomplete: bool
