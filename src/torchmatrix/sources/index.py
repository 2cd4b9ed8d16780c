"""The releases and files of a package, from an index's simple API."""

import contextlib
import datetime
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from torchmatrix.errors import NetworkError
from torchmatrix.memo import Memo
from torchmatrix.sources import http
from torchmatrix.sources.metadata import FOREVER, MINUTES_10, Metadata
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


@dataclass(frozen=True)
class File:
    """Its hash is empty and its size 0 where the index does not give them."""

    url: str
    sha256: str
    size: int


class Index:
    """Pages are kept for ten minutes. `absent` has the statuses that mean "no such package"."""

    def __init__(
        self, url: str, metadata: Metadata, tip: str = _TIP, absent: tuple[int, ...] = (404,)
    ) -> None:
        self.url = url
        self._tip = tip
        self._absent = absent
        self._pages: Memo[list[Any]] = Memo()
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
        page = self._metadata.get(("releases", self.url, name), max_age, lambda: self._fetch(name))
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

    def checksum(self, filename: str) -> tuple[str, int]:
        """The hash and size of one wheel."""

        def fetch() -> tuple[str, int]:
            file = self.file(filename)
            return file.sha256, file.size

        sha256, size = self._metadata.get(("file", self.url, filename), FOREVER, fetch)
        return sha256, size

    def file(self, filename: str) -> File:
        """One wheel. Its address can hold a password or expire, so it is never kept on disk."""
        name = canonicalize_name(filename.partition("-")[0])
        for file in self._pages.get(name, lambda: self._files(name)):
            if unquote(file.filename) == filename:
                return File(file.url, file.digests.get("sha256", ""), file.size or 0)
        raise NetworkError(f"{without_credentials(self.url)} no longer lists {filename}")

    def _files(self, name: str) -> list[Any]:
        import pypi_simple
        import requests

        what = f"the package index at {without_credentials(self.url)}"
        with http.session(what, self._tip) as client:
            simple = pypi_simple.PyPISimple(
                self.url, session=client, accept=pypi_simple.ACCEPT_JSON_PREFERRED
            )
            try:
                return simple.get_project_page(name, timeout=http.TIMEOUT).packages
            except pypi_simple.NoSuchProjectError:
                return []
            except requests.HTTPError as error:
                if error.response is not None and error.response.status_code in self._absent:
                    return []
                raise
            except (ValueError, pypi_simple.UnsupportedRepoVersionError):
                raise NetworkError(f"{what} does not speak the simple API", self._tip) from None

    def _fetch(self, name: str) -> dict[str, Any]:
        page: dict[str, Any] = {}
        for file in self._files(name):
            if file.package_type not in ("wheel", "sdist"):
                continue
            with contextlib.suppress(InvalidVersion):
                entry = page.setdefault(
                    str(Version(file.version or "")),
                    {"wheels": [], "has_wheels": False, "yanked": True, "date": None},
                )
                entry["yanked"] &= file.is_yanked
                entry["has_wheels"] |= file.package_type == "wheel"
                if re.search(r"linux\w*_x86_64\.whl$|-any\.whl$", file.filename):
                    entry["wheels"].append([file.filename, file.requires_python])
                if file.upload_time:
                    day = file.upload_time.astimezone(datetime.UTC).date().isoformat()
                    entry["date"] = min(entry["date"] or day, day)
        return page
