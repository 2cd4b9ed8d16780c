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
from torchmatrix.model.suites import SuiteRecord

LOADED = ("torch", "python", "glibc", "cuda", "cudnn", "nccl")
TIERS = ("cpu", "reduced", "faithful")
NO_GPU = "no-gpu"


class Status(enum.StrEnum):
    """The outcome of a workload on a stack."""

    PASS = "pass"
    FAIL = "fail"
    FLAKY = "flaky"
    INCOMPATIBLE = "incompatible"
    SKIPPED = "skipped"
    ERROR = "error"

    @property
    def failed(self) -> bool:
        """Return whether the workload ran and failed at least once."""
        return self in (Status.FAIL, Status.FLAKY)

    @property
    def ran(self) -> bool:
        """Return whether the workload ran, so that the status is evidence about it."""
        return self.failed or self is Status.PASS

    @property
    def tells(self) -> bool:
        """Return whether the status is evidence about the stack, which a skip or error is not."""
        return self.ran or self is Status.INCOMPATIBLE


@dataclass(frozen=True)
class NotHonoured:
    """Something that the user asked for and that was left out or replaced, with the reason.

    `limits_verdict` is false where the omission does not weaken a verdict, as when the user's own
    flags supersede what was left out.
    """

    what: str
    why: str
    limits_verdict: bool = True

    def to_json(self) -> dict[str, str]:
        """Return an entry of `not_honoured`."""
        return {"what": self.what, "why": self.why}


def now() -> str:
    """Return the current time in UTC, in the form that stored records use."""
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Trial:
    """The judged outcome of running a workload once, or the reason why it could not be run.

    A metric that was not a finite number is None. `log` is a file name in the store. `crowded` says
    that other work of ours ran beside the trial, so that its timings mean little. `rank`, `ending`,
    `followed` and `next_step` come from the diagnosis of its log, and `stacks` holds the call
    stacks of a hang or a crash. `host` is set if the trial ran on another host than its run, and
    `job` is then the id that the scheduler gave it.

    `exception`, `test`, `place` and `raised_in` are the `Site` of a failure. `tests_passed` comes
    from a test runner's summary, if the log has one. `ignored_files` are the files that the script
    names and that git's rules kept out of the cell. `unread_metrics` are METRIC lines that held no
    number. `better` says "higher" or "lower" for each metric that gives its direction.

    `tests` has the result of each test, if the workload ran a suite. `artifacts` has the name in
    the store of each file that was kept from the trial, by its path in the workload's folder.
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
    tests: SuiteRecord | None = None
    artifacts: Mapping[str, str] = field(default_factory=dict)

    @property
    def failure(self) -> Failure:
        """Return what identifies the trial's failure, or its reason for being incompatible."""
        site = Site(self.exception, self.test, self.place, self.raised_in)
        return Failure(str(self.kind), self.root or self.reason or "", site, self.signal)

    @property
    def left_out(self) -> list[NotHonoured]:
        """Return the `ignored_files` as omissions.

        One of them limits a verdict if the trial failed for lack of that file.
        """
        why = "git ignores it, so it is not in the cell; add it with --input or --mount"
        return [NotHonoured(name, why, name in (self.root or "")) for name in self.ignored_files]

    @property
    def missed_gpu(self) -> bool:
        """Return whether the trial was skipped for lack of a GPU, or passed without using one."""
        return self.kind == NO_GPU or (self.status is Status.PASS and self.device != "gpu")


@dataclass(frozen=True)
class Result(Trial):
    """The outcome of all trials of a workload on a stack, with the details of the most telling.

    `other_failures` are the different failures of its other trials. Results with the same
    `trial_key` come from the very same trial. `failed_before` counts the stored failures of that
    trial which this result's passes are too few to rule out. `command_key` tells apart commands
    that were typed and happen to get the same name; it is empty for a workload of a definition.
    `readings_alone` has, for each metric with a direction, its values in the passes that had the
    machine to themselves.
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
    # How many of its `runs` came from the store.
    reused_runs: int = 0

    @property
    def distinct_failures(self) -> list[Failure]:
        """Return each different failure that its trials showed."""
        own = [self] if self.status.failed or self.status is Status.INCOMPATIBLE else []
        others = [Trial(Status.FAIL, **fields) for fields in self.other_failures]
        return [trial.failure for trial in (*own, *others)]


@dataclass(frozen=True)
class Run:
    """The results of one command, with the time and place at which it ran.

    `planned` is more than the number of results if the command was interrupted. `bisect` or
    `upgrade` holds the answer of such a command, as in its JSON, once it has come to an end.
    `coverage` says how far the cells cover the matrix, if they are not all of it. A run that was
    made from other runs lists the id, date and runtime of each in `merged`, and is never stored.
    `not_honoured` has the `what` and `why` of each thing that the user gave a plain run and that it
    could not honour. `project` is the name of the project whose workloads it ran, if there is one.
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
    project: str | None = None

    @property
    def is_plain(self) -> bool:
        """Return whether the run is only a table of results, and not a bisect or an upgrade."""
        return not (self.bisect or self.upgrade)

    def host_of(self, result: Result) -> HostRecord:
        """Return the host that one of the run's results ran on."""
        return result.host or self.host

    def runtime_of(self, result: Result) -> str:
        """Return the name of the runtime that one of the run's results ran in."""
        own = (run["runtime"] for run in self.merged if result.id.startswith(run["id"]))
        return next(own, self.runtime)

    @property
    def exit_code(self) -> int:
        """Return the exit code that the results call for.

        It is 3 if an error or a lacking GPU left the answer incomplete, 1 if there was an
        unexpected failure or nothing ran, and otherwise 0.
        """
        lacking = self.device == "gpu" and any(result.missed_gpu for result in self.results)
        if lacking or any(result.status is Status.ERROR for result in self.results):
            return 3
        surprised = any(result.status.failed and not result.expected for result in self.results)
        return int(surprised or not any(result.status.ran for result in self.results))
