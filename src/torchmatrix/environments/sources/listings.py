"""List the files that one index, one page of links or one folder has for a package."""

import contextlib
import re
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from torchmatrix.environments.settings import Settings, local_path
from torchmatrix.environments.sources import http
from torchmatrix.util.errors import NetworkError
from torchmatrix.util.memo import Memo
from torchmatrix.util.text import without_credentials


class Listing:
    """One index with the simple API or, if `flat`, one of what pip calls find-links.

    Its files are pypi-simple's objects. `absent` has the HTTP statuses that mean "no such package",
    except for the packages in `found`, whose pages the solver has had from here.
    """

    def __init__(
        self, settings: Settings, url: str, tip: str, absent: tuple[int, ...], flat: bool = False
    ) -> None:
        self.url = url
        self.shown = without_credentials(url)
        self.folder = local_path(url)
        self.flat = flat
        self._settings = settings
        self._tip = tip
        self._absent = absent
        self.found: set[str] = set()
        self._pages: Memo[list[Any]] = Memo()

    def files(self, name: str) -> list[Any]:
        """Return the files of a package, or an empty list if there is no such package."""
        if not self.flat:
            return self._pages.get(name, lambda: self._project(name))
        every = self._pages.get(None, self._links)
        return [file for file in every if canonicalize_name(file.project or "") == name]

    def signature(self) -> object:
        """Return a value for cache keys that has no password and changes with a folder's files."""
        if not self.folder:
            return self.shown
        paths = [self.folder, *self.folder.glob("*" if self.flat else "*/*")]
        found = ((str(path), path.stat()) for path in paths if path.is_file())
        return sorted((name, status.st_size, status.st_mtime_ns) for name, status in found)

    def _project(self, name: str) -> list[Any]:
        import pypi_simple

        if self.folder:
            return _of_file(self.folder / name / "index.html")
        what = f"the package index at {self.shown}"
        with http.session(self._settings, what, self._tip) as client:
            accepted = {"Accept": pypi_simple.ACCEPT_JSON_PREFERRED}
            response = client.get(f"{self.url}{canonicalize_name(name)}/", headers=accepted)
            if response.status_code in self._absent and name not in self.found:
                return []
            response.raise_for_status()
        with contextlib.suppress(ValueError, pypi_simple.UnsupportedRepoVersionError):
            page = pypi_simple.ProjectPage.from_response(response, name)
            has_files = any(file.package_type for file in page.packages)
            if has_files or page.repository_version or _is_empty_page(response.text):
                return page.packages
        raise NetworkError(f"{what} does not speak the simple API for {name}", self._tip)

    def _links(self) -> list[Any]:
        from pypi_simple import DistributionPackage, Link

        if not self.folder:
            with http.session(self._settings, f"the links at {self.shown}", self._tip) as client:
                response = client.get(self.url)
                response.raise_for_status()
            return _of_page(response.content, response.url)
        if self.folder.is_file():
            return _of_file(self.folder)
        paths = filter(Path.is_file, sorted(self.folder.iterdir()))
        return [DistributionPackage.from_link(Link(p.name, p.as_uri(), {})) for p in paths]


def _is_empty_page(html: str) -> bool:
    """Return whether a page is that of a project with no files, not a proxy's notice or a blank."""
    words = re.sub(r"<[^>]*>", "", html).strip()
    return words.lower().startswith("links for") if words else bool(html.strip())


def _of_file(page: Path) -> list[Any]:
    return _of_page(page.read_bytes(), page.as_uri()) if page.is_file() else []


def _of_page(html: bytes, url: str) -> list[Any]:
    """Return the files that an HTML page links to.

    Each is named by its address, because a web server's own listing shortens the link's text.
    """
    from pypi_simple import DistributionPackage, Link, RepositoryPage

    links = RepositoryPage.from_html(html, base_url=url).links
    named = (Link(http.file_name(link.url), link.url, link.attrs) for link in links)
    return [DistributionPackage.from_link(link) for link in named]
