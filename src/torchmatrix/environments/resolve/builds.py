"""Choose which build of a torch release a stack gets, and from which index."""

import dataclasses
import datetime
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchmatrix import axes
from torchmatrix.axes.versions import nightly_date, version_matches
from torchmatrix.environments.resolve import versions, wheels
from torchmatrix.environments.sources import Sources
from torchmatrix.environments.sources.index import Release
from torchmatrix.environments.sources.offline import NotFetched
from torchmatrix.environments.sources.torch_index import origin_of
from torchmatrix.model.lock import Lock, Locked, applies
from torchmatrix.util.errors import Incompatible

# These refuse a torch that was built for another CUDA than they were.
_BUILT_WITH_TORCH = ("torchvision", "torchaudio")
_DAYS_BEHIND = 3
NO_BUILD, NO_NIGHTLY = "no-build", "no-nightly"


@dataclass(frozen=True)
class Build:
    """One build of a torch release.

    `origin` is its folder on PyTorch's index, and is empty for the package index. `cuda` is None if
    no CUDA version was asked for.
    """

    release: Release
    cuda: str | None = None
    origin: str = ""


class Builds:
    """This class finds the builds of torch, and of the packages that have to match it.

    A build that does not exist raises Incompatible. No other is ever taken in its place.
    """

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._index = sources.torch_index

    def choose(self, value: str, pattern: str) -> Build:
        """Return the build for a value of the torch axis and a pattern of the cuda axis."""
        torch = self._newest_nightly(pattern) if value == axes.NIGHTLY else Version(value)
        day = nightly_date(torch)
        plain = None if day else self._sources.index.releases("torch")[torch]
        if pattern == axes.DEFAULT:
            if plain:
                return Build(plain)
            pattern = self._usual_for_nightlies()
        usual = self.cuda_of(plain) if plain else None
        public = Version(torch.public)
        exact = pattern == axes.CPU or re.fullmatch(r"\d+\.\d+", pattern)
        candidates = [pattern] if exact else reversed(self.cudas(torch))
        for cuda in candidates:
            if not exact and pattern != axes.LATEST and not version_matches(pattern, Version(cuda)):
                continue
            if plain and cuda == usual:
                return Build(plain, cuda)
            if release := self._index.builds("torch", cuda, bool(day)).get(public):
                # That index dates a file by when it was last copied.
                dated = dataclasses.replace(release, date=plain.date if plain else day)
                return Build(dated, cuda, origin_of(cuda, bool(day)))
        what = "the CPU alone" if pattern == axes.CPU else f"CUDA {pattern}"
        if (
            day
            and self._sources.settings.offline
            and day >= self._read_on(pattern if exact else axes.CPU)
        ):
            raise NotFetched(f"the nightly {public} for {what}")
        if others := self.cudas(torch):
            reason = f"torch {public} was not built for {what}, only for CUDA {', '.join(others)}"
        elif day:
            reason = f"the index has no nightly {public} for {what}; it keeps about the newest 60"
        else:
            reason = f"torch {public} was not built for {what}"
        raise Incompatible(NO_NIGHTLY if day else NO_BUILD, reason)

    def _read_on(self, cuda: str) -> datetime.date:
        """Return the day when the nightlies were last listed. Later ones may exist unseen."""
        index = self._index.at(origin_of(cuda, True))
        return min(index.read_on(["torch"]), default=datetime.date.min)

    def _newest_nightly(self, pattern: str) -> Version:
        cudas = [self._usual_for_nightlies() if pattern == axes.DEFAULT else pattern]
        if not re.fullmatch(r"\d+\.\d+|cpu", cudas[0]):
            variants = self._index.variants(True)
            cudas = [
                c
                for c in variants
                if pattern == axes.LATEST or version_matches(pattern, Version(c))
            ]
        builds = self._index.builds("torch", cudas[-1], True) if cudas else {}
        if not (nightlies := list(filter(nightly_date, builds))):
            raise Incompatible(NO_NIGHTLY, f"the index has no nightlies for CUDA {pattern}")
        return max(nightlies, key=lambda version: (version.dev, version))

    def cuda_of(self, release: Release) -> str | None:
        """Return the CUDA version, or "cpu", of a release on the package index.

        The answer is read from one of the release's wheels, and is None if it has none.
        """
        if not release.wheels:
            return None
        return (
            self._sources.wheel_files.summary(self._sources.index, release.wheels[-1][0]).cuda
            or axes.CPU
        )

    def cudas(self, torch: Version) -> list[str]:
        """Return every CUDA version that a release was built for, oldest first."""
        plain = self._sources.index.releases("torch").get(torch)
        usual = self.cuda_of(plain) if plain else None
        nightly, torch = bool(nightly_date(torch)), Version(torch.public)
        variants = self._index.variants(nightly)
        found = {cuda for cuda in variants if torch in self._index.builds("torch", cuda, nightly)}
        return sorted(found | ({usual} if usual and usual != axes.CPU else set()), key=Version)

    def _usual_for_nightlies(self) -> str:
        """Return the default CUDA for nightlies: that of the newest release, if they have it.

        All nightlies get the same one, so that it stays constant during a bisect.
        """
        releases = self._sources.index.releases("torch")
        newest = versions.select_releases(axes.LATEST, releases)
        usual = self.cuda_of(releases[newest[0]]) if newest else None
        if usual and self._index.builds("torch", usual, True):
            return usual
        return (self._index.variants(True) or [axes.CPU])[-1]

    def foreign(
        self, build: Build, names: Iterable[str], python: Version, level: int
    ) -> tuple[dict[Locked, str], list[str]]:
        """Return the packages that only PyTorch's index has, and the names that torch pins.

        Each package maps to its metadata. `names` are the packages that the cell asks for.
        """
        if not build.origin:
            return {}, []
        index, files = self._index.at(build.origin), self._sources.wheel_files
        torch = self.locked("torch", build.release, build.origin, python, level)
        summary = files.summary(index, torch.file)
        if (summary.cuda or axes.CPU) != build.cuda:
            reason = f"{torch.file} in {build.origin}/ was built for {summary.cuda or 'the CPU'}"
            raise Incompatible(NO_BUILD, reason)
        pins = dict(exact_pins(summary.requires, python))
        releases = {
            name: index.releases(name).get(version)
            for name, version in pins.items()
            if version not in self._sources.index.releases(name)
        }
        if nightly_date(build.release.version):
            for name in sorted({*names} & {*_BUILT_WITH_TORCH}):
                releases[name] = self._nightly_for(build, name, python, level)
        others = [self.locked(n, r, build.origin, python, level) for n, r in releases.items() if r]
        return {p: files.summary(index, p.file).metadata for p in (torch, *others)}, list(pins)

    def _nightly_for(self, build: Build, name: str, python: Version, level: int) -> Release | None:
        """Return the nightly of a package that pins this torch, else its nightly of that day.

        A nightly that is built before the day's torch is out pins the torch of the day before.
        """
        day, index = nightly_date(build.release.version), self._index.at(build.origin)
        built = self._index.builds(name, str(build.cuda), True)
        near = {(d - day).days: r for v, r in built.items() if day and (d := nightly_date(v))}
        for release in (near[later] for later in range(_DAYS_BEHIND + 1) if later in near):
            if wheel := wheels.best_wheel((file for file, _ in release.wheels), python, level):
                requires = self._sources.wheel_files.summary(index, wheel).requires
                pinned = dict(exact_pins(requires, python)).get("torch")
                if pinned and pinned.public == build.release.version.public:
                    return release
        return near.get(0)

    def matched(self, build: Build, package: Locked, python: Version, level: int) -> Locked:
        """Return the package, or its build for torch's CUDA version if the two have to match."""
        if not build.origin or package.origin or package.name not in _BUILT_WITH_TORCH:
            return package
        built = self._index.builds(package.name, str(build.cuda), False)
        if not (release := built.get(Version(package.version))):
            reason = f"{package.name} {package.version} was not built for {build.origin}"
            raise Incompatible(NO_BUILD, reason)
        return self.locked(package.name, release, build.origin, python, level)

    def locked(
        self, name: str, release: Release, origin: str, python: Version, level: int
    ) -> Locked:
        """Choose the wheel of a release without the resolver, and return it as a lock entry."""
        wheels.check_glibc(name, release, python, level)
        wheel = wheels.best_wheel((file for file, _ in release.wheels), python, level)
        if wheel is None:
            raise Incompatible("no-wheel", f"{name} {release.version} has no wheel")
        sha256, size = self._sources.index_of(origin).checksum(wheel)
        return Locked(name, str(release.version), wheel, sha256, size, origin=origin)

    def with_commits(self, lock: Lock) -> Lock:
        """Add to a lock the commit of its torch nightly, and the one on main that it came from.

        A nightly names a commit of its own branch, whose subject names the commit on main.
        """
        torch = lock.package("torch")
        if not torch or not nightly_date(torch.version):
            return lock
        commit = self._sources.wheel_files.summary(self._index.at(torch.origin), torch.file).commit
        subject = commit and self._sources.git.remote_subject(
            self._sources.settings.torch_git, commit
        )
        found = re.search(r"\(([0-9a-f]{7,40})\)", subject or "")
        return dataclasses.replace(
            lock, nightly_commit=commit, cut_from=found[1] if found else None
        )


def exact_pins(requires: Iterable[str], python: Version) -> Iterator[tuple[str, Version]]:
    """Yield the name and version of each `name==version` requirement for this Python."""
    for requirement in map(Requirement, requires):
        pin = re.fullmatch(r"==([^,*=]+)", str(requirement.specifier))
        if pin and applies(requirement, str(python)):
            yield canonicalize_name(requirement.name), Version(pin[1])
