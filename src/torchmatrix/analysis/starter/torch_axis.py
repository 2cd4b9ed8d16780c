"""Choosing the first values of the torch axis from the range that a project declares."""

from collections.abc import Sequence

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torchmatrix import axes
from torchmatrix.model.lock import applies
from torchmatrix.util import resources

USUAL = ("2.6", axes.LATEST)


def torch_values(lines: Sequence[Requirement]) -> list[str]:
    """Return both ends of the declared range, or the range where only an index knows its end."""
    python = resources.data("layers")["python"]["preferred"]
    own = [line for line in lines if applies(line, python)] or lines[-1:]
    declared = SpecifierSet(",".join(str(line.specifier) for line in own))
    ends = [(c.operator, c.version) for c in declared if c.operator != "!="]
    if not ends:
        return list(USUAL)
    floors = [Version(version) for operator, version in ends if operator in (">=", ">")]
    caps = [(operator, version) for operator, version in ends if operator not in (">=", ">")]
    oldest = [f"{max(floors).major}.{max(floors).minor}"] if floors else []
    if not caps:
        return [*oldest, axes.LATEST]
    for major in (2, 3):
        if all(operator == "<" and Version(cap) == Version(str(major)) for operator, cap in caps):
            return [*oldest, str(major - 1)]
    return [str(declared)]
