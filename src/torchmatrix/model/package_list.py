"""A package list: a whole environment as a freeze, a lock file or a conda file describes it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from torchmatrix.model.lock import Lock, applies
from torchmatrix.model.results import NotHonoured


@dataclass(frozen=True)
class FromGit:
    """A package that is built from a repository. `ref` is a commit, a tag or a branch."""

    url: str = field(repr=False)
    ref: str
    subdirectory: str = "."


@dataclass(frozen=True)
class FromUrl:
    """A wheel or a source archive that is downloaded from its own address."""

    url: str = field(repr=False)


@dataclass(frozen=True)
class FromPath:
    """A source folder, a wheel or a source archive on this machine."""

    path: Path


@dataclass(frozen=True)
class Listed:
    """One Python package of a list.

    `version` is set if the list names one release, and otherwise `specifier` has its range, if any.
    `hashes` are the SHA-256s of the files that it accepts, and are empty if it accepts any. The
    name is canonical, and is empty only for a path whose project does not state its name. `index`
    is set if the list ties this package to an index other than the default one.
    """

    name: str
    version: str | None = None
    specifier: str = ""
    extras: tuple[str, ...] = ()
    marker: str | None = None
    hashes: frozenset[str] = frozenset()
    source: FromGit | FromUrl | FromPath | None = None

    @classmethod
    def required(cls, text: str) -> "Listed":
        """Return the package that a requirement asks for."""
        requirement = Requirement(text)
        return cls(canonicalize_name(requirement.name), specifier=str(requirement.specifier))

    @property
    def requirement(self) -> str:
        """Return it as a requirement on the index."""
        extras = f"[{','.join(self.extras)}]" if self.extras else ""
        versions = f"=={self.version}" if self.version else self.specifier
        return f"{self.name}{extras}{versions}" + (f"; {self.marker}" if self.marker else "")

    def allows(self, version: str) -> bool:
        """Return whether a version is within its range."""
        return not version or SpecifierSet(self.specifier).contains(version, prereleases=True)

    index: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class CondaListed:
    """One conda package of a list.

    `spec` is its match spec without a channel. `version` is set if that names one release, and
    `channel` if the list says where this package comes from, by name or by address.
    """

    name: str
    spec: str
    version: str | None = None
    channel: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class PackageList:
    """All that one file, or the folder of one environment, says is installed.

    - `name` is how the user spelled it.
    - `is_resolved` is true for a record of what was installed, as a freeze or a lock is, and false
      for requirements that somebody wrote, which still have to be resolved.
    - `python` is the version that it names, and `requires_python` the range that it allows.
    - `constraints` are requirements that limit a package's version without asking for it.
    - `index`, `extra_indexes` and `links` are its own index options, which can hold passwords.
    - `channels` are its conda channels, the most preferred first.
    - `lock` is set for one of our own locks, which names the exact files.
    - `unread` has each line that cannot be honoured.
    - `is_stack_file` says that the file also names axes, such as glibc.
    - `optional` are a lock's packages for other extras and groups, which apply if asked for.
    """

    name: str
    packages: tuple[Listed, ...] = ()
    is_resolved: bool = True
    python: str | None = None
    requires_python: str | None = None
    constraints: tuple[str, ...] = ()
    index: str | None = field(default=None, repr=False)
    extra_indexes: tuple[str, ...] = field(default=(), repr=False)
    links: tuple[str, ...] = field(default=(), repr=False)
    conda: tuple[CondaListed, ...] = ()
    channels: tuple[str, ...] = field(default=(), repr=False)
    lock: Lock | None = None
    unread: tuple[NotHonoured, ...] = ()
    is_stack_file: bool = False
    optional: tuple[Listed, ...] = ()

    def on(self, python: str) -> Iterator[Listed]:
        """Yield the Python packages whose markers hold in a cell with this Python."""
        for package in self.packages:
            if not package.marker or applies(Requirement(f"any; {package.marker}"), python):
                yield package
