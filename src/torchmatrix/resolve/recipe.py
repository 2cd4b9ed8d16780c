"""Recipes and jobs: what the planner hands to the stages after it."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

from torchmatrix.digest import digest
from torchmatrix.errors import BuildFailed, Incompatible
from torchmatrix.resolve.lock import Lock
from torchmatrix.resolve.projects import Project
from torchmatrix.sources.conda import CondaFile
from torchmatrix.sources.glibc import Glibc
from torchmatrix.spec import axes
from torchmatrix.spec.workload import Workload


@dataclass(frozen=True)
class Recipe:
    """Everything that the three layers of a cell are made from."""

    glibc: Glibc
    interpreter: list[CondaFile]
    lock: Lock
    projects: tuple[Project, ...] = ()

    @functools.cached_property
    def key(self) -> str:
        """Equal for recipes that give the same cell."""
        return digest(self.glibc.key, [file["sha256"] for file in self.interpreter], self.lock.id)


@dataclass(frozen=True)
class Job:
    """One workload on one stack, with a recipe or with the reason why there is none."""

    asked: Mapping[str, str]
    stack: Mapping[str, str]
    workload: Workload
    outcome: Recipe | Incompatible | BuildFailed

    @property
    def argv(self) -> list[str]:
        """The command, with this job's params."""
        return self.workload.argv(axes.members(self.stack, "param"))
