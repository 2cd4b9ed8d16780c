"""List the versions that exist, and choose those that match a pattern."""

import re
from collections.abc import Collection, Iterable, Mapping

from packaging.version import Version

from torchmatrix import axes
from torchmatrix.axes.versions import version_matches
from torchmatrix.environments.sources import Sources
from torchmatrix.environments.sources.index import Release
from torchmatrix.util import resources
from torchmatrix.util.errors import UsageError

_CUDA_FAMILIES = ("cu11", "cu12", "cu13")


def select(
    pattern: str, versions: Collection[Version], yanked: Collection[Version] = ()
) -> list[Version]:
    """Return the newest version that matches, or for a range the newest patch of each minor in it.

    A pre-release or a yanked release is taken only when it is spelled out.
    """
    exact = re.fullmatch(r"==([^,*=]+)|(\d+\.\d+\D.*)", pattern)
    if exact and (spelled := Version(exact[1] or exact[2])) in versions:
        return [next(version for version in versions if version == spelled)]
    usable = sorted(v for v in versions if not v.is_prerelease and v not in yanked)
    if pattern == axes.LATEST:
        return usable[-1:]
    matching = [version for version in usable if version_matches(pattern, version)]
    if axes.is_specifier(pattern):
        return list({(version.major, version.minor): version for version in matching}.values())
    return matching[-1:]


def select_releases(pattern: str, releases: Mapping[Version, Release]) -> list[Version]:
    """Choose as `select` does, but take a release for other platforms only if no other matches."""
    yanked = [version for version, release in releases.items() if release.yanked]
    elsewhere = [version for version, release in releases.items() if release.elsewhere]
    return select(pattern, releases, yanked + elsewhere) or select(pattern, releases, yanked)


def nearest(pattern: str, versions: Iterable[Version]) -> str:
    """Return a tip that names the versions on each side of one that does not exist."""
    known = sorted(version for version in versions if not version.is_prerelease)
    number = re.search(r"\d+(\.\d+)*", pattern)
    if not known or not number:
        return ""
    below = [version for version in known if version <= Version(number[0])]
    around = below[-1:] + known[len(below) :][:1]
    return "nearest: " + " and ".join(map(str, around))


def python_versions(sources: Sources) -> list[Version]:
    """Return every Python version that a cell can have."""
    oldest = Version(resources.data("layers")["python"]["oldest"])
    return [version for version in sources.conda.builds("python") if version >= oldest]


def library_versions(sources: Sources, axis: str) -> set[Version]:
    """Return the releases of cuDNN or NCCL for any CUDA, without the empty 0.x placeholders."""
    pages = (sources.index.releases(f"nvidia-{axis}-{family}") for family in _CUDA_FAMILIES)
    return {version for page in pages for version in page if version.major}


def cuda_versions(sources: Sources) -> list[Version]:
    """Return every CUDA version that a release or nightly of torch was built for."""
    variants = (sources.torch_index.variants(nightly) for nightly in (False, True))
    return sorted({Version(cuda) for each in variants for cuda in each})


def no_such_package(name: str) -> UsageError:
    """Return the error for a package name that the index does not know."""
    return UsageError(f"the index has no package {name!r}", "check its spelling, and --index")


def in_use_from(python: Version) -> str:
    """Return the day from which most packages had wheels for a minor version of Python.

    That is about four months after its release, which since 3.8 has been each October.
    """
    return f"{2012 + python.minor}-02-01" if python.minor >= 8 else f"{2011 + python.minor}-10-01"
