"""List the releases and files of a package, from indexes and wheelhouses."""

import contextlib
import datetime
import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict
from urllib.parse import unquote

from packaging.utils import canonicalize_name
from packaging.version import Version

from torchmatrix.environments.settings import Settings, local_path
from torchmatrix.environments.sources import http
from torchmatrix.environments.sources.listings import Listing
from torchmatrix.environments.sources.metadata import FOREVER, MINUTES_10, Metadata
from torchmatrix.environments.sources.offline import NotFetched
from torchmatrix.util.digest import digest, file_digest
from torchmatrix.util.errors import NetworkError
from torchmatrix.util.memo import Memo
from torchmatrix.util.platforms import PLATFORM
from torchmatrix.util.text import without_credentials

_TIP = "check the network, or name another index with --index"


@dataclass(frozen=True)
class Release:
    """One version of a package. `wheels` has only the wheels for this platform or for any."""

    version: Version
    wheels: tuple[tuple[str, str | None], ...]
    has_wheels: bool
    yanked: bool
    date: datetime.date | None

    @property
    def elsewhere(self) -> bool:
        """Return whether the release has wheels, but only for other platforms."""
        return self.has_wheels and not self.wheels


@dataclass(frozen=True)
class File:
    """One file on an index. Its hash is empty and its size is 0 if the index does not give them."""

    url: str
    sha256: str
    size: int


class _PageEntry(TypedDict):
    """One release on a cached page. Each wheel is its file's name and its Requires-Python."""

    wheels: list[tuple[str, str | None]]
    has_wheels: bool
    yanked: bool
    date: str | None


class Index:
    """A package index that is made of one or more listings, whose files count alike, as in pip.

    Pages are cached for ten minutes. One that was absent is asked for again by the next command.
    """

    def __init__(self, listings: Sequence[Listing], metadata: Metadata) -> None:
        self.url = listings[0].url if listings else "no index"
        self.listings = listings
        self._remote = [listing for listing in listings if not listing.folder]
        self._local = [listing for listing in listings if listing.folder]
        self._metadata = metadata
        self._parsed: Memo[dict[Version, Release]] = Memo()
        self._max_age: dict[str, float] = {}
        self._known: set[str] = set()

    @classmethod
    def of(cls, settings: Settings, metadata: Metadata) -> "Index":
        """Return the package index, with the extra indexes and find-links of the settings."""
        listings = [Listing(settings, settings.index, _TIP, (404,))] if settings.index else []
        # One that is down is an error: going on without it, as pip does, could change a version.
        for url in settings.extra_indexes:
            listings.append(Listing(settings, url, "check pip's extra-index-url", (403, 404)))
        for url in settings.links:
            listings.append(Listing(settings, url, "check pip's find-links", (), flat=True))
        return cls(listings, metadata)

    @functools.cached_property
    def key(self) -> str:
        """Return the key under which answers about this index are cached. It ignores passwords."""
        if len(self.listings) == 1 and self._remote:
            return without_credentials(self.url)
        return digest([listing.signature() for listing in self.listings])

    def releases(self, name: str, *, fresh: bool = False) -> dict[Version, Release]:
        """Return a package's releases, oldest first, or an empty dict if there is no such package.

        `fresh` bypasses the pages that earlier commands cached, for later calls about this package
        too. A package that this command has had from the index is then not absent: if its page is
        gone, that is a NetworkError.
        """
        if fresh and self._remote and self._metadata.offline:
            raise NotFetched(f"the release of {name} that was asked for")
        if fresh:
            self._max_age[name] = 0
        max_age = self._max_age.get(name, MINUTES_10)
        releases = self._parsed.get((name, max_age), lambda: self._releases(name, max_age))
        if releases:
            self._known.add(name)
        elif fresh and name in self._known:
            for listing in self._remote:
                self._metadata.forget(_page_key(listing, name))
            raise NetworkError(f"{without_credentials(self.url)} no longer lists {name}", _TIP)
        return releases

    def note_listed(self, names: Iterable[str]) -> None:
        """Take note that the index has these packages, as a solution shows."""
        self._known.update(names)

    def has_files_at(self, page: str) -> bool:
        """Return whether one of the remote listings has, or just had, files at that address."""
        return any(listing.files(name) for listing, name in self._at(page))

    def note_found(self, pages: Iterable[str]) -> None:
        """Take note that there were pages at these addresses, so that a 404 there is an outage."""
        for listing, name in (place for page in pages for place in self._at(page)):
            listing.found.add(name)

    def read_on(self, names: Iterable[str]) -> list[datetime.date]:
        """Return the days on which the cached pages of these packages were fetched."""
        days = (self._metadata.day(_page_key(one, n)) for n in names for one in self._remote)
        return list(filter(None, days))

    def lacks(self, page: str) -> bool:
        """Return whether one of the remote listings is known to have no page at that address."""
        return any(self._metadata.kept(_page_key(*place)) == {} for place in self._at(page))

    def _at(self, page: str) -> list[tuple[Listing, str]]:
        """Return the remote listings that an address belongs to, each with the package's name."""
        root, _, name = page.rstrip("/").rpartition("/")
        return [(listing, name) for listing in self._remote if listing.shown == f"{root}/"]

    def _page(self, listing: Listing, name: str, max_age: float) -> dict[str, _PageEntry]:
        if listing.folder:
            return _summary(listing.files(name))
        what = f"the releases of {name} on {listing.shown}"
        key = _page_key(listing, name)

        def read(age: float) -> dict[str, _PageEntry]:
            return dict(self._metadata.get(key, age, lambda: _summary(listing.files(name)), what))

        # A page that was absent is kept only for --offline, since that may have been an outage.
        return read(max_age) or read(0)

    def _releases(self, name: str, max_age: float) -> dict[Version, Release]:
        found: dict[Version, list[_PageEntry]] = {}
        for listing in self.listings:
            for version, entry in self._page(listing, name, max_age).items():
                found.setdefault(Version(version), []).append(entry)
        return {version: _release(version, found[version]) for version in sorted(found)}

    def checksum(self, filename: str) -> tuple[str, int]:
        """Return the SHA-256 and the size of one wheel."""
        if path := self.on_disk(filename):
            return self.measured(path)

        def fetch() -> tuple[str, int]:
            file = self.file(filename)
            return file.sha256, file.size

        key = ("file", without_credentials(self.url), filename)
        sha256, size = self._metadata.get(key, FOREVER, fetch, filename)
        return sha256, size

    def measured(self, path: Path) -> tuple[str, int]:
        """Return the SHA-256 and size of a local file, which can change under the same name."""
        status = path.stat()
        key = ("hash", str(path), status.st_size, status.st_mtime_ns)
        return str(self._metadata.get(key, FOREVER, lambda: file_digest(path))), status.st_size

    def on_disk(self, filename: str) -> Path | None:
        """Return the path of a file if one of the local folders has it, else None."""
        file = _find(self._local, filename)
        return local_path(file.url) if file else None

    def file(self, filename: str) -> File:
        """Look up one wheel. Its address can hold a password or expire, so it is never cached."""
        if file := _find([*self._local, *self._remote], filename):
            return file
        raise NetworkError(f"{without_credentials(self.url)} no longer lists {filename}")


