"""The releases and files of a package, from an index's simple API."""

import contextlib
import datetime
from dataclasses import dataclass
from typing import Any

from packaging.version import InvalidVersion, Version

from torchmatrix.errors import NetworkError
from torchmatrix.memo import Memo
from torchmatrix.sources import http
from torchmatrix.sources.metadata import MINUTES_10, Metadata
from torchmatrix.text import without_credentials

_TIP = "check the network, or name another index with --index"


@dataclass(frozen=True)
class Release:
    """One version of a package. `wheels` has only those for Linux on x86-64 or for anywhere."""

    version: Version
    wheels: tuple[tuple[str, str | None], ...]
    has_wheels: bool
    yanked: bool
    date: datetime.date | None

    @property
    def elsewhere(self) -> bool:
        """Its wheels are all for other platforms."""
        return self.has_wheels and not self.wheels


class Index:
    """Pages are kept for ten minutes."""

    def __init__(self, url: str, metadata: Metadata) -> None:
        self.url = url
        self._metadata = metadata
        self._parsed: Memo[dict[Version, Release]] = Memo()
        self._max_age: dict[str, float] = {}

    def releases(self, name: str, *, fresh: bool = False) -> dict[Version, Release]:
        """Oldest first; empty when there is no such package. `fresh` holds for later calls too."""
        if fresh:
            self._max_age[name] = 0
        max_age = self._max_age.get(name, MINUTES_10)
        return self._parsed.get((name, max_age), lambda: self._releases(name, max_age))

    def _releases(self, name: str, max_age: float) -> dict[Version, Release]:
        page = self._metadata.get(("page", self.url, name), max_age, lambda: self._fetch(name))
        releases = [
            Release(
                version=Version(version),
                wheels=tuple(map(tuple, entry["wheels"])),
                has_wheels=entry["has_wheels"],
                yanked=entry["yanked"],
                date=datetime.date.fromisoformat(entry["date"]) if entry["date"] else None,
            )
            for version, entry in page.items()
        ]
        return {r.version: r for r in sorted(releases, key=lambda release: release.version)}

    def _fetch(self, name: str) -> dict[str, Any]:
        import pypi_simple

        what = f"the package index at {without_credentials(self.url)}"
        with http.session(what, _TIP) as client:
            simple = pypi_simple.PyPISimple(
                self.url, session=client, accept=pypi_simple.ACCEPT_JSON_PREFERRED
            )
            try:
                files = simple.get_project_page(name, timeout=http.TIMEOUT).packages
            except pypi_simple.NoSuchProjectError:
                return {}
            except (ValueError, pypi_simple.UnsupportedRepoVersionError):
                raise NetworkError(f"{what} does not speak the simple API", _TIP) from None
        page: dict[str, Any] = {}
        for file in files:
            if file.package_type not in ("wheel", "sdist"):
                continue
            with contextlib.suppress(InvalidVersion):
                entry = page.setdefault(
                    str(Version(file.version or "")),
                    {"wheels": [], "has_wheels": False, "yanked": True, "date": None},
                )
                entry["yanked"] &= file.is_yanked
                entry["has_wheels"] |= file.package_type == "wheel"
                if file.filename.endswith(("x86_64.whl", "-any.whl")):
                    entry["wheels"].append([file.filename, file.requires_python])
                if file.upload_time:
                    day = file.upload_time.astimezone(datetime.UTC).date().isoformat()
                    entry["date"] = min(entry["date"] or day, day)
        return page
