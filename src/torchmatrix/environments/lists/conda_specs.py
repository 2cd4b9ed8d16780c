"""Read conda's match specs, and make a list of conda packages."""

import dataclasses
import re
from collections.abc import Collection, Sequence

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from torchmatrix.environments.lists.problems import Unreadable, other_platform
from torchmatrix.model.package_list import CondaListed, PackageList
from torchmatrix.util.platforms import PLATFORM

_SPEC = re.compile(r"(?:(?P<channel>\S+)::)?(?P<name>\w[\w.+-]*)(?P<rest>[\s=<>!~\[].*)?")
_BUILT = re.compile(r"(?:==?|\s)\s*(?P<version>\w[\w.+!]*)[=\s]+(?P<build>[\w.+]+)")
_ARCHIVE = re.compile(
    r"(?P<channel>\w+://\S+)/(?P<subdir>[\w-]+)/(?P<name>[^/]+)-(?P<version>[^/-]+)-"
    r"(?P<build>[^/-]+)\.(conda|tar\.bz2)(#\S*)?"
)
_SUBDIR = re.compile(r"/(noarch|(linux|osx|win)-\w+)$")


def exact(name: str, version: str, build: str, channel: str | None = None) -> CondaListed:
    """Return one build of a conda package."""
    spec = f"{name.lower()} =={version} {build}".strip()
    return CondaListed(name.lower(), spec, version, channel_of(channel))


def channel_of(spelled: str | None) -> str | None:
    """Return a channel's name or address without the folder of a platform."""
    return _SUBDIR.sub("", spelled.rstrip("/")) if spelled else None


def read_spec(text: str, list_name: str, is_export: bool = False) -> CondaListed:
    """Return the package of a match spec or of an archive's address.

    In an export, NAME=VERSION means that release. Elsewhere it means any that starts so.
    """
    if archive := _ARCHIVE.fullmatch(text.replace("%2B", "+").replace("%21", "!")):
        check_subdir(archive["subdir"], list_name)
        return exact(*archive.group("name", "version", "build", "channel"))
    if not (found := _SPEC.fullmatch(text)):
        raise Unreadable("it is neither a conda package nor the address of one in a channel")
    name, rest, channel = found["name"].lower(), (found["rest"] or "").rstrip(), found["channel"]
    if channel and (subdir := _SUBDIR.search(channel)):
        check_subdir(subdir[1], list_name)
        channel = _SUBDIR.sub("", channel)
    if built := _BUILT.fullmatch(rest):
        return exact(name, built["version"], built["build"], channel)
    if only := re.fullmatch(rf"\s*{'==?' if is_export else '=='}\s*(\w[\w.+!]*)", rest):
        return exact(name, only[1], "", channel)
    return CondaListed(name, name + rest, None, channel)


def check_subdir(subdir: str, list_name: str) -> None:
    """Raise UsageError unless cells can run the packages of this conda platform."""
    if subdir not in ("noarch", PLATFORM.conda_subdir):
        raise other_platform(list_name, subdir)


def check_builds(names: Collection[str], list_name: str) -> None:
    """Raise UsageError if the packages whose builds a list pins are those of another platform."""
    if any(name in names for name in ("vs2015_runtime", "vc14_runtime")):
        raise other_platform(list_name, "it has builds for Windows")
    if "libcxx" in names and not any("libgcc" in name for name in names):
        raise other_platform(list_name, "it has builds for macOS")
    for name in names:
        if name.startswith("ld_impl_"):
            check_subdir(name.removeprefix("ld_impl_"), list_name)


def with_conda(
    listed: PackageList, conda: Sequence[CondaListed], channels: Sequence[str] = ()
) -> PackageList:
    """Return the list with its conda packages, and with the Python that they name.

    Without `channels`, those of the packages are taken.
    """
    python, requires_python = _python(conda)
    return dataclasses.replace(
        listed,
        conda=tuple(conda),
        channels=tuple(dict.fromkeys(channels or (p.channel for p in conda if p.channel))),
        is_resolved=listed.is_resolved and all(package.version for package in conda),
        python=python or listed.python,
        requires_python=requires_python,
    )


def _python(conda: Sequence[CondaListed]) -> tuple[str | None, str | None]:
    """Return the version of Python that the packages name, or else the range that they allow."""
    wanted = next((p.spec.removeprefix("python") for p in conda if p.name == "python"), "")
    if named := re.fullmatch(r"\s*=*\s*(\d+\.\d+(\.\d+)?)(\.?\*)?([=\s]\S+)?", wanted):
        return named[1], None
    try:
        return None, str(SpecifierSet(wanted)) or None
    except InvalidSpecifier:
        return None, None
