"""Look up on the indexes which versions a value of an axis stands for."""

from collections.abc import Collection, Sequence

from packaging.version import Version

from torchmatrix import axes
from torchmatrix.axes.versions import nightly_date, shortened
from torchmatrix.environments.resolve import versions
from torchmatrix.environments.sources import Sources
from torchmatrix.environments.sources.offline import need_network
from torchmatrix.util.errors import UsageError


def expand(sources: Sources, axis: str, spelled: str, channels: Sequence[str] = ()) -> list[str]:
    """Return the values that one spelled value stands for. One that does not exist is refused.

    Conda packages are looked for in `channels`, by default conda-forge.
    """
    return axes.of(axis).expand(spelled, SourcesCatalog(sources, channels))


class SourcesCatalog:
    """This is the `Catalog` that the axes query, answered from the real sources."""

    def __init__(self, sources: Sources, channels: Sequence[str] = ()) -> None:
        self._sources = sources
        self._channels = channels

    def releases(self, package: str, pattern: str, spelled: str) -> list[str]:
        """Return the releases that match. Ask the index again before saying that none exists."""
        index = self._sources.index
        for fresh in (False, True):
            if fresh and index.read_on([package]):
                need_network(self._sources.settings, f"{package} {spelled}")
            releases = index.releases(package, fresh=fresh)
            if found := versions.select_releases(pattern, releases):
                return [str(version) for version in found]
        if not releases:
            raise versions.no_such_package(package)
        tip = versions.nearest(pattern, releases)
        raise UsageError(f"there is no {package} {spelled} on the index", tip)

    def nightly(self, pattern: str) -> str:
        """Return the torch version that a pattern for a nightly stands for.

        A missing nightly still gets a version, since its absence is a result and not wrong usage.
        """
        if pattern == axes.NIGHTLY:
            # Which is the newest depends on the variant.
            return pattern
        if not pattern.startswith(axes.NIGHTLY):
            if axes.is_specifier(pattern.removeprefix("==")):
                raise UsageError(f"torch={pattern}: a range cannot have nightlies", "list them")
            return pattern.removeprefix("==")
        if not (known := self._sources.torch_index.nightlies()):
            raise UsageError("PyTorch's index has no nightlies", "check --torch-index")
        day = int(pattern.partition("-")[2])
        near = min(reversed(known), key=lambda version: abs((version.dev or 0) - day))
        if not nightly_date(named := f"{near.base_version}.dev{day}"):
            raise UsageError(
                f"torch={pattern}: that is not a date", "write it like nightly-2026-11-02"
            )
        return named

    def cudas(self, pattern: str) -> list[str]:
        known = versions.cuda_versions(self._sources)
        return self._existing("cuda", pattern, known, "on PyTorch's index")

    def library_releases(self, library: str, pattern: str) -> list[str]:
        known = versions.library_versions(self._sources, library)
        return self._existing(library, pattern, known, "on the index")

    def pythons(self, pattern: str) -> list[str]:
        known = versions.python_versions(self._sources)
        return self._existing("python", pattern, known, "on conda-forge, from 3.6 on")

    def glibcs(self, pattern: str, spelled: str) -> list[str]:
        if pattern == axes.LATEST or axes.is_specifier(pattern):
            return self._existing("glibc", pattern, self._sources.glibcs.versions(), "to be had")
        if glibc := self._sources.glibcs.find(Version(pattern)):
            return [str(glibc.version)]
        if self._sources.glibcs.lack_of_source(Version(pattern)):
            # It exists, and the cells that ask for it are skipped.
            return [pattern]
        named = f" (as in {spelled})" if axes.distribution(spelled) else ""
        raise UsageError(
            f"glibc {pattern}{named} has no source, and is never rounded",
            versions.nearest(pattern, self._sources.glibcs.versions())
            + "; any other needs image=NAME, or glibc=host on a machine that has it",
        )

    def conda_versions(self, package: str, pattern: str) -> list[str]:
        """Return the newest version that matches, or for a range the newest of each minor."""
        known = self._sources.conda.versions(package, "", self._channels)
        if not known:
            raise UsageError(f"no conda channel has a package {package!r}", "check its spelling")
        if axes.is_specifier(pattern):
            found = self._sources.conda.versions(package, pattern, self._channels)
            found = list({shortened(version, 2): version for version in found}.values())
        elif pattern in known and pattern.count(".") > 1:
            found = [pattern]
        else:
            found = [
                v for v in known if pattern == axes.LATEST or f"{v}.".startswith(f"{pattern}.")
            ]
            found = found[-1:]
        if not found:
            tip = f"it has {known[0]} to {known[-1]}"
            raise UsageError(f"no conda channel has {package} {pattern}", tip)
        return found

    def _existing(
        self, what: str, pattern: str, known: Collection[Version], where: str
    ) -> list[str]:
        if found := versions.select(pattern, known):
            return [str(version) for version in found]
        need_network(self._sources.settings, f"{what} {pattern}")
        raise UsageError(f"there is no {what} {pattern} {where}", versions.nearest(pattern, known))
