"""From a value as it was spelled to the versions that it stands for."""

import re
from collections.abc import Collection, Iterable, Mapping

from packaging.version import Version

from torchmatrix import axes
from torchmatrix.axes import spelling
from torchmatrix.definition.rules import version_matches
from torchmatrix.environments.sources import Sources
from torchmatrix.environments.sources.index import Release
from torchmatrix.environments.sources.offline import need_network
from torchmatrix.environments.sources.torch_index import nightly_date
from torchmatrix.util import resources
from torchmatrix.util.errors import UsageError

_CUDA_FAMILIES = ("cu11", "cu12", "cu13")


def select(
    pattern: str, versions: Collection[Version], yanked: Collection[Version] = ()
) -> list[Version]:
    """The newest version that matches, or for a range the newest patch of each matching minor.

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
    """As `select`. A release with no wheel for this platform is taken only if no other matches."""
    yanked = [version for version, release in releases.items() if release.yanked]
    elsewhere = [version for version, release in releases.items() if release.elsewhere]
    return select(pattern, releases, yanked + elsewhere) or select(pattern, releases, yanked)


def nearest(pattern: str, versions: Iterable[Version]) -> str:
    """A tip that names the versions on each side of one that does not exist."""
    known = sorted(version for version in versions if not version.is_prerelease)
    number = re.search(r"\d+(\.\d+)*", pattern)
    if not known or not number:
        return ""
    below = [version for version in known if version <= Version(number[0])]
    around = below[-1:] + known[len(below) :][:1]
    return "nearest: " + " and ".join(map(str, around))


def python_versions(sources: Sources) -> list[Version]:
    """Every Python that a cell can have."""
    oldest = Version(resources.data("layers")["python"]["oldest"])
    return [version for version in sources.conda.builds("python") if version >= oldest]


def library_versions(sources: Sources, axis: str) -> set[Version]:
    """Releases of cuDNN or NCCL for any CUDA; 0.0.x are placeholders with nothing inside."""
    pages = (sources.index.releases(f"nvidia-{axis}-{family}") for family in _CUDA_FAMILIES)
    return {version for page in pages for version in page if version.major}


def cuda_versions(sources: Sources) -> list[Version]:
    """Every CUDA that a release or nightly of torch was built for."""
    variants = (sources.torch_index.variants(nightly) for nightly in (False, True))
    return sorted({Version(cuda) for each in variants for cuda in each})


def _nightly(sources: Sources, value: str) -> str:
    """One that does not exist is still named, since that is an answer and not wrong usage."""
    if value == axes.NIGHTLY:
        # Which is the newest depends on the variant.
        return value
    if not value.startswith(axes.NIGHTLY):
        if axes.is_specifier(value.removeprefix("==")):
            raise UsageError(f"torch={value}: a range cannot have nightlies", "list them")
        return value.removeprefix("==")
    if not (known := sources.torch_index.nightlies()):
        raise UsageError("PyTorch's index has no nightlies", "check --torch-index")
    day = int(value.partition("-")[2])
    near = min(reversed(known), key=lambda version: abs((version.dev or 0) - day))
    if not nightly_date(named := f"{near.base_version}.dev{day}"):
        raise UsageError(f"torch={value}: that is not a date", "write it like nightly-2026-11-02")
    return named


def expand(sources: Sources, axis: str, spelled: str) -> list[str]:
    """The values that one spelled value stands for. One that does not exist is refused.

    CUDA, cuDNN and NCCL stay patterns, since the exact release depends on the torch beside them.
    """
    value = spelling.normal_value(axis, spelled)
    words = (axes.NONE, axes.BUNDLED, axes.HOST, axes.OWN)
    if not axes.is_version_axis(axis) or value in words or axes.is_path(value):
        return [value]
    if axis == "cuda":
        if not axes.is_specifier(value):
            return [value]
        return _existing(sources, axis, value, cuda_versions(sources), "on PyTorch's index")
    if axis == "torch" and (value.startswith(axes.NIGHTLY) or nightly_date(value)):
        return [_nightly(sources, value)]
    if axis == "glibc":
        return _glibcs(sources, value, spelled)
    if axis == "python":
        return _existing(
            sources, axis, value, python_versions(sources), "on conda-forge, from 3.6 on"
        )
    if axis in axes.LIBRARIES:
        chosen = _existing(sources, axis, value, library_versions(sources, axis), "on the index")
        ranged = axes.is_specifier(value)
        return [f"{value},=={'.'.join(v.split('.')[:2])}.*" for v in chosen] if ranged else [value]
    name = axis.removeprefix("pkg.")
    for fresh in (False, True):
        if fresh and sources.index.read_on([name]):
            need_network(sources.settings, f"{name} {spelled}")
        releases = sources.index.releases(name, fresh=fresh)
        if found := select_releases(value, releases):
            return [str(version) for version in found]
    if not releases:
        raise no_such_package(name)
    raise UsageError(f"there is no {name} {spelled} on the index", nearest(value, releases))


def no_such_package(name: str) -> UsageError:
    """The error for a name that the index does not know."""
    return UsageError(f"the index has no package {name!r}", "check its spelling, and --index")


def _existing(
    sources: Sources, axis: str, value: str, versions: Collection[Version], where: str
) -> list[str]:
    if found := select(value, versions):
        return [str(version) for version in found]
    need_network(sources.settings, f"{axis} {value}")
    raise UsageError(f"there is no {axis} {value} {where}", nearest(value, versions))


def _glibcs(sources: Sources, value: str, spelled: str) -> list[str]:
    if value == axes.LATEST or axes.is_specifier(value):
        return _existing(sources, "glibc", value, sources.glibcs.versions(), "to be had")
    if glibc := sources.glibcs.find(Version(value)):
        return [str(glibc.version)]
    if sources.glibcs.lack_of_source(Version(value)):
        # It exists, and the cells that ask for it are skipped.
        return [value]
    named = f" (as in {spelled})" if axes.distribution(spelled) else ""
    raise UsageError(
        f"glibc {value}{named} has no source, and is never rounded",
        nearest(value, sources.glibcs.versions())
        + "; any other needs image=NAME, or glibc=host on a machine that has it",
    )
