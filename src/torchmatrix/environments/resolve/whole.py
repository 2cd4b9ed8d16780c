"""Lock a cell that is a whole environment: a package list, a conda environment, or both.

The list is turned into what the `Locker` takes, which then works as it does for any other cell.
"""

import dataclasses
import datetime
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from torchmatrix import axes
from torchmatrix.axes.versions import shortened
from torchmatrix.definition.matrix import TODAY
from torchmatrix.definition.repository import Repository
from torchmatrix.definition.requires import LocalProject, Requires
from torchmatrix.environments.resolve import conda_environment, list_notes, versions, wheels
from torchmatrix.environments.resolve.checkouts import Checkout, Checkouts
from torchmatrix.environments.resolve.conda_environment import (
    CondaEnvironments,
    name_of,
    uses_conda,
)
from torchmatrix.environments.resolve.given_lists import GivenLists
from torchmatrix.environments.resolve.locker import Locker, Wanted
from torchmatrix.environments.resolve.pinned import Pinned
from torchmatrix.environments.sources import Sources, uv
from torchmatrix.environments.sources.conda import CondaFile
from torchmatrix.environments.sources.index import Release
from torchmatrix.model.lock import Lock
from torchmatrix.model.package_list import FromGit, FromPath, FromUrl, Listed, PackageList
from torchmatrix.model.results import NotHonoured
from torchmatrix.util import cancellation

_THREADS = 8


@dataclass(frozen=True)
class Whole:
    """A whole environment, locked.

    `conda` has the files of its conda environment, if it has one. `projects` and `checkouts` are
    the packages that its list takes from paths, addresses and repositories.
    """

    lock: Lock
    conda: list[CondaFile]
    projects: tuple[LocalProject, ...]
    checkouts: tuple[Checkout, ...]
    notes: tuple[NotHonoured, ...]


