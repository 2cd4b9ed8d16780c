"""Read from a poetry.lock what a plain `poetry install` installs."""

import dataclasses
import re
from collections import defaultdict

from packaging.utils import canonicalize_name
from packaging.version import Version

from torchmatrix.environments.lists import addresses, python_ranges
from torchmatrix.environments.lists.files import ListFile
from torchmatrix.environments.lists.poetry_project import PoetryProject, Table, edges_of
from torchmatrix.environments.lists.poetry_ranges import allows, as_specifier
from torchmatrix.environments.lists.problems import Unreadable, left_out, noting, readable
from torchmatrix.environments.lists.python_ranges import holds
from torchmatrix.model.package_list import FromGit, Listed, PackageList
from torchmatrix.model.results import NotHonoured
from torchmatrix.util.platforms import PLATFORM


def read_poetry_lock(file: ListFile, lock: Table) -> PackageList:
    """Return the packages of every group that is not optional, with no extra of the project."""
    entries, metadata = lock.get("package", []), lock["metadata"]
    project = PoetryProject(file)
    requires_python = as_specifier(metadata.get("python-versions", "*"))
    starts = project.edges() or _unconditional(entries)
    points = python_ranges.turning_points(
        " ".join(python_ranges.markers_in([entries, starts])), requires_python
    )
    needed: dict[int, set[str]] = defaultdict(set)
    lacking: set[str] = set()
    for python in points:
        if all("groups" in entry for entry in entries):
            numbers = _marked(entries, project.optional_groups, python)
        else:
            numbers = _reached(entries, starts, python, lacking)
        for number in numbers:
            needed[number].add(python)
    packages = project.itself()
    unread: list[NotHonoured] = [
        left_out(name, "the project needs it, and the lock lacks it") for name in sorted(lacking)
    ]
    for number, pythons in sorted(needed.items()):
        with noting(unread, entries[number]["name"]):
            package = _package(file, entries[number], metadata)
            marker = python_ranges.marker_for(pythons, points)
            packages.append(dataclasses.replace(package, marker=marker))
    return PackageList(
        file.name,
        tuple(packages),
        requires_python=requires_python,
        extra_indexes=addresses.other_indexes(packages),
        unread=tuple(unread),
        optional=readable(
            lambda entry: _package(file, entry, metadata),
            (entry for number, entry in enumerate(entries) if number not in needed),
        ),
    )


def _marked(entries: list[Table], optional_groups: set[str], python: str) -> set[int]:
    """Return the entries that apply, in a lock of Poetry 2, which gives each its own markers."""
    chosen: dict[str, int] = {}
    for number, entry in enumerate(entries):
        markers = entry.get("markers")
        for group in set(entry["groups"]) - optional_groups:
            marker = markers.get(group) if isinstance(markers, dict) else markers
            if holds(marker, python) and (marker or not entry.get("optional")):
                chosen[entry["name"]] = number
    return set(chosen.values())


def _reached(entries: list[Table], starts: list[Table], python: str, lacking: set[str]) -> set[int]:
    """Return the entries that apply, in an older lock, where only dependencies have markers."""
    named: dict[str, list[int]] = defaultdict(list)
    for number, entry in enumerate(entries):
        named[canonicalize_name(entry["name"])].append(number)
    chosen: dict[str, int] = {}
    seen: set[tuple[str, str]] = set()
    edges = [edge for edge in starts if _applies(edge, python, "")]
    lacking |= {edge["name"] for edge in edges} - named.keys()
    # The list grows as it is walked, so the project's own constraints choose first.
    for edge in edges:
        if not (numbers := named.get(name := edge["name"])):
            continue
        if name not in chosen:
            chosen[name] = max(numbers, key=lambda number: _fit(entries[number], edge, python))
        for extra in ("", *map(canonicalize_name, edge.get("extras", ()))):
            if (name, extra) not in seen:
                seen.add((name, extra))
                edges += _needs(entries[chosen[name]], extra, python)
    return set(chosen.values())


def _needs(entry: Table, extra: str, python: str) -> list[Table]:
    extras = {str(canonicalize_name(key)): v for key, v in entry.get("extras", {}).items()}
    added = {canonicalize_name(re.split(r"[^\w.-]", text)[0]) for text in extras.get(extra, ())}
    return [
        edge
        for edge in edges_of(entry.get("dependencies", {}))
        if (edge["name"] in added or not edge.get("optional")) and _applies(edge, python, extra)
    ]


def _applies(edge: Table, python: str, extra: str) -> bool:
    return (
        holds(edge.get("markers"), python, extra)
        and allows(edge.get("python", "*"), python)
        and edge.get("platform", PLATFORM.system).lower() == PLATFORM.system.lower()
    )


def _fit(entry: Table, edge: Table, python: str) -> tuple[bool, bool, bool, Version]:
    source = entry.get("source", {})
    return (
        edge.get("url", source.get("url")) == source.get("url")
        and edge.get("source", "").lower() in ("", source.get("reference", "pypi").lower()),
        allows(edge.get("version", "*"), entry["version"]),
        allows(entry.get("python-versions", "*"), python),
        Version(entry["version"]),
    )


def _unconditional(entries: list[Table]) -> list[Table]:
    """Return as dependencies all entries but those that are needed only under some condition."""
    edges = [edge for entry in entries for edge in edges_of(entry.get("dependencies", {}))]
    conditional = {edge["name"] for edge in edges if edge.get("markers")}
    names = [canonicalize_name(entry["name"]) for entry in entries if not entry.get("optional")]
    return [{"name": name} for name in names if name not in conditional]


def _package(file: ListFile, entry: Table, metadata: Table) -> Listed:
    name, source = canonicalize_name(entry["name"]), entry.get("source", {})
    older = metadata.get("files", {})
    files = entry.get("files") or older.get(entry["name"]) or older.get(name, ())
    package = Listed(name, entry["version"], hashes=addresses.sha256s(f["hash"] for f in files))
    match source.get("type"):
        case None:
            return package
        case "legacy":
            index = None if addresses.is_default_index(source["url"]) else source["url"]
            return dataclasses.replace(package, index=index)
        case "git":
            ref = source.get("resolved_reference") or source["reference"]
            repository = FromGit(source["url"], ref, source.get("subdirectory", "."))
            return dataclasses.replace(package, source=repository)
        case "url":
            return addresses.at_url(package, source["url"], source.get("subdirectory"))
        case "directory" | "file":
            return addresses.at_path(package, file.place(source["url"]))
    raise Unreadable(f"its kind of source is not known: {source['type']}")
