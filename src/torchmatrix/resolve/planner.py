"""From a Matrix to its jobs. Nothing is installed here."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchmatrix import commands
from torchmatrix.errors import UsageError, suggest
from torchmatrix.resolve import versions
from torchmatrix.resolve.lock import Lock
from torchmatrix.resolve.locker import Wanted
from torchmatrix.resolve.recipe import Job, Recipe
from torchmatrix.resolve.stacks import Outcome, Stacks
from torchmatrix.sources import Sources
from torchmatrix.spec import axes
from torchmatrix.spec.matrix import Cell, Matrix, check_size
from torchmatrix.spec.requires import Requires
from torchmatrix.spec.rules import version_matches
from torchmatrix.spec.workload import Workload

_THREADS = 8
_GroupKey = tuple[tuple[tuple[str, str], ...], Requires]


@dataclass(frozen=True)
class _Draft:
    """A job whose axes have one value each, and whose packages are not locked yet."""

    cell: Cell
    asked: Mapping[str, str]
    values: Mapping[str, str]
    workload: Workload

    @property
    def group(self) -> _GroupKey:
        software = [
            (a, v) for a, v in self.values.items() if axes.is_version_axis(a) and a != "glibc"
        ]
        return tuple(sorted(software)), self.workload.requires


class Planner:
    """Everything that is wrong with the request is raised before any stack is resolved."""

    def __init__(self, sources: Sources, stacks: Stacks) -> None:
        self._sources = sources
        self._stacks = stacks

    def plan(self, matrix: Matrix, only_cell: str | None = None) -> list[Job]:
        """The jobs in the order of the definition, or those of the one cell with that label."""
        cells = matrix.cells()
        labels = [axes.label(cell.asked) for cell in cells]
        if only_cell is not None and only_cell not in labels:
            raise UsageError(f"there is no cell {only_cell!r}", suggest(only_cell, labels))
        with ThreadPoolExecutor(_THREADS) as pool:
            try:
                drafts = list(self._drafts(matrix, cells, pool))
                chosen = [d for d in drafts if only_cell in (None, axes.label(d.cell.asked))]
                groups: dict[_GroupKey, set[str | None]] = {d.group: set() for d in chosen}
                for draft in drafts:
                    groups.get(draft.group, set()).add(draft.values.get("glibc"))
                resolved = pool.map(lambda key: self._resolve(key, groups[key], matrix), groups)
                outcomes = dict(zip(groups, resolved, strict=True))
            except BaseException:
                pool.shutdown(wait=False, cancel_futures=True)
                raise
        jobs = [(d, self._job(d, outcomes[d.group][d.values.get("glibc")])) for d in chosen]
        return [job for draft, job in jobs if not _excluded(matrix, draft, job.stack)]

    def _resolve(
        self, key: _GroupKey, glibcs: set[str | None], matrix: Matrix
    ) -> dict[str | None, Outcome]:
        commands.check_cancelled()
        wanted = Wanted(dict(key[0]), key[1], matrix.as_of, matrix.python_near)
        return self._stacks.resolve(wanted, glibcs)

    def _drafts(
        self, matrix: Matrix, cells: list[Cell], pool: ThreadPoolExecutor
    ) -> Iterator[_Draft]:
        spelled = list(dict.fromkeys(item for cell in cells for item in _with_torch(cell).items()))
        expanded = dict(
            zip(spelled, pool.map(lambda item: self._expand(*item), spelled), strict=True)
        )
        check_size(
            [value for text in texts for value in expanded.get((axis, text), ())]
            for axis, texts in matrix.axes.items()
        )
        self._check_requirements(matrix.workloads)
        seen = set()
        for cell in cells:
            named = _with_torch(cell)
            for chosen in itertools.product(*(expanded[item] for item in named.items())):
                values = dict(zip(named, chosen, strict=True))
                for draft in _variants(cell, values, matrix.workloads):
                    key = (draft.workload.name, *draft.asked.items(), *draft.values.items())
                    known = {a: v for a, v in draft.values.items() if a not in axes.LIBRARIES}
                    if key not in seen and not _excluded(matrix, draft, known):
                        seen.add(key)
                        yield draft

    def _expand(self, axis: str, spelled: str) -> list[str]:
        lock = self._stacks.replay
        if not lock or axis == "glibc" or not axes.is_version_axis(axis):
            return versions.expand(self._sources, axis, spelled)
        value = axes.normal_value(axis, spelled)
        locked = _locked_values(lock, [axis]).get(axis, axes.NONE)
        if value == axes.BUNDLED:
            return [value]
        if value in (axes.LATEST, locked) or (
            axes.NONE not in (value, locked) and version_matches(value, Version(locked))
        ):
            return [locked]
        raise UsageError(f"{axis}={spelled} contradicts lock {lock.id}, which has {locked}")

    def _check_requirements(self, workloads: Iterable[Workload]) -> None:
        for text in {text for workload in workloads for text in workload.requires.packages}:
            requirement = Requirement(text)
            name = canonicalize_name(requirement.name)
            for fresh in (False, True):
                releases = self._sources.index.releases(name, fresh=fresh)
                if requirement.marker or any(requirement.specifier.filter(releases)):
                    break
            else:
                if not releases:
                    raise versions.no_such_package(name)
                tip = versions.nearest(str(requirement.specifier), releases)
                raise UsageError(f"no release on the index satisfies {text}", tip)

    def _job(self, draft: _Draft, outcome: Outcome) -> Job:
        stack = dict(draft.values)
        if isinstance(outcome, Recipe):
            stack |= _locked_values(outcome.lock, ["python", "cuda", *axes.LIBRARIES, "pkg.numpy"])
            stack["glibc"] = str(outcome.glibc.version)
        else:
            stack["glibc"] = self._stacks.glibc_version(stack.get("glibc"))
        if stack["torch"] != axes.NONE:
            stack["torch"] = Version(stack["torch"]).public
        for axis in axes.LIBRARIES:
            if stack.get(axis) == axes.BUNDLED:
                del stack[axis]
        return Job(draft.asked, {a: stack[a] for a in axes.ordered(stack)}, draft.workload, outcome)


def _with_torch(cell: Cell) -> dict[str, str]:
    return {"torch": axes.LATEST, **cell.asked}


def _variants(
    cell: Cell, values: Mapping[str, str], workloads: Iterable[Workload]
) -> Iterator[_Draft]:
    """A param axis applies to the workloads that use it, in place of their own values."""
    for workload in workloads:
        unused = {
            f"param.{name}" for name in axes.members(values, "param").keys() - workload.placeholders
        }
        own = {f"param.{n}": v for n, v in workload.params.items() if f"param.{n}" not in values}
        for chosen in itertools.product(*own.values()):
            params = dict(zip(own, chosen, strict=True))
            asked, final = (
                {axis: value for axis, value in given.items() if axis not in unused} | params
                for given in (cell.asked, values)
            )
            yield _Draft(cell, asked, final, workload)


def _excluded(matrix: Matrix, draft: _Draft, resolved: Mapping[str, str]) -> bool:
    return not draft.cell.included and any(
        rule.matches(draft.asked, resolved, draft.workload.name) for rule in matrix.exclude
    )


def _locked_values(lock: Lock, wanted: Iterable[str]) -> dict[str, str]:
    """What a lock says of some axes. It says nothing of libraries that are built into torch."""
    values = {}
    for axis in wanted:
        if axis == "python":
            values[axis] = lock.python
        elif axis == "cuda" and (runtime := lock.nvidia("cuda-runtime")):
            values[axis] = ".".join(runtime.version.split(".")[:2])
        elif axis in axes.LIBRARIES and (library := lock.nvidia(axis)):
            values[axis] = library.version
        elif version := lock.version_of(axis.removeprefix("pkg.")):
            values[axis] = version
    return values
