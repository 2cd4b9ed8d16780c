"""Read the block of dependencies in a script, which PEP 723 defines."""

import dataclasses
import re
import tomllib
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from torchmatrix.environments.lists import addresses, entries, python_ranges
from torchmatrix.environments.lists.files import ListFile
from torchmatrix.environments.lists.problems import Unreadable, left_out, noting, reading
from torchmatrix.model.package_list import FromGit, Listed, PackageList
from torchmatrix.model.results import NotHonoured
from torchmatrix.util.errors import UsageError

Table = dict[str, Any]
_START = re.compile(r"(?m)^# /// script[ \t]*$")
_BLOCK = re.compile(r"(?m)^# /// script[ \t]*\n((?:#(?: .*)?\n)*)# ///[ \t]*$")
_OF_UV = (
    "index",
    "index-url",
    "extra-index-url",
    "find-links",
    "sources",
    "constraint-dependencies",
)


def script_list(path: Path) -> PackageList | None:
    """Return what a script's own block asks for, or None if it has no such block."""
    # A script may be in any encoding that Python accepts, and most have no block to be read.
    try:
        text = path.read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    return read_script(ListFile(str(path), path.absolute()), text)


def read_script(file: ListFile, text: str) -> PackageList | None:
    """Return what the block in the text of a script asks for, or None if there is no block."""
    if not _START.search(text):
        return None
    if not (block := _BLOCK.search(text)):
        why = "the block is ignored, because its comment lines do not end with `# ///`"
        return PackageList(file.name, is_resolved=False, unread=(left_out("# /// script", why),))
    with reading(f"the `# /// script` block of {file.name}", "block of dependencies"):
        if len(_START.findall(text)) > 1 and _BLOCK.search(text, block.end()):
            raise ValueError("the script has two such blocks")
        return _read(file, tomllib.loads(re.sub(r"(?m)^# ?", "", block[1])))


def _read(file: ListFile, block: Table) -> PackageList:
    uv = block.get("tool", {}).get("uv", {})
    unknown = [key for key in block if key not in ("dependencies", "requires-python", "tool")]
    unknown += [f"tool.uv.{key}" for key in uv if key not in _OF_UV]
    unread: list[NotHonoured] = [left_out(key, "this setting is not applied") for key in unknown]
    if not isinstance(wanted := block.get("dependencies", []), list):
        raise ValueError("dependencies is not a list")
    packages: list[Listed] = []
    for text in wanted:
        with noting(unread, text):
            packages += _with_sources(file, entries.read_entry(text, file.path.parent), uv)
    index, extra = uv.get("index-url"), list(uv.get("extra-index-url", ()))
    links = list(uv.get("find-links", ()))
    for one in uv.get("index", ()):
        if one.get("format") == "flat":
            links.append(one["url"])
        elif one.get("default"):
            index = one["url"]
        elif not one.get("explicit"):
            extra.append(one["url"])
    extra += addresses.other_indexes(packages)
    SpecifierSet(block.get("requires-python", ""))
    return PackageList(
        file.name,
        tuple(packages),
        is_resolved=False,
        requires_python=block.get("requires-python"),
        constraints=tuple(str(Requirement(c)) for c in uv.get("constraint-dependencies", ())),
        index=None if not index or addresses.is_default_index(index) else index,
        extra_indexes=tuple(u for u in dict.fromkeys(extra) if not addresses.is_default_index(u)),
        links=tuple(link if "://" in link else str(file.place(link)) for link in links),
        unread=tuple(unread),
    )


def _with_sources(file: ListFile, package: Listed, uv: Table) -> list[Listed]:
    """Return the package once for each of its sources, and once for where none of them applies."""
    named = {str(canonicalize_name(name)): v for name, v in uv.get("sources", {}).items()}
    sources = named.get(package.name, [])
    sources = sources if isinstance(sources, list) else [sources]
    markers = [package.marker or "", *(source.get("marker", "") for source in sources)]
    points = python_ranges.turning_points(" ".join(markers), None)
    left = {python for python in points if python_ranges.holds(package.marker, python)}
    found = []
    for source in (*sources, None) if sources else ():
        marker = source and source.get("marker")
        if pythons := {python for python in left if python_ranges.holds(marker, python)}:
            left -= pythons
            one = dataclasses.replace(package, marker=python_ranges.marker_for(pythons, points))
            found.append(_from_source(file, one, source, uv) if source else one)
    return found or [package]


def _from_source(file: ListFile, package: Listed, source: Table, uv: Table) -> Listed:
    if "git" in source:
        ref = source.get("rev") or source.get("tag") or source.get("branch") or "HEAD"
        url = source["git"].removeprefix("git+")
        return dataclasses.replace(
            package, source=FromGit(url, ref, source.get("subdirectory", "."))
        )
    if "url" in source:
        return addresses.at_url(package, source["url"], source.get("subdirectory"))
    if "path" in source:
        return addresses.at_path(package, file.place(source["path"]))
    for index in uv.get("index", ()):
        if "index" in source and index.get("name") == source["index"]:
            is_plain = addresses.is_default_index(index["url"]) or index.get("format") == "flat"
            return package if is_plain else dataclasses.replace(package, index=index["url"])
    raise Unreadable("its entry in tool.uv.sources names no repository, address, path or index")
