"""Read the dependency groups of a pyproject.toml (PEP 735)."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchmatrix.definition.requires import LocalProject, Requires, parse_requires
from torchmatrix.util.errors import UsageError, suggest
from torchmatrix.util.files import read_text


def read_pyproject(folder: Path) -> dict[str, Any]:
    """Return a folder's pyproject.toml, which is empty if there is none."""
    path = folder / "pyproject.toml"
    try:
        return tomllib.loads(read_text(path)) if path.is_file() else {}
    except ValueError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None


def group_requirements(pyproject: dict[str, Any], name: str) -> list[Requirement]:
    """Return the requirements of a group, with those of the groups that it includes."""
    import dependency_groups

    groups = pyproject.get("dependency-groups", {})
    try:
        if canonicalize_name(name) not in map(canonicalize_name, groups):
            tip = suggest(name, groups) if groups else "it has no [dependency-groups]"
            raise UsageError(f"pyproject.toml has no dependency group {name!r}", tip)
        return list(map(Requirement, dependency_groups.resolve(groups, name)))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UsageError(f"cannot read the dependency group {name!r}: {error}") from None


def parse_groups(names: Sequence[str], folder: Path) -> Requires:
    """Return what these groups of the pyproject.toml in a folder, or else above it, require."""
    if not names:
        return Requires()
    found = next((f for f in (folder, *folder.parents) if (f / "pyproject.toml").is_file()), None)
    if found is None:
        raise UsageError(f"there is no group {names[0]!r}, since {folder} has no pyproject.toml")
    pyproject, requires = read_pyproject(found), Requires()
    own = canonicalize_name(str(pyproject.get("project", {}).get("name", "")))
    for each in (each for name in names for each in group_requirements(pyproject, name)):
        # A group names its own project to get the extras, and does not mean the one on the index.
        if canonicalize_name(each.name) == own:
            project = LocalProject(found.resolve(), tuple(sorted(each.extras)))
            requires += Requires(projects=(project,))
        elif each.url:
            requires += parse_requires([str(each)], found)
        else:
            requires += Requires((str(each),))
    return requires
