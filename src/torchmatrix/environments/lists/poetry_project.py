"""Read what a Poetry project asks for itself, which its lock does not record."""

from collections.abc import Iterator
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torchmatrix.environments.lists.files import ListFile
from torchmatrix.model.package_list import FromPath, Listed

Table = dict[str, Any]


def edges_of(dependencies: Table) -> Iterator[Table]:
    """Yield a table with a `name` for each alternative of each dependency in Poetry's form."""
    for name, value in dependencies.items():
        for one in value if isinstance(value, list) else [value]:
            fields = one if isinstance(one, dict) else {"version": one}
            yield {**fields, "name": canonicalize_name(name)}


class PoetryProject:
    """The pyproject.toml beside a lock. All its tables are empty if there is no such file."""

    def __init__(self, lock: ListFile) -> None:
        self._folder = lock.path.parent
        document = lock.project()
        self._project = document.get("project", {})
        self._poetry = document.get("tool", {}).get("poetry", {})
        groups = self._poetry.get("group", {})
        self.optional_groups = {name for name, group in groups.items() if group.get("optional")}

    def edges(self) -> list[Table]:
        """Return the dependencies that `poetry install` starts from."""
        tables = [self._poetry.get(key, {}) for key in ("dependencies", "dev-dependencies")]
        for name, group in self._poetry.get("group", {}).items():
            tables += [] if name in self.optional_groups else [group.get("dependencies", {})]
        edges = [edge for table in tables for edge in edges_of(table) if not edge.get("optional")]
        for wanted in map(Requirement, self._project.get("dependencies", ())):
            edge = {"version": str(wanted.specifier), "markers": str(wanted.marker or "")}
            edges.append({**edge, "name": canonicalize_name(wanted.name), "extras": wanted.extras})
        return [edge for edge in edges if edge["name"] != "python"]

    def itself(self) -> list[Listed]:
        """Return the project as a package, if `poetry install` would install it."""
        name = self._project.get("name") or self._poetry.get("name")
        if not name or not self._poetry.get("package-mode", True):
            return []
        module = canonicalize_name(name).replace("-", "_")
        places = [f"{top}{module}{end}" for top in ("", "src/") for end in ("", ".py")]
        if "packages" in self._poetry or any((self._folder / p).exists() for p in places):
            return [Listed(canonicalize_name(name), source=FromPath(self._folder))]
        return []
