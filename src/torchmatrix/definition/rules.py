"""`exclude` and `expect` entries, and how they match a cell."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from torchmatrix import axes
from torchmatrix.axes import spelling

_OMITTED = {
    "torch": axes.LATEST,
    "cuda": axes.DEFAULT,
    "apex": axes.NONE,
    "image": axes.NONE,
    "cudnn": axes.BUNDLED,
    "nccl": axes.BUNDLED,
    "memory": axes.NONE,
    "shm": "1G",
}
# A name of digits alone is more likely a dated tag, unless it is as long as the hash in a stack.
_COMMIT = re.compile(r"(?=.*[a-f])[0-9a-f]{7,40}|[0-9]{12}|[0-9]{40}")


@dataclass(frozen=True)
class Rule:
    """Matches when every axis has one of the listed values."""

    values: Mapping[str, tuple[str, ...]]
    workloads: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()

    def matches(
        self, asked: Mapping[str, str], resolved: Mapping[str, str], workload: str | None = None
    ) -> bool:
        """Versions are matched as resolved. An axis whose value is not known does not match."""
        if self.workloads and workload not in self.workloads:
            return False
        return all(
            any(_matches(axis, pattern, asked, resolved) for pattern in patterns)
            for axis, patterns in self.values.items()
        )


def _matches(
    axis: str, pattern: str, asked: Mapping[str, str], resolved: Mapping[str, str]
) -> bool:
    pattern = spelling.normal_value(axis, pattern)
    spelled = spelling.normal_value(axis, asked[axis]) if axis in asked else _OMITTED.get(axis)
    if pattern == spelled:
        return True
    if axes.is_git_axis(axis):
        value = resolved.get(axis, spelled or axes.NONE)
        return pattern == value or _names_commit(pattern.lower(), value.lower())
    if axis not in resolved or not axes.is_version_axis(axis):
        return False
    try:
        return pattern == resolved[axis] or _names_version(pattern, Version(resolved[axis]))
    except InvalidVersion:
        return False


def _names_commit(pattern: str, value: str) -> bool:
    """Only a hash can be abbreviated. A tag or a branch has to be named in full."""
    hashes = re.fullmatch(r"[0-9a-f]{4,40}", pattern) and _COMMIT.fullmatch(value)
    return bool(hashes) and (value.startswith(pattern) or pattern.startswith(value))


def _names_version(pattern: str, version: Version) -> bool:
    """2.6 stands for a whole series, but 2.6.0 is not the nightlies that lead up to it."""
    is_release = re.fullmatch(r"\d+(\.\d+){2,}", pattern)
    return version_matches(pattern, version) and not (is_release and version.is_prerelease)


def version_matches(pattern: str, version: Version) -> bool:
    """Whether a version is in a range, or starts with the numbers of a partial version."""
    if axes.is_specifier(pattern):
        return SpecifierSet(pattern).contains(version, prereleases=True)
    wanted = Version(pattern)
    if wanted.public != wanted.base_version or wanted.local:
        return wanted == (version if wanted.local else Version(version.public))
    length = len(wanted.release)
    numbers = (version.release + (0,) * length)[:length]
    return (version.epoch, numbers) == (wanted.epoch, wanted.release)