def _page_key(listing: Listing, name: str) -> tuple[object, ...]:
    return "releases", listing.shown, name


def _find(listings: Iterable[Listing], filename: str) -> File | None:
    name = filename.partition("-")[0] if filename.endswith(".whl") else filename.rpartition("-")[0]
    for listing in listings:
        for file in listing.files(canonicalize_name(name)):
            if unquote(file.filename) == filename:
                url = http.with_login(file.url, listing.url)
                return File(url, file.digests.get("sha256", ""), file.size or 0)
    return None


def _release(version: Version, entries: list[_PageEntry]) -> Release:
    day = min((entry["date"] for entry in entries if entry["date"]), default=None)
    return Release(
        version=version,
        wheels=tuple((name, python) for entry in entries for name, python in entry["wheels"]),
        has_wheels=any(entry["has_wheels"] for entry in entries),
        yanked=all(entry["yanked"] for entry in entries),
        date=datetime.date.fromisoformat(day) if day else None,
    )


def _summary(files: Iterable[Any]) -> dict[str, _PageEntry]:
    page: dict[str, _PageEntry] = {}
    for file in files:
        if file.package_type not in ("wheel", "sdist"):
            continue
        # A version is invalid, or has a number that is too long to convert.
        with contextlib.suppress(ValueError):
            entry = page.setdefault(
                str(Version(file.version or "")),
                {"wheels": [], "has_wheels": False, "yanked": True, "date": None},
            )
            entry["yanked"] &= file.is_yanked
            entry["has_wheels"] |= file.package_type == "wheel"
            if re.search(rf"linux\w*_{PLATFORM.machine}\.whl$|-any\.whl$", file.filename):
                entry["wheels"].append((file.filename, file.requires_python))
            if file.upload_time:
                day = file.upload_time.astimezone(datetime.UTC).date().isoformat()
                entry["date"] = min(entry["date"] or day, day)
    return page