@dataclass(frozen=True)
class WholeLocker:
    """Locks whole environments. `downloads` is a folder that lasts as long as the command."""

    sources: Sources
    locker: Locker
    checkouts: Checkouts
    lists: GivenLists
    conda: CondaEnvironments
    downloads: Path

    def is_needed(self, wanted: Wanted) -> bool:
        """Return whether a cell has a package list or conda packages."""
        listed = self.lists.get(axes.package_list(wanted.values))
        return bool(listed.name) or uses_conda(wanted, listed)

    def lock(self, wanted: Wanted, glibc: Version, ready: Lock | None) -> Whole:
        """Return the cell's lock, or `ready` if that is given, with all else that it needs."""
        listed = self.lists.get(axes.package_list(wanted.values))
        while True:
            whole = self._lock(wanted, listed, glibc, ready)
            if not (asked := self._optional_in(whole.lock, listed)):
                return whole
            # They are locked too, so they are installed as the file has them.
            listed = dataclasses.replace(listed, packages=(*listed.packages, *asked))

    def _optional_in(self, lock: Lock, listed: PackageList) -> list[Listed]:
        """Return the list's entries for those of its optional packages that a lock has added."""
        added = {p.name for p in lock.packages} - {each.name for each in listed.on(lock.python)}
        found: dict[str, Listed] = {}
        entries = [each for each in listed.optional if each.name in added]
        # A lock can have several releases of one package, for different Pythons.
        for entry in sorted(entries, key=lambda each: Version(each.version or "0")):
            release = self._releases([entry]).get(entry.name)
            if entry.name not in found or (release and wheels.fits(release, Version(lock.python))):
                found[entry.name] = entry
        return list(found.values())

    def _lock(
        self, wanted: Wanted, listed: PackageList, glibc: Version, ready: Lock | None
    ) -> Whole:
        ready = ready or (listed.lock if self._is_unchanged(wanted, listed) else None)
        files: list[CondaFile] = []
        if ready:
            python: Version | None = Version(ready.python)
            files = self.conda.replay(ready.conda, listed) if ready.conda else []
        elif uses_conda(wanted, listed):
            files = self.conda.solve(wanted, listed, glibc, self._pythons(wanted, listed))
            python = next(Version(file["version"]) for file in files if file["name"] == "python")
        else:
            is_free = not listed.is_resolved and not listed.python
            python = None if is_free else self._pythons(wanted, listed)[0]
        packages = list(listed.on(str(python)) if python else listed.packages)
        list_notes.check_pinned_once(listed.name, packages if python else ())
        packages = [each for each in packages if not self._is_replaced(each, wanted)]
        projects, checkouts = self._projects(packages), self._checkouts(packages, wanted)
        named = (*(each.name for each in listed.conda), *axes.members(wanted.values, "conda"))
        conda = self.conda.locked(files, (*named, *map(name_of, wanted.requires.conda)))
        by_pip = {each.name for each in listed.packages}
        by_pip |= conda_environment.overwritten(wanted)
        provided = {p.provides: p.version for p in conda if p.provides and p.provides not in by_pip}
        inner = self._for_locker(wanted, listed, python, packages, provided)
        needs = [text for each in checkouts for text in each.requires]
        needs = [text for text in needs if Listed.required(text).name not in by_pip]
        inner = dataclasses.replace(
            inner,
            values={**inner.values, **{each.repository.axis: each.commit for each in checkouts}},
            requires=inner.requires + Requires(tuple(needs), projects),
        )
        level = uv.platform_level(glibc)
        for name, release in inner.pinned.releases.items() if inner.pinned and python else ():
            is_held = name not in inner.packages and not axes.date(wanted.values)
            if is_held and python and wheels.fits(release, python):
                wheels.check_glibc(name, release, python, level)
        lock = ready or dataclasses.replace(self.locker.lock(inner, level), conda=conda)
        list_notes.check_hashes(listed, lock)
        notes = list_notes.differences(
            listed, dataclasses.replace(wanted, pinned=inner.pinned), lock
        )
        return Whole(lock, files, projects, checkouts, tuple(notes))

    @staticmethod
    def _is_unchanged(wanted: Wanted, listed: PackageList) -> bool:
        """Return whether one of our own locks can be taken whole, since nothing more is asked."""
        lock, requires = listed.lock, wanted.requires
        if not lock or requires.projects or requires.conda or any(lock.unmet(requires.packages)):
            return False
        asked = {a: v for a, v in wanted.values.items() if a != axes.PACKAGES and v != axes.AUTO}
        has = lock.values(asked)
        is_installable = all(package.kind in ("wheel", "sdist") for package in lock.packages)
        return is_installable and all(has.get(axis, axes.NONE) == v for axis, v in asked.items())

    @staticmethod
    def _is_replaced(package: Listed, wanted: Wanted) -> bool:
        """Return whether an axis takes the place of a package that is not from the index."""
        named = {*wanted.packages, *axes.members(wanted.values, "git"), *wanted.values}
        return bool(package.source) and package.name in named

    def _pythons(self, wanted: Wanted, listed: PackageList) -> list[Version]:
        """Return the Pythons for a list, with those first that most of its pins have wheels for."""
        known = versions.python_versions(self.sources)
        if listed.python and "python" not in wanted.values:
            named = versions.select(listed.python, known)
            if named := named or versions.select(shortened(listed.python, 2), known):
                return named
        releases = self._releases(listed.packages) if listed.is_resolved else {}
        limited = dataclasses.replace(
            wanted, requires_python=listed.requires_python, pinned=Pinned(releases)
        )
        pins = self._releases(
            [Listed(name, v) for name, v in wanted.packages.items() if v != axes.NONE]
        )
        if axes.date(wanted.values):
            return self.locker.pythons(limited, pins)

        def unfit(python: Version) -> int:
            its_own = self._releases(list(listed.on(str(python)))) if releases else {}
            return sum(
                not wheels.fits(r, python) for name, r in its_own.items() if name not in pins
            )

        # A list can be of a Python that was too new to be in common use at the list's time.
        any_time = dataclasses.replace(limited, pinned=None)
        candidates = [*self.locker.pythons(limited, pins), *self.locker.pythons(any_time, pins)]
        return sorted(dict.fromkeys(candidates), key=unfit)

    def _releases(self, packages: Sequence[Listed]) -> dict[str, Release]:
        """Return the release that each pinned package names. One that the index lacks is left out.

        Where it lacks only a local build such as 1.0+cu121, the plain release stands in.
        """

        def release(package: Listed) -> Release | None:
            version = Version(str(package.version))
            for fresh in (False, True)[: 1 if self.sources.settings.offline else 2]:
                known = self.sources.index.releases(package.name, fresh=fresh)
                if found := known.get(version) or known.get(Version(version.public)):
                    return found
            return None

        pinned = [each for each in packages if each.version and not each.source]
        with cancellation.ThreadPool(_THREADS) as pool:
            found = zip(pinned, pool.map(release, pinned), strict=True)
            return {package.name: each for package, each in found if each}

    def _projects(self, packages: Sequence[Listed]) -> tuple[LocalProject, ...]:
        projects = []
        for package in packages:
            if isinstance(package.source, FromPath):
                projects.append(LocalProject(package.source.path, package.extras))
            elif isinstance(package.source, FromUrl):
                path = self.lists.download(
                    package.source.url, self.sources.settings, self.downloads
                )
                projects.append(LocalProject(path, package.extras))
        return tuple(projects)

    def _checkouts(self, packages: Sequence[Listed], wanted: Wanted) -> tuple[Checkout, ...]:
        found = []
        for package in packages if wanted.fetch else ():
            if isinstance(source := package.source, FromGit):
                axis = axes.axis_name(f"git.{package.name}")
                repository = Repository(axis, source.url, subdirectory=source.subdirectory)
                found.append(self.checkouts.listed(repository, source.ref))
        return tuple(found)

    def _for_locker(
        self,
        wanted: Wanted,
        listed: PackageList,
        python: Version | None,
        packages: Sequence[Listed],
        provided: Mapping[str, str],
    ) -> Wanted:
        """Return what the locker is asked for: the Python packages that conda does not install."""
        values = {
            axis: value
            for axis, value in wanted.values.items()
            if not (axes.is_package_axis(axis) and axes.of(axis).member in provided)
        }
        values |= {"torch": axes.AUTO} if "torch" in provided else {}
        values |= {"python": str(python)} if python else {}
        from_index = [each for each in packages if not each.source]
        build = self._torch_build(from_index)
        if build and values["torch"] in (axes.AUTO, build["torch"]) and not axes.date(values):
            values = {**build, **values, "torch": build["torch"]}
        wanted = dataclasses.replace(
            wanted,
            values=values,
            constraints=listed.constraints,
            requires_python=listed.requires_python,
            provided=provided,
        )
        if not listed.name:
            return wanted
        if not listed.is_resolved:
            kept = [each for each in from_index if each.name not in wanted.packages]
            if build:
                kept = [each for each in kept if not _is_built_for_cuda(each)] + [
                    dataclasses.replace(each, version=Version(str(each.version)).public)
                    for each in filter(_is_built_for_cuda, kept)
                ]
            requires = Requires(tuple(each.requirement for each in kept))
            as_of = wanted.as_of or TODAY
            return dataclasses.replace(wanted, requires=wanted.requires + requires, as_of=as_of)
        releases, day = self._releases(from_index), axes.date(values)
        own = Version(releases["torch"].version.public) if "torch" in releases else None
        is_other = values["torch"] not in (axes.AUTO, str(own))
        other_cuda = values.get("cuda", axes.DEFAULT) != build.get("cuda", axes.DEFAULT)
        pinned = Pinned(
            releases,
            {each.name: each.extras for each in from_index},
            datetime.date.fromisoformat(day) if day else None,
            new_torch=bool(own) and (is_other or other_cuda),
        )
        return dataclasses.replace(wanted, pinned=pinned)

    def _torch_build(self, packages: Sequence[Listed]) -> dict[str, str]:
        """Return the axes for a listed torch that only PyTorch's index has, such as 2.5.1+cu121."""
        for package in packages:
            if package.name == "torch" and _is_built_for_cuda(package):
                version = Version(str(package.version))
                if version not in self.sources.index.releases("torch"):
                    return {
                        "torch": version.public,
                        "cuda": str(axes.cuda_of_variant(version.local)),
                    }
        return {}


def _is_built_for_cuda(package: Listed) -> bool:
    return bool(package.version and axes.cuda_of_variant(Version(package.version).local))
