"""Trials, results and runs: what is stored and reported."""

import datetime
import enum
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from torchmatrix.diagnose.identity import Failure
from torchmatrix.diagnose.site import Site
from torchmatrix.model.lock import Lock
from torchmatrix.model.shapes import (
    CallStacksRecord,
    HostRecord,
    LoggedErrorRecord,
    MergedRunRecord,
    OtherFailureRecord,
    PredictionRecord,
)

LOADED = ("torch", "python", "glibc", "cuda", "cudnn", "nccl")
TIERS = ("cpu", "reduced", "faithful")
NO_GPU = "no-gpu"


class Status(enum.StrEnum):
    """Of a workload on a stack."""

    PASS = "pass"
    FAIL = "fail"
    FLAKY = "flaky"
    INCOMPATIBLE = "incompatible"
    SKIPPED = "skipped"
    ERROR = "error"

    @property
    def failed(self) -> bool:
        """It ran, and at least once badly."""
        return self in (Status.FAIL, Status.FLAKY)

    @property
    def ran(self) -> bool:
        """It is evidence about the workload."""
        return self.failed or self is Status.PASS

    @property
    def tells(self) -> bool:
        """It is evidence about the stack, which a skip or an error is not."""
        return self.ran or self is Status.INCOMPATIBLE


@dataclass(frozen=True)
class NotHonoured:
    """Something that the user gave, and why it was left out or replaced.

    It does not limit a verdict where the user's own flags supersede it.
    """

    what: str
    why: str
    limits_verdict: bool = True

    def to_json(self) -> dict[str, str]:
        """Return an entry of `not_honoured`."""
        return {"what": self.what, "why": self.why}


def now() -> str:
    """The time in UTC, as records have it."""
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Trial:
    """One run of a workload, judged; or the reason why there was none.

    A metric that was not a finite number is None. `log` is a file name in the store. `crowded`
    says that other work of ours ran beside it, so that its timings mean little. `rank`, `ending`,
    `followed` and `next_step` are of the diagnosis, and `stacks` of a hang or a crash. `host` is
    set where it did not run on its run's own, and `job` is then the scheduler's id.

    `exception`, `test`, `place` and `raised_in` are the `Site` of a failure. `tests_passed` is from
    a test runner's summary, if the log has one. `ignored_files` are those that the script names and
    that git's rules kept out of the cell. `unread_metrics` are METRIC lines that held no number.
    `better` says "higher" or "lower" of each metric that gives its direction.
    """

    status: Status
    kind: str | None = None
    root: str | None = None
    reason: str | None = None
    device: str = "cpu"
    tier: str = "cpu"
    loaded: Mapping[str, str | None] = field(default_factory=lambda: dict.fromkeys(LOADED))
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    seconds: float | None = None
    peak_memory: int | None = None
    crowded: bool = False
    log: str | None = None
    rank: int | None = None
    signal: str | None = None
    ending: str | None = None
    next_step: str | None = None
    followed: Sequence[LoggedErrorRecord] = field(default_factory=list)
    stacks: Sequence[CallStacksRecord] = field(default_factory=list)
    date: str = field(default_factory=now)
    host: HostRecord | None = None
    job: str | None = None
    # A new field goes below, so that those of `Result` keep their positions.
    _: KW_ONLY
    exception: str | None = None
    test: str | None = None
    place: str | None = None
    raised_in: str | None = None
    tests_passed: int | None = None
    ignored_files: Sequence[str] = field(default_factory=list)
    unread_metrics: Sequence[str] = field(default_factory=list)
    better: Mapping[str, str] = field(default_factory=dict)

    @property
    def failure(self) -> Failure:
        """Return what its failure, or its reason for being incompatible, is known by."""
        site = Site(self.exception, self.test, self.place, self.raised_in)
        return Failure(str(self.kind), self.root or self.reason or "", site, self.signal)

    @property
    def left_out(self) -> list[NotHonoured]:
        """Return its `ignored_files`. One limits a verdict if the trial failed for lack of it."""
        why = "git ignores it, so it is not in the cell; add it with --input or --mount"
        return [NotHonoured(name, why, name in (self.root or "")) for name in self.ignored_files]

    @property
    def missed_gpu(self) -> bool:
        """It was skipped for lack of one, or passed without using one."""
        return self.kind == NO_GPU or (self.status is Status.PASS and self.device != "gpu")


@dataclass(frozen=True)
class Result(Trial):
    """All the trials of a workload on a stack, told by the one that says most.

    `other_failures` are the different failures of its other trials. Results with one `trial_key`
    are of the very same trial. `failed_before` counts the stored failures of that trial which
    this result's passes are too few to rule out. `command_key` tells apart commands that were typed
    and happen to get one name; it is empty for a workload of a definition. `readings_alone` has,
    for each metric with a direction, its values in the passes that had the machine to themselves.
    """

    id: str = ""
    asked: Mapping[str, str] = field(default_factory=dict)
    stack: Mapping[str, str] = field(default_factory=dict)
    workload: str = ""
    expected: bool = False
    runs: int = 0
    failures: int = 0
    reused: bool = False
    lock: Lock | None = None
    glibc_origin: str | None = None
    command: str = ""
    predictions: Sequence[PredictionRecord] = field(default_factory=list)
    other_failures: Sequence[OtherFailureRecord] = field(default_factory=list)
    trial_key: str | None = None
    failed_before: int = 0
    command_key: str | None = None
    readings_alone: Mapping[str, Sequence[float]] = field(default_factory=dict)

    @property
    def distinct_failures(self) -> list[Failure]:
        """Return each different failure that its trials showed."""
        own = [self] if self.status.failed or self.status is Status.INCOMPATIBLE else []
        others = [Trial(Status.FAIL, **fields) for fields in self.other_failures]
        return [trial.failure for trial in (*own, *others)]


@dataclass(frozen=True)
class Run:
    """One command's results. `planned` is more than their number if it was interrupted.

    `bisect` or `upgrade` is the answer of one that came to an end, as in its JSON. `coverage` says
    how far the cells cover the matrix, if they are not all of it. One that is `merged` from others
    has the id, date and runtime of each, and is never stored. `not_honoured` has the `what` and
    `why` of each thing that the user gave a plain run and that it could not honour.
    """

    id: str
    date: str
    host: HostRecord
    runtime: str
    device: str
    planned: int
    results: tuple[Result, ...] = ()
    bisect: Mapping[str, Any] | None = None
    upgrade: Mapping[str, Any] | None = None
    coverage: str | None = None
    merged: Sequence[MergedRunRecord] = field(default_factory=list)
    not_honoured: Sequence[Mapping[str, str]] = field(default_factory=list)

    @property
    def is_plain(self) -> bool:
        """Whether it is a table of results, with no answer drawn from them."""
        return not (self.bisect or self.upgrade)

    def host_of(self, result: Result) -> HostRecord:
        """Where one of its results ran."""
        return result.host or self.host

    def runtime_of(self, result: Result) -> str:
        """What one of its results ran in."""
        own = (run["runtime"] for run in self.merged if result.id.startswith(run["id"]))
        return next(own, self.runtime)

    @property
    def exit_code(self) -> int:
        """3 for an answer left incomplete, 1 for an unexpected failure or nothing run, else 0."""
        lacking = self.device == "gpu" and any(result.missed_gpu for result in self.results)
        if lacking or any(result.status is Status.ERROR for result in self.results):
            return 3
        surprised = any(result.status.failed and not result.expected for result in self.results)
        return int(surprised or not any(result.status.ran for result in self.results))
