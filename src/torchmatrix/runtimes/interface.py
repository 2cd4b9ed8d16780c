"""What a runtime is asked to do."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from torchmatrix.layers.builder import CellLayers
from torchmatrix.resolve.existing import Ground


@dataclass(frozen=True)
class Conditions:
    """None means that no limit was asked for."""

    memory: int | None = None
    shm: int | None = None
    network: bool = False


@dataclass(frozen=True)
class ReadyCell:
    """Layers that a runtime has made ready. Paths given as text are as seen from inside."""

    layers: CellLayers
    interpreter: str
    glibc_folder: str
    path: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Launch:
    """One start of the supervisor in the trial's `folder`.

    `binds` has the host's path for each read-only path inside. An `interactive` one gets our
    standard streams. With a `peer`, the address where its ranks meet those of other hosts, it gets
    this host's own network and name.
    """

    cell: ReadyCell
    folder: Path
    binds: Mapping[str, Path]
    conditions: Conditions
    gpus: tuple[str, ...]
    interactive: bool = False
    peer: str | None = None


@dataclass(frozen=True)
class Ended:
    """What the runtime saw from outside. `complaint` is the supervisor's own output."""

    oom_killed: bool = False
    complaint: str = ""


class Runtime(Protocol):
    """Its own failures are HarnessErrors, never a command's result."""

    name: str
    # Whether it shares the host's files and ports, and has the supervisor watch memory.
    on_host: bool

    def refusal(self, conditions: Conditions, ground: Ground | None) -> str | None:
        """Why it cannot enforce these conditions, or run on that ground, if it cannot."""

    def inside(self, host: Path, usual: str) -> str:
        """Where a cell sees a folder whose place in a container is `usual`."""

    def prepare(self, layers: CellLayers, lease: ExitStack) -> ReadyCell:
        """Whatever has to be made once for these layers."""

    def execute(self, launch: Launch) -> Ended:
        """Run the supervisor to its end and leave nothing behind, even when interrupted."""
