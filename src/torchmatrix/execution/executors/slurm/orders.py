"""What goes out to a node, and what comes back."""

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
    """One trial. `addresses` are by node, for ranks that have to find each other."""

    task: Task
    layers: CellLayers
    toolchain: Path | None
    addresses: Mapping[str, str]


@dataclass(frozen=True)
class Order:
    """With no `work` it is a survey, which only says what its node is like."""

    spool: Path
    settings: Settings
    runtime: str
    cores: int
    gpu: bool
    work: Work | None = None
    harness: str = field(default_factory=harness_key)
    name: str = field(default_factory=lambda: secrets.token_hex(8))


class RerunRequest(enum.Enum):
    """Why a job's trial does not count, and has to go out once more."""

    ELSEWHERE = enum.auto()
    WITH_COMPILER = enum.auto()
    ALONE = enum.auto()


@dataclass(frozen=True)
class Report:
    """`hosts` are its nodes. A trial's log is in the spool, and `key` is None if it is not reused.

    A survey has a trial only if it went wrong.
    """

    hosts: tuple[Host, ...]
    runtime: str
    trial: Trial | None = None
    key: str | None = None
    again: RerunRequest | None = None
    notes: tuple[str, ...] = ()
