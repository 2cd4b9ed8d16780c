"""Resolving the cells that differ only in glibc, so that they share a Python and a lock."""

import dataclasses
from collections.abc import Iterable, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchmatrix import resources
from torchmatrix.errors import BuildFailed, Incompatible, UsageError
from torchmatrix.resolve import wheels
from torchmatrix.resolve.lock import Lock
from torchmatrix.resolve.locker import Locker, Wanted
from torchmatrix.resolve.projects import Project, Projects
from torchmatrix.resolve.recipe import Recipe
from torchmatrix.resolve.solver import Interpreter, Solver
from torchmatrix.sources import Sources, uv
from torchmatrix.sources.conda import CondaFile
from torchmatrix.sources.glibc import Glibc, host_glibc
from torchmatrix.spec import axes

Outcome = Recipe | Incompatible | BuildFailed


def interpreter_files(sources: Sources, python: str) -> list[CondaFile]:
    """The conda files of the Python layer for an exact version."""
    return sources.conda.solve([f"python=={python}", *resources.data("layers")["python"]["tools"]])


class Stacks:
    """With `replay`, every stack gets that lock in place of a new one."""

    def __init__(
        self,
        sources: Sources,
        projects: Projects,
        interpreter: Interpreter,
        replay: Lock | None = None,
    ) -> None:
        self._sources = sources
        self._projects = projects
        self._locker = Locker(sources, Solver(sources, interpreter), projects)
        self.replay = replay

    def resolve(self, wanted: Wanted, glibcs: set[str | None]) -> dict[str | None, Outcome]:
        """An outcome for each value of the glibc axis, None being the default."""
        outcomes: dict[str | None, Outcome] = {}
        shared = self.replay
        for value in sorted(glibcs, key=lambda value: self._glibc(value).version):
            outcome = self._on(wanted, self._glibc(value), shared)
            while value is None and (newer := self._newer_glibc(outcome)):
                outcome = self._on(wanted, newer, shared)
            if isinstance(outcome, Recipe):
                shared = outcome.lock
            outcomes[value] = outcome
        return outcomes

    def glibc_version(self, value: str | None) -> str:
        """The version that a value of the glibc axis stands for."""
        return str(self._glibc(value).version)

    def _glibc(self, value: str | None) -> Glibc:
        if value == axes.HOST:
            return host_glibc()
        version = value or resources.data("layers")["glibc"]["default"]
        glibc = self._sources.glibcs.find(Version(version))
        if glibc is None:
            raise UsageError(f"the conda channel has no sysroot for glibc {version}")
        return glibc

    def _newer_glibc(self, outcome: Outcome) -> Glibc | None:
        floor = wheels.glibc_needed(outcome.reason) if isinstance(outcome, Incompatible) else None
        for version in self._sources.glibcs.versions() if floor else ():
            if floor and uv.platform_level(version) >= floor.minor:
                return self._sources.glibcs.find(version)
        return None

    def _on(self, wanted: Wanted, glibc: Glibc, lock: Lock | None) -> Outcome:
        try:
            lock = lock or self._locker.lock(wanted, uv.platform_level(glibc.version))
            projects = tuple(self._projects.get(local) for local in wanted.requires.projects)
            if self.replay:
                _check_replay(lock, glibc, wanted.requires.packages, projects)
                lock = _with_projects(lock, projects)
            return Recipe(glibc, interpreter_files(self._sources, lock.python), lock, projects)
        except (Incompatible, BuildFailed) as refusal:
            return refusal


def _with_projects(lock: Lock, projects: Sequence[Project]) -> Lock:
    """The user's own code is taken as it is now, which gives the lock another id if it changed."""
    current = {project.locked.name: project.locked for project in projects}
    return dataclasses.replace(lock, packages=tuple(current.get(p.name, p) for p in lock.packages))


def _check_replay(
    lock: Lock, glibc: Glibc, requirements: Iterable[str], projects: Sequence[Project]
) -> None:
    locked = {package.name for package in lock.packages if package.kind == "project"}
    for name in locked ^ {project.locked.name for project in projects}:
        raise UsageError(
            f"the local project {name} is in only one of --requires and lock {lock.id}",
            "give the same projects, or leave out --lock",
        )
    python = {"python_version": lock.python_minor, "python_full_version": lock.python}
    for requirement in map(Requirement, requirements):
        version = lock.version_of(canonicalize_name(requirement.name))
        applies = not requirement.marker or requirement.marker.evaluate(python)
        if applies and not (version and requirement.specifier.contains(version, prereleases=True)):
            raise UsageError(
                f"{requirement} contradicts lock {lock.id}, which has {version or axes.NONE}",
                "leave out one of them",
            )
    level = uv.platform_level(glibc.version)
    for package in lock.packages:
        if package.kind == "wheel" and not wheels.best_wheel(
            [package.file], Version(lock.python), level
        ):
            raise Incompatible("glibc-too-old", f"the lock's {package.file} needs a newer glibc")
