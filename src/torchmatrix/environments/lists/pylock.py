"""Read a pylock.toml, the standard lock file of PEP 751."""

import dataclasses
from collections import defaultdict
from typing import Any

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from torchmatrix.environments.lists import addresses, python_ranges
from torchmatrix.environments.lists.files import ListFile
from torchmatrix.environments.lists.problems import Unreadable, noting, other_platform, readable
from torchmatrix.model.package_list import FromGit, Listed, PackageList
from torchmatrix.model.results import NotHonoured

Table = dict[str, Any]


def read_pylock(file: ListFile, lock: Table) -> PackageList:
    """Return the packages of the default groups, with no extra."""
    if str(lock["lock-version"]).partition(".")[0] != "1":
        raise ValueError(f"it has version {lock['lock-version']}, and only version 1 is known")
    entries, environments = lock.get("packages", []), lock.get("environments", [])
    markers = " ".join([*environments, *(entry.get("marker", "") for entry in entries)])
    points = python_ranges.turning_points(markers, lock.get("requires-python"))
    groups = frozenset(lock.get("default-groups", ()))
    if environments and not any(_pythons(marker, points, groups) for marker in environments):
        raise other_platform(file.name, " or ".join(environments))
    packages: list[Listed] = []
    unread: list[NotHonoured] = []
    taken: dict[str, set[str]] = defaultdict(set)
    for entry in entries:
        if not (pythons := _pythons(entry.get("marker"), points, groups)):
            continue
        if pythons & taken[entry["name"]]:
            raise ValueError(f"two entries of {entry['name']} apply at once")
        taken[entry["name"]] |= pythons
        # A lock that pip writes for one machine names its platform only through its wheels.
        if not environments and "sdist" not in entry:
            addresses.check_wheels([_file_name(one) for one in entry.get("wheels", ())], file.name)
        with noting(unread, entry["name"]):
            marker = python_ranges.marker_for(pythons, points)
            packages.append(dataclasses.replace(_package(file, entry), marker=marker))
    return PackageList(
        file.name,
        tuple(packages),
        requires_python=lock.get("requires-python"),
        extra_indexes=addresses.other_indexes(packages),
        unread=tuple(unread),
        optional=readable(
            lambda entry: _package(file, entry),
            (entry for entry in entries if not taken[entry["name"]]),
        ),
    )


def _pythons(text: str | None, points: list[str], groups: frozenset[str]) -> set[str]:
    if not text:
        return set(points)
    marker = Marker(text)
    return {
        python
        for python in points
        if marker.evaluate(
            {**python_ranges.environment(python), "dependency_groups": groups}, "lock_file"
        )
    }


def _file_name(one: Table) -> str:
    return str(one.get("name") or one.get("url") or one["path"]).rpartition("/")[2]


def _package(file: ListFile, entry: Table) -> Listed:
    files = [
        *entry.get("wheels", ()),
        *(entry[key] for key in ("sdist", "archive") if key in entry),
    ]
    hashes = frozenset(filter(None, (one.get("hashes", {}).get("sha256") for one in files)))
    package = Listed(canonicalize_name(entry["name"]), entry.get("version"), hashes=hashes)
    if vcs := entry.get("vcs"):
        if vcs["type"] != "git":
            raise Unreadable(f"repositories of the kind {vcs['type']} are not supported")
        url = vcs.get("url") or str(file.place(vcs["path"]))
        source = FromGit(url, vcs["commit-id"], vcs.get("subdirectory", "."))
        return dataclasses.replace(package, source=source)
    only = entry.get("directory") or entry.get("archive")
    if not only and len(files) == 1 and "url" not in files[0]:
        only = files[0]
    if only and "path" in only:
        return addresses.at_path(package, file.place(only["path"]) / only.get("subdirectory", "."))
    if only:
        if only["url"].startswith("file:"):
            return addresses.at_address(package, only["url"], file.path.parent)
        return addresses.at_url(package, only["url"], only.get("subdirectory"))
    package = addresses.named_by_file(package, _file_name(files[0])) if files else package
    if not package.version:
        raise Unreadable("it has neither a version nor a source")
    if (index := entry.get("index")) and not addresses.is_default_index(index):
        return dataclasses.replace(package, index=index)
    # No public index may hold a local version, so such a wheel is found only at its own address.
    if not index and "+" in package.version:
        ours = [one for one in files if addresses.runs_here(_file_name(one)) and "url" in one]
        if len(ours) == 1:
            return addresses.at_url(package, ours[0]["url"])
    return package
