"""Reduce markers of any complexity to the ranges of Python versions on which they hold here.

The platform is fixed, so a marker changes its value only at a version that it names. It is enough
to evaluate a lock at each such version.
"""

import functools
import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.version import Version


def environment(python: str) -> dict[str, str]:
    """Return the variables of markers that a version of Python sets."""
    minor = python.rpartition(".")[0]
    return {
        "python_version": minor,
        "python_full_version": python,
        "implementation_version": python,
    }


@functools.lru_cache(maxsize=4096)
def holds(marker: str | None, python: str, extra: str = "") -> bool:
    """Return whether a marker, if there is one, holds here on one Python."""
    return not marker or _parsed(marker).evaluate({**environment(python), "extra": extra})


@functools.lru_cache(maxsize=1024)
def _parsed(marker: str) -> Marker:
    return Marker(marker)


def markers_in(value: Any) -> Iterator[str]:
    """Yield every marker that names a version of Python, at any depth of a lock's tables."""
    if isinstance(value, str) and re.search(r"(python|implementation)(_full)?_version", value):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from markers_in(inner)


def turning_points(markers: str, requires_python: str | None) -> list[str]:
    """Return in order the allowed Pythons at which one of the markers in a text can change."""
    points = {(minor, 0) for minor in range(6, 30)}
    for minor, patch in re.findall(r"\b3\.(\d+)\.(\d+)", f"{markers} {requires_python}"):
        points |= {(int(minor), int(patch)), (int(minor), int(patch) + 1)}
    versions = [f"3.{minor}.{patch}" for minor, patch in sorted(points)]
    allowed = SpecifierSet(requires_python or "")
    return [version for version in versions if Version(version) in allowed] or versions


def marker_for(chosen: Collection[str], points: Sequence[str]) -> str | None:
    """Return a marker that holds from each chosen point to the next point, or None for always."""
    ranges = []
    for inside, run in itertools.groupby(range(len(points)), lambda at: points[at] in chosen):
        if inside:
            places = list(run)
            start, end = places[0], places[-1] + 1
            bounds = [f'python_full_version >= "{points[start]}"'] if start else []
            bounds += [f'python_full_version < "{points[end]}"'] if end < len(points) else []
            ranges.append(" and ".join(bounds))
    return " or ".join(ranges) or None
