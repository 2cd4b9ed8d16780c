"""Turn the address or the path that a list gives for a package into that package's source."""

import dataclasses
import os
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename

from torchmatrix.environments.lists.problems import Unreadable, left_out, other_platform
from torchmatrix.model.package_list import FromGit, FromPath, FromUrl, Listed
from torchmatrix.model.results import NotHonoured
from torchmatrix.util.errors import UsageError
from torchmatrix.util.files import read_text
from torchmatrix.util.platforms import PLATFORM


def sha256s(hashes: Iterable[str]) -> frozenset[str]:
    """Return the SHA-256s among hashes that are written as ALGORITHM:DIGITS."""
    return frozenset(h.removeprefix("sha256:").lower() for h in hashes if h.startswith("sha256:"))


def is_default_index(url: str) -> bool:
    """Return whether an address is that of the index which pip and uv use by default."""
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    return url.rstrip("/") == PYPI_SIMPLE_ENDPOINT.rstrip("/")


def other_indexes(packages: Iterable[Listed]) -> tuple[str, ...]:
    """Return each index that one of the packages is tied to."""
    return tuple(dict.fromkeys(package.index for package in packages if package.index))


def runs_here(file: str) -> bool:
    """Return whether a file is anything but a wheel for another platform."""
    platform = file.removesuffix(".whl").rpartition("-")[2]
    ours = rf"any|(many)?linux[\d_]*_{PLATFORM.machine}"
    return not file.endswith(".whl") or any(re.fullmatch(ours, tag) for tag in platform.split("."))


def check_wheels(files: list[str], list_name: str) -> None:
    """Raise UsageError if a package has files, and all of them are for other platforms."""
    if files and not any(map(runs_here, files)):
        raise other_platform(list_name, f"it needs {files[0]}")


def at_address(package: Listed, address: str, base: Path) -> Listed:
    """Return the package with the source that pip would take from an address or a path."""
    plain, _, fragment = address.partition("#")
    options = dict(parse_qsl(fragment))
    if not package.name and (egg := re.match(r"([\w.-]+)(?:\[(.*)\])?", options.get("egg", ""))):
        extras = tuple(re.findall(r"[\w.-]+", egg[2] or "")) or package.extras
        package = dataclasses.replace(package, name=canonicalize_name(egg[1]), extras=extras)
    if "sha256" in options:
        package = dataclasses.replace(package, hashes=package.hashes | {options["sha256"].lower()})
    subdirectory = options.get("subdirectory", ".")
    scheme = found[1].lower() if (found := re.match(r"([A-Za-z][\w+]*):", plain)) else ""
    if scheme == "git" or scheme.startswith("git+"):
        return _from_git(package, plain.removeprefix("git+"), subdirectory)
    if scheme in ("http", "https"):
        return at_url(package, plain, subdirectory)
    if scheme == "file":
        plain = unquote(re.sub(r"(?i)^file:(//(localhost)?)?", "", plain))
    elif len(scheme) > 1:
        raise Unreadable(f"addresses of the kind {scheme} are not supported")
    path = base / os.path.expanduser(plain) / subdirectory  # noqa: PTH111
    return at_path(package, Path(os.path.normpath(path)))


def at_url(package: Listed, url: str, subdirectory: str | None = None) -> Listed:
    """Return the package as one that is downloaded from its own address."""
    if subdirectory not in (None, "", "."):
        raise Unreadable("a subdirectory of an archive is not supported")
    package = named_by_file(package, unquote(url.partition("?")[0].rpartition("/")[2]))
    if not package.name:
        raise Unreadable("it does not name its package; write it as NAME @ ADDRESS")
    return dataclasses.replace(package, source=FromUrl(url))


def at_path(package: Listed, path: Path) -> Listed:
    """Return the package as one that is installed from a folder or a file of this machine."""
    package = named_by_file(package, path.name)
    if not os.path.exists(path):  # noqa: PTH110
        raise MissingPath(package, path)
    if path.is_dir() and not any((path / n).is_file() for n in ("pyproject.toml", "setup.py")):
        raise Unreadable(f"{path} has no pyproject.toml or setup.py")
    name = package.name or _project_name(path)
    return dataclasses.replace(package, name=name, source=FromPath(path))


class MissingPath(Unreadable):
    """A package comes from a path that is not here."""

    def __init__(self, package: Listed, path: Path) -> None:
        by_conda = re.search(r"/(croot|conda-bld|feedstock_root|ci(_\w+)?|build/\w{8})/", str(path))
        hint = "; conda installed it, so `conda env export` would name it" if by_conda else ""
        super().__init__(f"its path does not exist on this machine{hint}")
        self._package = package
        self._path = path

    def from_index(self, what: str, unread: list[NotHonoured]) -> Listed:
        """Return the release that the missing file was named after, and note the replacement.

        A missing folder raises this error, because an index's package of its name may be any other.
        """
        if not named_by_file(Listed(self._package.name), self._path.name).version:
            raise self
        instead = f"{self._package.name} {self._package.version} is taken from the index instead"
        unread.append(left_out(what, f"{self}; {instead}"))
        return dataclasses.replace(self._package, hashes=frozenset())


def named_by_file(package: Listed, file: str) -> Listed:
    """Return the package with the name and version that a wheel's or an sdist's name gives."""
    try:
        parsed = parse_wheel_filename(file) if file.endswith(".whl") else parse_sdist_filename(file)
    except ValueError:
        return package
    if package.name not in ("", parsed[0]):
        return package
    return dataclasses.replace(package, name=parsed[0], version=package.version or str(parsed[1]))


def _from_git(package: Listed, url: str, subdirectory: str) -> Listed:
    try:
        path = urlsplit(url).path if "://" in url else url.partition(":")[2]
    except ValueError as error:
        raise Unreadable(f"its address is not valid: {error}") from None
    ref = path.rpartition("@")[2] if "@" in path else ""
    url = url.removesuffix(f"@{ref}")
    # Nothing but a checkout could tell the real name, and a repository is mostly named after it.
    folder = url.removesuffix("/").removesuffix(".git") if subdirectory == "." else subdirectory
    name = package.name or canonicalize_name(Path(folder).name)
    source = FromGit(url, unquote(ref) or "HEAD", subdirectory)
    return dataclasses.replace(package, name=name, source=source)


def _project_name(folder: Path) -> str:
    try:
        project = tomllib.loads(read_text(folder / "pyproject.toml"))
        return canonicalize_name(project["project"]["name"])
    except (UsageError, ValueError, LookupError, TypeError, AttributeError):
        return ""
