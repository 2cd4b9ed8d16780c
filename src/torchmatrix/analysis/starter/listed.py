"""Collecting the requirements that a project lists, and telling which are for its tests."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from torchmatrix.analysis.starter.sources import text_of
from torchmatrix.definition.groups import group_requirements
from torchmatrix.util.errors import UsageError

Lists = Mapping[str, list[Requirement]]
_FOR_TESTS = re.compile(r"(unit[-_]?)?test(s|ing)?|pytest", re.IGNORECASE)


def parsed(lines: Iterable[object]) -> Iterator[Requirement]:
    """Yield the lines that are requirements of packages on an index."""
    for line in lines:
        with contextlib.suppress(InvalidRequirement):
            if not (requirement := Requirement(re.sub(r"(^|\s)#.*", "", str(line)))).url:
                yield requirement


def name_of(requirement: Requirement) -> str:
    """Return the canonical name of a requirement's package."""
    return canonicalize_name(requirement.name)


def groups(pyproject: dict[str, Any]) -> Lists:
    """Return each dependency group that can be read, and that needs nothing by URL."""
    found = {}
    for name in pyproject.get("dependency-groups", {}):
        with contextlib.suppress(UsageError):
            found[name] = group_requirements(pyproject, name)
    return {name: each for name, each in found.items() if not any(r.url for r in each)}


def extras(pyproject: Mapping[str, Any]) -> Lists:
    """Return the requirements of each extra."""
    table = pyproject.get("project", {}).get("optional-dependencies", {})
    return {name: list(parsed(lines)) for name, lines in table.items()}


def others(folder: Path, pyproject: Mapping[str, Any]) -> Lists:
    """Return the lists of other tools and of requirements files, which serve only to pick from."""
    tool = pyproject.get("tool", {})
    environments = tool.get("hatch", {}).get("envs", {})
    found = {f"hatch.{name}": each.get("dependencies", []) for name, each in environments.items()}
    found["uv"] = tool.get("uv", {}).get("dev-dependencies", [])
    for name, group in tool.get("poetry", {}).get("group", {}).items():
        found[f"poetry.{name}"] = list(group.get("dependencies", {}))
    for pattern in ("*requirements*.txt", "requirements/*.txt", "test*/requirements*.txt"):
        found |= {str(path): text_of(path).splitlines() for path in sorted(folder.glob(pattern))}
    return {name: list(parsed(lines)) for name, lines in found.items()}


def for_tests(lists: Lists) -> list[str]:
    """Return the name of the list that is meant for tests, if there is one."""
    return [name for name in lists if _FOR_TESTS.fullmatch(name)][:1]
