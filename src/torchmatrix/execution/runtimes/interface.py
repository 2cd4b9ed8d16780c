"""What a runtime is asked to do."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from torchmatrix.environments.layers.builder import CellLayers
from torchmatrix.environments.resolve.existing import ExistingSystem


@dataclass(frozen=True)
class Conditions:
    """None means that no limit was asked for."""

    memory: int | None = None
    shm: int | None = None
    network: bool = False


@dataclass(frozen=True)
class ReadyCell:
    """Layers that a runtime has made ready. Paths given as text are as seen from inside.

    `gpu_env` is added where a trial has GPUs. `root` is the image, where that is a file or folder.
    """

    layers: CellLayers
    interpreter: str
    glibc_folder: str
    path: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    gpu_env: Mapping[str, str] = field(default_factory=dict)
    root: Path | None = None


@dataclass(frozen=True)
class Launch:
    """One start of the supervisor in the trial's `folder`.

    `binds` has the host's path for each read-only path inside. An `interactive` one gets our
    standard streams. With a `peer`, the address where its ranks meet those of other hosts, it gets
    this host's own network and name. `tmp` is its temporary folder, unless the runtime has one.
    """

    cell: ReadyCell
    folder: Path
    binds: Mapping[str, Path]
    conditions: Conditions
    gpus: tuple[str, ...]
    interactive: bool = False
    peer: str | None = None
    tmp: Path | None = None


@dataclass(frozen=True)
class Ended:
    """What the runtime saw from outside. `complaint` is the supervisor's own output."""

    oom_killed: bool = False
    complaint: str = ""


class Runtime(Protocol):
    """Its own failures are HarnessErrors, never a command's result."""

    name: str
    # Whether a cell sees the host's files.
    on_host: bool
    # Whether it limits memory itself, and gives every cell a /tmp and ports of its own.
    confines: bool

    def refusal(self, conditions: Conditions, ground: ExistingSystem | None) -> str | None:
        """Why it cannot enforce these conditions, or run on that ground, if it cannot."""

    def inside(self, host: Path, usual: str) -> str:
        """Where a cell sees a folder whose place in a container is `usual`."""

    def prepare(self, layers: CellLayers, lease: ExitStack) -> ReadyCell:
        """Whatever has to be made once for these layers."""

    def execute(self, launch: Launch) -> Ended:
        """Run the supervisor to its end and leave nothing behind, even when interrupted."""
