"""Listing the values that a bisect could try between its two ends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from packaging.version import Version

from torchmatrix import axes
from torchmatrix.analysis.bisect.resolver import Resolver
from torchmatrix.analysis.search import Change, Stack
from torchmatrix.environments.resolve import catalog, versions
from torchmatrix.environments.resolve.builds import Builds
from torchmatrix.environments.sources.git import SHORT
from torchmatrix.environments.sources.glibc import host_glibc


@dataclass(frozen=True)
class AxisValues:
    """Lists the values of each axis. `listed` has those that the user restricted an axis to."""

    resolver: Resolver
    listed: Mapping[str, Sequence[str]]

    def values(self, change: Change, stack: Stack) -> Sequence[str]:
        """Return the values from good to bad. An unordered axis has none between the two."""
        space = _Space(self.resolver, change, stack, self.listed.get(change.axis, ()))
        return axes.of(change.axis).between(change.good, change.bad, space)


class _Space:
    """The `SearchSpace` of one axis, with the other axes held as in `stack`."""

    def __init__(
        self, resolver: Resolver, change: Change, stack: Stack, listed: Sequence[str]
    ) -> None:
        self._resolver = resolver
        self._plan = resolver.plan
        self._sources = resolver.plan.sources
        self._change = change
        self._stack = stack
        self._listed = listed

    def listed(self) -> Sequence[str]:
        return self._listed

    def listed_values(self) -> list[str]:
        axis, channels = self._change.axis, self._channels()
        expanded = (catalog.expand(self._sources, axis, text, channels) for text in self._listed)
        return [value for values in expanded for value in values]

    def releases(self, package: str) -> list[str]:
        return [
            release.version.public
            for release in self._sources.index.releases(package).values()
            if not (release.yanked or release.elsewhere or release.version.is_prerelease)
        ]

    def conda_versions(self, package: str) -> list[str]:
        return self._sources.conda.versions(package, "", self._channels())

    def _channels(self) -> list[str]:
        return self._plan.planner.conda_channels(self._plan.matrix, [self._stack])

    def nightlies(self) -> list[str]:
        return [version.public for version in self._sources.torch_index.nightlies()]

    def cudas(self) -> list[str]:
        torch = self._stack.get("torch") or self._resolver.job(self._stack).stack["torch"]
        return Builds(self._sources).cudas(Version(torch))

    def library_releases(self) -> list[str]:
        axis, ends = self._change.axis, (self._change.bad, self._change.good)
        locks = (self._resolver.lock(self._stack | {axis: end}) for end in ends)
        wheels = (wheel for lock in locks if lock and (wheel := lock.nvidia(axis)))
        return next((self.releases(wheel.name) for wheel in wheels), [])

    def pythons(self) -> list[str]:
        return list(map(str, versions.python_versions(self._sources)))

    def glibcs(self) -> list[str]:
        return list(map(str, self._sources.glibcs.versions()))

    def host_glibc(self) -> str:
        return str(host_glibc().version)

    def commits(self) -> list[str]:
        change = self._change
        mirror = self._plan.planner.stacks.checkouts.mirror(change.axis)
        line = mirror.line(mirror.commit(change.good), mirror.commit(change.bad))
        listed = set(map(mirror.commit, self._listed))
        return [commit[:SHORT] for commit in line[1:-1] if not listed or commit in listed]

    def memory(self) -> int:
        cluster = self._plan.cluster
        return cluster.most_memory(self._stack) if cluster else self._plan.host.memory
