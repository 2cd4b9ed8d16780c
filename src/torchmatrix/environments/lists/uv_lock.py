"""Read from a uv.lock what a plain `uv sync` installs."""

import dataclasses
import re
from collections import defaultdict
from typing import Any
from urllib.parse import parse_qsl

from packaging.utils import canonicalize_name

from torchmatrix.environments.lists import addresses, python_ranges
from torchmatrix.environments.lists.files import ListFile
from torchmatrix.environments.lists.problems import Unreadable, noting, other_platform, readable
from torchmatrix.model.package_list import FromGit, Listed, PackageList
from torchmatrix.model.results import NotHonoured

Table = dict[str, Any]
_CONFLICT = re.compile(r"extra (==|!=) '([^']*)'")


def read_uv_lock(file: ListFile, lock: Table) -> PackageList:
    """Return the packages that the root project and its default groups need on this platform."""
    if lock["version"] != 1:
        raise ValueError(f"it has version {lock['version']}, and only version 1 is known")
    graph = _Graph(lock, _default_groups(file))
    points = python_ranges.turning_points(
        " ".join(python_ranges.markers_in(lock)), lock.get("requires-python")
    )
    supported = lock.get("supported-markers")
    if supported and not any(graph.holds(m, python) for m in supported for python in points):
        raise other_platform(file.name, " or ".join(supported))
    needed: dict[int, set[str]] = defaultdict(set)
    for python in points:
        for number in graph.needed(python):
            needed[number].add(python)
    packages: list[Listed] = []
    unread: list[NotHonoured] = []
    links: list[str] = []
    for number, pythons in sorted(needed.items()):
        entry = graph.entries[number]
        if "virtual" not in entry["source"]:
            with noting(unread, entry["name"]):
                marker = python_ranges.marker_for(pythons, points)
                packages.append(dataclasses.replace(_package(file, entry, links), marker=marker))
    return PackageList(
        file.name,
        tuple(packages),
        requires_python=lock.get("requires-python"),
        extra_indexes=addresses.other_indexes(packages),
        links=tuple(dict.fromkeys(links)),
        unread=tuple(unread),
        optional=readable(
            lambda entry: _package(file, entry, []),
            (entry for number, entry in enumerate(graph.entries) if number not in needed),
        ),
    )


class _Graph:
    """The entries of a lock, and the edges that a sync starts from."""

    def __init__(self, lock: Table, groups: list[str] | None) -> None:
        self.entries: list[Table] = lock.get("package", [])
        self._named: dict[str, list[int]] = defaultdict(list)
        for number, entry in enumerate(self.entries):
            self._named[entry["name"]].append(number)
        manifest = lock.get("manifest", {})
        roots = [e for e in self.entries if "." in map(e["source"].get, ("editable", "virtual"))]
        roots = roots or [e for e in self.entries if e["name"] in manifest.get("members", ())]
        self._starts: list[Table] = [{"name": r["name"], "source": r["source"]} for r in roots]
        self._starts += manifest.get("requirements", [])
        # uv tells apart the sides of a declared conflict by markers on extras with these names.
        self._active: set[str] = set()
        for owner in (*roots, manifest):
            declared = owner.get("dev-dependencies") or owner.get("dependency-groups", {})
            for group in declared.keys() & (declared if groups is None else groups):
                self._starts += declared[group]
                name = owner.get("name", "")
                self._active.add(f"group-{len(name)}-{name}-{group}")
        if self.entries and not self._starts:
            raise ValueError("it has no root project")

    def needed(self, python: str) -> set[int]:
        """Return the numbers of the entries that are installed on one Python."""
        seen: set[tuple[int, str]] = set()
        edges = list(self._starts)
        while edges:
            edge = edges.pop()
            if not self.holds(edge.get("marker"), python):
                continue
            number = self._target(edge, python)
            entry = self.entries[number]
            for extra in ("", *(edge.get("extra") or edge.get("extras") or ())):
                if (number, extra) not in seen:
                    seen.add((number, extra))
                    optional = entry.get("optional-dependencies", {})
                    edges += optional.get(extra, []) if extra else entry.get("dependencies", [])
        return {number for number, _ in seen}

    def holds(self, marker: str | None, python: str) -> bool:
        """Return whether a marker, if there is one, holds on one Python."""
        return python_ranges.holds(marker and _CONFLICT.sub(self._settle, marker), python)

    def _settle(self, clause: re.Match[str]) -> str:
        is_true = (clause[2] in self._active) == (clause[1] == "==")
        return "os_name != ''" if is_true else "os_name == ''"

    def _target(self, edge: Table, python: str) -> int:
        keys = [key for key in ("version", "source") if key in edge]
        matching = [
            number
            for number in self._named[edge["name"]]
            if all(self.entries[number].get(key) == edge[key] for key in keys)
        ]
        if not matching:
            raise ValueError(f"{edge['name']} is needed, and has no entry")
        for number in matching[1:]:
            forks = self.entries[number].get("resolution-markers", ())
            if any(self.holds(fork, python) for fork in forks):
                return number
        return matching[0]


def _default_groups(file: ListFile) -> list[str] | None:
    """Return the groups that the project beside the lock installs by default, or None for all."""
    groups = file.project().get("tool", {}).get("uv", {}).get("default-groups", ["dev"])
    return None if groups == "all" else [canonicalize_name(group) for group in groups]


def _package(file: ListFile, entry: Table, links: list[str]) -> Listed:
    source = entry["source"]
    files = [*entry.get("wheels", ()), entry.get("sdist", {})]
    hashes = addresses.sha256s(one.get("hash", "") for one in files)
    package = Listed(canonicalize_name(entry["name"]), entry.get("version"), hashes=hashes)
    if registry := source.get("registry"):
        if "://" not in registry:
            links.append(str(file.place(registry)))
        elif not addresses.is_default_index(registry):
            return dataclasses.replace(package, index=registry)
        return package
    if "git" in source:
        address, _, commit = source["git"].partition("#")
        url, _, query = address.partition("?")
        subdirectory = dict(parse_qsl(query)).get("subdirectory", ".")
        return dataclasses.replace(package, source=FromGit(url, commit, subdirectory))
    if "url" in source:
        return addresses.at_url(package, source["url"], source.get("subdirectory"))
    if path := source.get("editable") or source.get("directory") or source.get("path"):
        return addresses.at_path(package, file.place(path))
    raise Unreadable(f"its kind of source is not known: {', '.join(source)}")
