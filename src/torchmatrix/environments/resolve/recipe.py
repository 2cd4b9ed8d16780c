"""Define recipes and jobs, which the planner hands to the stages after it."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torchmatrix import axes
from torchmatrix.definition.workload import Workload
from torchmatrix.environments.resolve.checkouts import Checkout
from torchmatrix.environments.resolve.existing import ExistingPython, ExistingSystem
from torchmatrix.environments.resolve.locker import Wanted
from torchmatrix.environments.resolve.projects import Project
from torchmatrix.environments.sources.conda import CondaFile
from torchmatrix.environments.sources.glibc import Glibc
from torchmatrix.model.lock import Lock
from torchmatrix.util.digest import digest
from torchmatrix.util.errors import BuildFailed, Incompatible


@dataclass(frozen=True)
class Recipe:
    """A recipe holds everything that the three layers of a cell are made from.

    If `ground` is set, that existing system (an image or the host) replaces the base layer. If it
    has a Python to test, it replaces the other two layers as well.
    """

    glibc: Glibc
    interpreter: list[CondaFile]
    lock: Lock
    projects: tuple[Project, ...] = ()
    checkouts: tuple[Checkout, ...] = ()
    ground: ExistingSystem | None = None

    @property
    def own(self) -> ExistingPython | None:
        """Return the existing Python environment that the cell tests, or None if it tests none."""
        return self.ground.python if self.ground else None

    @property
    def is_live(self) -> bool:
        """Return whether the cell is an environment on this host, whose files can change unseen."""
        return self.ground is not None and self.ground.image is None

    def values(self) -> dict[str, str]:
        """Return the resolved value of each of the recipe's axes."""
        named = ["torch", "python", "cuda", *axes.LIBRARIES, "pkg.numpy"]
        values = {"torch": axes.NONE, **self.lock.values(named), "glibc": str(self.glibc.version)}
        if self.own and "apex" in self.own.packages:
            values["apex"] = axes.OWN
        return values | {checkout.repository.axis: checkout.short for checkout in self.checkouts}

    @functools.cached_property
    def key(self) -> str:
        """Return a key that is equal for recipes that give the same cell."""
        files = [file["sha256"] for file in self.interpreter]
        checkouts = [checkout.key for checkout in self.checkouts]
        return digest(
            self.glibc.key, files, self.lock.id, checkouts, self.own and self.own.executable
        )


@dataclass(frozen=True)
class Job:
    """One workload on one stack, with a recipe or with the reason why there is none."""

    asked: Mapping[str, str]
    stack: Mapping[str, str]
    workload: Workload
    outcome: Recipe | Incompatible | BuildFailed
    wanted: Wanted
    predictions: Sequence[Mapping[str, Any]] = field(default_factory=list)

    @property
    def argv(self) -> list[str]:
        """Return the workload's command with this job's params filled in."""
        return self.workload.argv(axes.members(self.stack, "param"))
