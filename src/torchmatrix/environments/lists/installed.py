"""Read the packages that pip or uv installed into a folder, from their own records."""

import dataclasses
import json
from email.parser import HeaderParser
from pathlib import Path

from torchmatrix.environments.lists import addresses, entries
from torchmatrix.environments.lists.problems import Unreadable
from torchmatrix.model.package_list import Listed
from torchmatrix.util.errors import UsageError
from torchmatrix.util.files import read_text


def read_installed(record: Path) -> Listed:
    """Return the package of a dist-info, an egg-info, an egg or an egg-link."""
    try:
        if record.suffix == ".egg-link":
            target, _, setup = read_text(record).partition("\n")
            folder = (record.parent / target / setup.strip()).resolve()
            name = entries.pinned(record.stem, "0").name
            return addresses.at_path(Listed(name), folder)
        package = _release(record)
        origin = record / "direct_url.json"
        return _with_source(package, origin) if origin.is_file() else package
    except (UsageError, OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise Unreadable(f"its record cannot be read: {error}") from None


def _release(record: Path) -> Listed:
    places = (record / "METADATA", record / "PKG-INFO", record / "EGG-INFO/PKG-INFO", record)
    if not (file := next((place for place in places if place.is_file()), None)):
        raise Unreadable("it has no metadata, as after an interrupted install")
    # Only two ASCII fields are read, and old packages wrote the rest in any encoding.
    headers = HeaderParser().parsestr(file.read_text("utf-8", errors="replace"))
    return entries.pinned(headers.get("Name", ""), headers.get("Version", ""))


def _with_source(package: Listed, file: Path) -> Listed:
    origin = json.loads(read_text(file))
    address = origin["url"]
    if vcs := origin.get("vcs_info"):
        address = f"{vcs['vcs']}+{address}@{vcs['commit_id']}"
    if subdirectory := origin.get("subdirectory"):
        address += f"#subdirectory={subdirectory}"
    if sha256 := origin.get("archive_info", {}).get("hashes", {}).get("sha256"):
        package = dataclasses.replace(package, hashes=frozenset([sha256]))
    return addresses.at_address(package, address, file.parent)
