"""Read what `pip list` and `uv pip list` print, as a table or as JSON."""

import re
from collections.abc import Iterable
from typing import Any

from torchmatrix.environments.lists import addresses, entries
from torchmatrix.environments.lists.files import ListFile
from torchmatrix.environments.lists.problems import noting
from torchmatrix.model.package_list import Listed, PackageList
from torchmatrix.model.results import NotHonoured

_HEADER = re.compile(r"Package\s+Version\b.*")
_ROW = re.compile(r"\S+\s+v?\d\S*(\s.*)?")
_EDITABLE = "Editable project location"


def is_table(lines: list[str]) -> bool:
    """Return whether the logical lines of a text are one table of packages, and nothing else."""
    has_header = len(lines) > 1 and _HEADER.fullmatch(lines[0]) and not lines[1].strip("- \t")
    return bool(has_header) and all(map(_ROW.fullmatch, lines[2:]))


def read_table(file: ListFile, lines: list[str]) -> PackageList:
    """Return the packages of a table."""
    # Old releases of pip headed this column Location, which with -v every package has.
    is_verbose = "Installer" in lines[0]
    start, end = lines[0].find(_EDITABLE), lines[0].find("Location")
    rows = []
    for line in lines[2:]:
        name, version, rest, *_ = (*line.split(None, 2), "")
        path = (
            (line[start:end] if start >= 0 else "") if is_verbose else re.sub(r"^\d\S*", "", rest)
        )
        is_path = re.match(r"/|[A-Za-z]:\\", path := path.strip())
        rows.append({"name": name, "version": version, "path": path if is_path else ""})
    return _read(file, rows, "path")


def read_json(file: ListFile, rows: list[dict[str, Any]]) -> PackageList:
    """Return the packages of `pip list --format=json`."""
    return _read(file, rows, "editable_project_location")


def _read(file: ListFile, rows: Iterable[dict[str, Any]], path_key: str) -> PackageList:
    packages: list[Listed] = []
    unread: list[NotHonoured] = []
    for row in rows:
        path = row.get(path_key)
        with noting(unread, " ".join(filter(None, (row["name"], row["version"], path)))):
            package = entries.pinned(row["name"], row["version"])
            packages.append(addresses.at_path(package, file.place(path)) if path else package)
    return PackageList(file.name, tuple(dict.fromkeys(packages)), unread=tuple(unread))
