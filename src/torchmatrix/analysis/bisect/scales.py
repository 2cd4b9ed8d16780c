"""The values that lie between two on an axis."""

import contextlib
import decimal
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, overload

from packaging.version import InvalidVersion, Version

from torchmatrix import axes
from torchmatrix.analysis.bisect.resolver import Resolver, is_package, shortened
from torchmatrix.analysis.search import Change, Stack
from torchmatrix.environments.resolve import versions
from torchmatrix.environments.resolve.builds import Builds
from torchmatrix.environments.sources.git import SHORT
from torchmatrix.environments.sources.glibc import host_glibc
from torchmatrix.environments.sources.torch_index import nightly_date
from torchmatrix.util.errors import UsageError
from torchmatrix.util.units import MIB, exact_size, parse_size

_SIZES_IN_A_DOUBLING = 16
_MOST_STEPS = 1 << 62


class Steps(Sequence[str]):
    """Every number from one to another, in steps of the last decimal place that either has."""

    def __init__(self, first: str, last: str) -> None:
        self._ends = (first, last)
        self._place = min(0, *(int(Decimal(end).as_tuple().exponent) for end in self._ends))
        start, end = (int(Decimal(end).scaleb(-self._place)) for end in self._ends)
        step = 1 if end > start else -1
        self._units = range(start, end + step, step)
        if not 0 < abs(end - start) < _MOST_STEPS:
            raise ValueError("no usable steps")

    def __len__(self) -> int:
        return len(self._units)

    @overload
    def __getitem__(self, position: int) -> str: ...
    @overload
    def __getitem__(self, position: slice) -> list[str]: ...
    def __getitem__(self, position: int | slice) -> str | list[str]:
        if isinstance(position, slice):
            return [self[each] for each in range(len(self))[position]]
        ends = dict(zip((self._units[0], self._units[-1]), self._ends, strict=True))
        units = self._units[position]
        return ends.get(units) or f"{Decimal(units).scaleb(self._place):f}"

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        with contextlib.suppress(ArithmeticError):
            position = self._units.index(int(Decimal(value).scaleb(-self._place)))
            if self[position] == value:
                return position
        raise ValueError(f"{value!r} is not one of the steps")

    def __contains__(self, value: object) -> bool:
        with contextlib.suppress(ValueError):
            return self.index(value) >= 0
        return False


@dataclass(frozen=True)
class Scales:
    """`listed` has the values that the user chose for an axis, in place of all there are."""

    resolver: Resolver
    listed: Mapping[str, Sequence[str]]

    def values(self, change: Change, stack: Stack) -> Sequence[str]:
        """From good to bad, both included. Values with no order have nothing between them."""
        axis, ends = change.axis, [change.good, change.bad]
        if axis in axes.SIZES:
            plan = self.resolver.plan
            memory = plan.cluster.most_memory(stack) if plan.cluster else plan.host.memory
            return _between(ends, self._listed(axis) or _sizes(ends, memory), _bytes)
        if axes.is_git_axis(axis):
            return self._commits(change)
        if axes.is_version_axis(axis):
            with contextlib.suppress(InvalidVersion):
                known = self._listed(axis) or self._versions(change, stack)
                return _between(ends, known, _version)
        elif listed := self.listed.get(axis):
            if missing := [end for end in ends if end not in listed]:
                raise UsageError(f"-a {axis} does not list {missing[0]!r}", "list both ends")
            return _between(ends, listed, listed.index)
        elif axis not in axes.PLACES:
            with contextlib.suppress(ValueError, decimal.InvalidOperation):
                return Steps(*ends)
        return ends

    def _commits(self, change: Change) -> list[str]:
        """In the order of history, which need not be that of the tags."""
        if axes.NONE in (change.good, change.bad):
            return [change.good, change.bad]
        mirror = self.resolver.plan.planner.stacks.checkouts.mirror(change.axis)
        line = mirror.line(mirror.commit(change.good), mirror.commit(change.bad))
        listed = {mirror.commit(ref) for ref in self.listed.get(change.axis, ())}
        between = [commit[:SHORT] for commit in line[1:-1] if not listed or commit in listed]
        return [change.good, *between, change.bad]

    def _listed(self, axis: str) -> list[str]:
        sources = self.resolver.plan.sources
        spelled = self.listed.get(axis, ())
        return [value for text in spelled for value in versions.expand(sources, axis, text)]

    def _versions(self, change: Change, stack: Stack) -> list[str]:
        sources, axis = self.resolver.plan.sources, change.axis
        if axis == "glibc":
            return list(map(str, sources.glibcs.versions()))
        if axis == "cuda":
            torch = Version(stack["torch"])
            return Builds(sources).cudas(torch)
        if axis == "python":
            pythons = list(map(str, versions.python_versions(sources)))
            # The patches of one minor came out alongside the next, not before it.
            same_minor = shortened(change.good, 2) == shortened(change.bad, 2)
            return pythons if same_minor else [shortened(python, 2) for python in pythons]
        name = axis.removeprefix("pkg.")
        if not is_package(axis):
            locks = (self.resolver.lock(stack | {axis: end}) for end in (change.bad, change.good))
            wheels = (wheel.name for lock in locks if lock and (wheel := lock.nvidia(axis)))
            name = next(wheels, "")
        releases = sources.index.releases(name).values() if name else ()
        usable = [
            r.version for r in releases if not (r.yanked or r.elsewhere or r.version.is_prerelease)
        ]
        if is_package(axis):
            nightly = axis == "torch" and any(map(nightly_date, (change.good, change.bad)))
            return [
                v.public for v in (*usable, *(sources.torch_index.nightlies() if nightly else ()))
            ]
        return [shortened(str(version), 3) for version in usable]


def _between(ends: list[str], known: Iterable[str], key: Callable[[str], Any]) -> list[str]:
    good, bad = map(key, ends)
    inside = {key(value): value for value in known if min(good, bad) < key(value) < max(good, bad)}
    return [ends[0], *(inside[k] for k in sorted(inside, reverse=good > bad)), ends[1]]


def _version(value: str) -> Version:
    return host_glibc().version if value == axes.HOST else Version(value)


def _bytes(value: str) -> float:
    return float("inf") if value == axes.NONE else parse_size(value, "size")


def _sizes(ends: list[str], memory: int) -> list[str]:
    """Round sizes at most 6% apart, up to the larger end or all the memory there is."""
    top = max(map(_bytes, ends)) if axes.NONE not in ends else memory
    sizes, size = [], MIB
    while size < top:
        sizes.append(exact_size(size))
        size += max(MIB, (1 << (size.bit_length() - 1)) // _SIZES_IN_A_DOUBLING)
    return sizes
