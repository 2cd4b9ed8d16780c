"""Define the order that goes out to a node, and the report that comes back."""

import enum
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from torchmatrix.environments.layers.builder import CellLayers
from torchmatrix.environments.settings import Settings
from torchmatrix.execution.host import Host
from torchmatrix.execution.trial.task import Task, harness_key
from torchmatrix.model.results import Trial


@dataclass(frozen=True)
class Work:
    """This is what a node needs in order to run one trial.

    `addresses` has the address of each node, for ranks that have to find each other.
    """

    task: Task
    layers: CellLayers
    toolchain: Path | None
    addresses: Mapping[str, str]


@dataclass(frozen=True)
class Order:
    """An order tells one Slurm job what to do.

    With no `work` it is a survey, which only reports what its node is like.
    """

    spool: Path
    settings: Settings
    runtime: str
    cores: int
    gpu: bool
    work: Work | None = None
    harness: str = field(default_factory=harness_key)
    name: str = field(default_factory=lambda: secrets.token_hex(8))


class RerunRequest(enum.Enum):
    """This says why a job's trial does not count, and how it has to be submitted again."""

    ELSEWHERE = enum.auto()
    WITH_COMPILER = enum.auto()
    ALONE = enum.auto()


@dataclass(frozen=True)
class Report:
    """A report is what one Slurm job sends back.

    `hosts` are the job's nodes. The trial's log is in the spool, and `key` is None if the trial
    must not be reused. A survey has a trial only if it went wrong.
    """

    hosts: tuple[Host, ...]
    runtime: str
    trial: Trial | None = None
    key: str | None = None
    again: RerunRequest | None = None
    notes: tuple[str, ...] = ()
