"""Reduce markers of any complexity to the ranges of Python versions on which they hold here.

The platform is fixed, so a marker changes its value only at a version that it names. It is enough
to evaluate a lock at each such version.
"""

import itertools
import re
from collections.abc import Collection, Sequence

from packaging.specifiers import SpecifierSet
from packaging.version import Version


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
