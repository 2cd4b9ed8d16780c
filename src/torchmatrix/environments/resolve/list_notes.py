"""Compare a lock with the package list that it was made from, so that no difference is silent."""

import dataclasses
from collections.abc import Iterable, Iterator

from packaging.version import Version

from torchmatrix import axes
from torchmatrix.environments.resolve.locker import Wanted
from torchmatrix.model.lock import Lock
from torchmatrix.model.package_list import Listed, PackageList
from torchmatrix.model.results import NotHonoured
from torchmatrix.util.errors import Incompatible, UsageError

_BY_FLAGS = "was tested, as your flags require"
_MOST_NAMED = 12


def differences(listed: PackageList, wanted: Wanted, lock: Lock) -> Iterator[NotHonoured]:
    """Yield each way in which the cell differs from the list, and each note on what it installs.

    A difference that the user's own axes cause does not limit a verdict.
    """
    yield from listed.unread
    if listed.python and not f"{lock.python}.".startswith(f"{listed.python}."):
        is_patch = listed.python.startswith(f"{lock.python_minor}.")
        why = f"{lock.python} {'was tested in its place' if is_patch else _BY_FLAGS}"
        yield NotHonoured(f"python {listed.python}", why, limits_verdict=False)
    if listed.conda and not listed.channels and not any(each.channel for each in listed.conda):
        yield NotHonoured(listed.name, "it names no channel, so conda-forge was used", False)
    if (day := axes.date(wanted.values)) and listed.name and listed.is_resolved:
        why = f"they were moved to {day}, as asked"
        yield NotHonoured(f"the versions in {listed.name}", why, limits_verdict=False)
    if not day:
        yield from _of_python_packages(listed, wanted, lock)
        yield from _of_conda_packages(listed, wanted, lock)


def check_pinned_once(name: str, packages: Iterable[Listed]) -> None:
    """Refuse a list that pins one package to two versions."""
    versions: dict[str, Version] = {}
    for package in packages:
        version = Version(package.version) if package.version else None
        if version and (first := versions.setdefault(package.name, version)) != version:
            raise UsageError(f"{name} has both {package.name} {first} and {version}", "keep one")


def check_hashes(listed: PackageList, lock: Lock) -> None:
    """Raise Incompatible if a file that would be installed is not one that the list accepts."""
    for package in listed.on(lock.python):
        found = lock.package(package.name)
        if not (found and found.sha256 and package.hashes and package.version) or package.source:
            continue
        if (
            Version(found.version) == Version(package.version)
            and found.sha256 not in package.hashes
        ):
            raise Incompatible(
                "conflict",
                f"{listed.name} does not have the hash of {found.file}: "
                "it was made for another platform, or the file has changed",
            )


def _has_overlay(wanted: Wanted) -> bool:
    """Return whether an axis asks for something that can force listed packages to move."""
    asked = (
        axis for axis in wanted.values if axes.comes_with_torch(axis) or axes.is_conda_axis(axis)
    )
    return bool(wanted.packages or any(asked))


def _of_python_packages(listed: PackageList, wanted: Wanted, lock: Lock) -> Iterator[NotHonoured]:
    packages = [each for each in listed.on(lock.python) if not each.source]
    for package in packages:
        found = lock.version_of(package.name)
        if not _is_as_listed(package, found):
            yield _replaced(package, found, wanted)
    if pinned := wanted.pinned:
        for reason in dict.fromkeys(pinned.forbidden.values()):
            names = [name for name, why in pinned.forbidden.items() if why == reason]
            what = ", ".join(map(pinned.pin, names)) if reason else listed.name
            why = f"installed as listed, against the metadata: {reason or 'its pins conflict'}"
            yield NotHonoured(what, why, limits_verdict=False)
        known = {*(each.name for each in listed.on(lock.python)), *wanted.packages}
        added = [
            f"{p.name} {p.version}"
            for p in lock.packages
            if p.name not in known and p.kind != "project"
        ]
        if added:
            more = f" and {len(added) - _MOST_NAMED} more" if added[_MOST_NAMED:] else ""
            why = f"added, as needed and not in {listed.name}"
            yield NotHonoured(", ".join(added[:_MOST_NAMED]) + more, why, limits_verdict=False)


def _is_as_listed(package: Listed, found: str | None) -> bool:
    if not found or not package.version:
        return bool(found) and package.allows(str(found))
    return Version(package.version) in (Version(found), Version(Version(found).public))


def _replaced(package: Listed, found: str | None, wanted: Wanted) -> NotHonoured:
    what = f"{package.name} {package.version or package.specifier}".strip()
    if package.name in wanted.packages:
        return NotHonoured(what, f"{found or axes.NONE} {_BY_FLAGS}", limits_verdict=False)
    release = wanted.pinned and wanted.pinned.releases.get(package.name)
    if (
        wanted.pinned
        and package.version
        and not (release and _is_as_listed(package, str(release.version)))
    ):
        why = f"{found} was tested in its place" if found else "it was left out"
        return NotHonoured(what, f"it is not on the index, so {why}")
    ruled_out = any(
        each.name == package.name and not each.allows(package.version or "")
        for each in map(Listed.required, wanted.requires.packages)
    )
    # Keeping out a package that the list does not have, as torch=none often does, moves nothing.
    listed = wanted.pinned.releases if wanted.pinned else {}
    moving = {
        a: v for a, v in wanted.values.items() if v != axes.NONE or axes.of(a).member in listed
    }
    overlaid = dataclasses.replace(wanted, values={"torch": axes.AUTO, **moving})
    if _has_overlay(overlaid) and not ruled_out:
        return NotHonoured(what, f"{found or axes.NONE} {_BY_FLAGS}", limits_verdict=False)
    return NotHonoured(what, f"{found or axes.NONE} was tested, since the workload requires that")


def _of_conda_packages(listed: PackageList, wanted: Wanted, lock: Lock) -> Iterator[NotHonoured]:
    found = {package.name: package.version for package in lock.conda}
    for package in listed.conda:
        version = found.get(package.name, axes.NONE)
        is_other = package.version and not f"{version}.".startswith(f"{package.version}.")
        if (is_other or version == axes.NONE) and package.name != "python":
            by_flags = _has_overlay(wanted) or (version != axes.NONE and "python" in wanted.values)
            why = f"{version} {_BY_FLAGS if by_flags else 'was tested in its place'}"
            yield NotHonoured(f"conda's {package.spec}", why, limits_verdict=not by_flags)
