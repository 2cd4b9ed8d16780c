"""Find the commit behind a value of a git axis, and how that commit has to be built."""

import contextlib
import dataclasses
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from torchmatrix import axes
from torchmatrix.definition.repository import Repository
from torchmatrix.environments.sources import Sources
from torchmatrix.environments.sources.git import SHORT, Mirror
from torchmatrix.util import resources
from torchmatrix.util.digest import digest
from torchmatrix.util.errors import UsageError, suggest
from torchmatrix.util.memo import Memo

_NATIVE = (".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx")
_SETUPTOOLS = "setuptools.build_meta"


@dataclass(frozen=True)
class Checkout:
    """One commit of a repository, with how to build it.

    If `backend` is None, the build runs setup.py with `options`. `imports` is what the probe has to
    import. With `must_compile`, a build that gives no compiled module has failed.
    """

    repository: Repository
    commit: str
    compiled: bool
    imports: tuple[str, ...]
    requires: tuple[str, ...]
    cuda: bool = False
    must_compile: bool = False
    options: tuple[str, ...] = ()
    backend: str | None = None
    backend_path: tuple[str, ...] = ()

    @property
    def short(self) -> str:
        """Return the abbreviated commit hash, which is the axis's value in a stack."""
        return self.commit[:SHORT]

    @property
    def key(self) -> str:
        """Return a key of the commit and its build settings, which ignores the repository's URL."""
        repository = self.repository
        how = [repository.subdirectory, repository.submodules, repository.env, repository.archs]
        how += [repository.gcc] if repository.gcc else []
        return digest(repository.name, self.commit, self.compiled, self.imports, self.options, how)


class Checkouts:
    """This class resolves git axes. It raises UsageError for an unknown repository or ref."""

    def __init__(self, sources: Sources, repositories: Mapping[str, Repository]) -> None:
        self._sources = sources
        self._repositories = dict(repositories)
        self._memo: Memo[Checkout] = Memo()

    def repository(self, axis: str) -> Repository:
        """Return the repository that is defined for a git axis."""
        if axis not in self._repositories:
            name = axes.of(axis).member
            near = suggest(axis, self._repositories)
            tip = f"define [git.{name}] with a url, or give --git {name}=URL"
            raise UsageError(f"{axis} has no repository", near if near[:3] == "did" else tip)
        return self._repositories[axis]

    def mirror(self, axis: str) -> Mirror:
        """Return the cached mirror of a git axis's repository."""
        return self._sources.git.mirror(self.repository(axis).url)

    def of(self, values: Mapping[str, str]) -> tuple[Checkout, ...]:
        """Return a checkout for each git axis that has a value."""
        named = axes.ordered(axes.commits(values))
        return tuple(self._get(axis, values[axis]) for axis in named)

    def listed(self, repository: Repository, ref: str) -> Checkout:
        """Return a commit that a package list names. Its repository becomes a git axis too.

        If that axis is defined already, its build settings apply to the list's address.
        """
        known = self._repositories.setdefault(repository.axis, repository)
        own = dataclasses.replace(known, url=repository.url, subdirectory=repository.subdirectory)
        mirror = self._sources.git.mirror(own.url)
        return self._memo.get((own, ref), lambda: _read(own, mirror, ref))

    def _get(self, axis: str, ref: str) -> Checkout:
        return self._memo.get(
            (axis, ref), lambda: _read(self.repository(axis), self.mirror(axis), ref)
        )


def _read(repository: Repository, mirror: Mirror, ref: str) -> Checkout:
    commit, folder = mirror.commit(ref), PurePosixPath(repository.subdirectory)
    paths = map(PurePosixPath, mirror.files(commit))
    files = {str(path.relative_to(folder)) for path in paths if path.is_relative_to(folder)}
    if not files:
        raise UsageError(f"{repository.axis} {ref} has no files in {folder}", "check subdirectory")
    setup, text = (mirror.text(commit, str(folder / n)) for n in ("setup.py", "pyproject.toml"))
    project: dict[str, Any] = {}
    # If it is broken, the build says so.
    with contextlib.suppress(tomllib.TOMLDecodeError):
        project = tomllib.loads(text)
    system = project.get("build-system", {})
    module = repository.name.replace("-", "_")
    places = (f"{top}{module}{end}" for top in ("", "src/") for end in (".py", "/__init__.py"))
    imports = (module,) if files.intersection(places) else ()
    requires = [*repository.requires.packages, *project.get("project", {}).get("dependencies", [])]
    buildable = bool(setup or system or "project" in project)
    if repository.build == "source" or (repository.build == "auto" and not buildable):
        # Apex's own are for its compiled build, but modules that the user named have to be there.
        named = () if repository.axis in resources.data("repositories") else repository.modules
        return Checkout(repository, commit, False, (*imports, *(named or ())), _usable(requires))
    backend = system.get("build-backend", _SETUPTOOLS)
    old = not any(name in setup for name, _ in repository.env)
    fallback = [o for o in repository.fallback_options if old and re.search(re.escape(o), setup)]
    return Checkout(
        repository,
        commit,
        compiled=True,
        imports=(*imports, *(repository.modules or ())),
        # Apex imports torch while it builds and does not say so, so no build is isolated.
        requires=_usable([*requires, *system.get("requires", []), "setuptools", "wheel"]),
        cuda=any(file.endswith(".cu") for file in files) or "CUDAExtension" in setup,
        must_compile=repository.modules is None and any(f.endswith(_NATIVE) for f in files),
        options=(*repository.options, *fallback),
        backend=None if setup and backend.startswith(_SETUPTOOLS) else backend,
        backend_path=tuple(system.get("backend-path", ())),
    )


def _usable(entries: list[str]) -> tuple[str, ...]:
    """Return the valid requirements that name no URL, without torch.

    The cell's own torch is used, whichever one the package was written for.
    """
    kept = []
    for entry in entries:
        with contextlib.suppress(InvalidRequirement):
            requirement = Requirement(entry)
            if canonicalize_name(requirement.name) != "torch" and not requirement.url:
                kept.append(str(requirement))
    return tuple(dict.fromkeys(kept))
