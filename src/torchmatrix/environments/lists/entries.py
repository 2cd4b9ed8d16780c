"""Read one requirement, as pip accepts it on a line of a requirements file."""

import dataclasses
import re
from pathlib import Path

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from torchmatrix.environments.lists import addresses
from torchmatrix.environments.lists.problems import Unreadable
from torchmatrix.model.lock import applies
from torchmatrix.model.package_list import Listed

_NAMED = re.compile(r"[\w.-]+\s*(\[[^\]]*\])?\s*@")
_LOCATION = re.compile(r"[A-Za-z][\w+]*:[/\\]|git\+|file:|[.~/]|[\w.-]+/|\S+\.(whl|zip|tar\.gz)\b")


def is_location(text: str) -> bool:
    """Return whether a requirement is an address or a path with no name before it."""
    return bool(_LOCATION.match(text)) and not _NAMED.match(text)


def read_entry(text: str, base: Path, editable: bool = False) -> Listed:
    """Return the package of a requirement, an address or a path that is relative to `base`."""
    package, address = split_entry(text, editable)
    return addresses.at_address(package, address, base) if address else package


def split_entry(text: str, editable: bool = False) -> tuple[Listed, str | None]:
    """Return what a requirement says of its package, and its address or path if it has one."""
    try:
        if is_location(text) or (editable and not _NAMED.match(text)):
            address, marker, *_ = (*re.split(r"\s+;|;\s+" if "://" in text else ";", text), "")
            package = Listed("", marker=checked_marker(marker))
            if "#" not in address and (found := re.fullmatch(r"(.+)\[(.*)\]\s*", address)):
                extras = tuple(re.findall(r"[\w.-]+", found[2]))
                return dataclasses.replace(package, extras=extras), found[1]
            return package, address.strip()
        requirement = Requirement(re.sub(r"(?<=\S); ", " ; ", text))
    except ValueError as error:
        raise Unreadable(f"it is not a requirement: {str(error).splitlines()[0]}") from None
    version = _only_version(requirement)
    package = Listed(
        canonicalize_name(requirement.name),
        version,
        "" if version else str(requirement.specifier),
        tuple(sorted(requirement.extras)),
        checked_marker(str(requirement.marker or "")),
    )
    return package, requirement.url


def pinned(name: str, version: str) -> Listed:
    """Return one release of a package, as a table or a lock names it."""
    try:
        Version(version)
        return Listed(canonicalize_name(name, validate=True), version)
    except ValueError:
        raise Unreadable("no index can have a release with this name and version") from None


def checked_marker(text: str) -> str | None:
    """Return a marker in its normal form, or None for an empty one."""
    if not text.strip():
        return None
    try:
        marker = str(Marker(text))
        applies(Requirement(f"any; {marker}"), "3.12.0")
    except (ValueError, KeyError):
        raise Unreadable("its marker cannot be evaluated") from None
    return marker


def _only_version(requirement: Requirement) -> str | None:
    for clause in requirement.specifier:
        if clause.operator in ("==", "===") and not clause.version.endswith("*"):
            try:
                Version(clause.version)
            except InvalidVersion:
                raise Unreadable(f"{clause.version} is not a valid version") from None
            if requirement.specifier.contains(clause.version, prereleases=True):
                return clause.version
    return None
