"""Take a frozen copy of each local project that the user names, and read what it requires."""

import json
import shutil
import sys
import tomllib
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchmatrix.definition.requires import LocalProject
from torchmatrix.environments.sources import Sources, uv
from torchmatrix.environments.sources.metadata import FOREVER
from torchmatrix.model.lock import Locked, applies
from torchmatrix.util import commands, snapshot
from torchmatrix.util.digest import digest, file_digest
from torchmatrix.util.errors import UsageError
from torchmatrix.util.memo import Memo
from torchmatrix.util.progress import Progress
from torchmatrix.util.text import one_line
from torchmatrix.util.workspace import workspace


@dataclass(frozen=True)
class Project:
    """A local project with its metadata.

    `copy` is a frozen source folder or wheel. `ignored` names the files that it lacks because git
    ignores them.
    """

    locked: Locked
    source: Path
    copy: Path
    requires: tuple[str, ...]
    requires_python: str | None
    extras: tuple[str, ...]
    ignored: tuple[str, ...] = ()

    def requirements(self, extras: tuple[str, ...], python: Version) -> list[Requirement]:
        """Return what the project needs on this Python with these extras, with markers applied."""
        needed, wanted, done = [], {"", *extras}, set[str]()
        while wanted - done:
            done.add(extra := min(wanted - done))
            for requirement in map(Requirement, self.requires):
                if applies(requirement, str(python), extra) and (requirement.marker or not extra):
                    requirement.marker = None
                    if canonicalize_name(requirement.name) == self.locked.name:
                        wanted |= requirement.extras
                    else:
                        needed.append(requirement)
        return needed

    def build_copy(self, folder: Path) -> Path:
        """Return a copy of the project in `folder` that a build may write in, or else its wheel."""
        if self.copy.is_file():
            return self.copy
        target = shutil.copytree(self.copy, folder / self.source.name, symlinks=True)
        if (self.source / ".git").exists():
            # Some build backends read the version from git.
            (target / ".git").symlink_to(self.source / ".git")
        return target


class Projects:
    """This class reads local projects, and keeps their copies in `folder` until the run ends."""

    def __init__(
        self,
        sources: Sources,
        folder: Path,
        leave_out: tuple[Path, ...],
        progress: Progress | None = None,
    ) -> None:
        self._progress = progress or Progress()
        self._sources = sources
        self.folder = folder
        self._leave_out = leave_out
        self._memo: Memo[Project] = Memo()

    def get(self, local: LocalProject) -> Project:
        """Return the project at a path, which is read only once. Refuse an extra that it lacks."""
        project = self._memo.get(local.path, lambda: self._read(local.path))
        for extra in local.extras:
            if canonicalize_name(extra) not in project.extras:
                known = ", ".join(project.extras) or "none"
                raise UsageError(f"{local.path} has no extra {extra!r}", f"it has: {known}")
        if local.lifted:
            requires = tuple(_lifted(text, local.lifted) for text in project.requires)
            return replace(project, requires=requires)
        return project

    def _read(self, path: Path) -> Project:
        copy = self.folder / digest(path) / path.name
        ignored: tuple[str, ...] = ()
        if path.is_file():
            copy.parent.mkdir(parents=True)
            key = file_digest(Path(shutil.copy(path, copy)))
        else:
            try:
                frozen = snapshot.take_snapshot(path, copy, leave_out=self._leave_out)
                key, ignored = frozen.digest, frozen.ignored
            except snapshot.TooBig:
                raise UsageError(
                    f"requires: {path} is too big to copy",
                    "have git ignore its data, or build a wheel and give that",
                ) from None
            for note in frozen.notes:
                self._progress.note(note)
        bare = Project(Locked("", "", "", key), path, copy, (), None, ())
        facts = _static_metadata(copy) or self._sources.metadata.get(
            ("project", key), FOREVER, lambda: self._built_metadata(bare)
        )
        name = canonicalize_name(facts["name"])
        file = path.name if path.is_file() else name
        return Project(
            Locked(name, facts["version"], file, key, kind="project"),
            path,
            copy,
            tuple(facts.get("requires_dist") or ()),
            facts.get("requires_python"),
            tuple(map(canonicalize_name, facts.get("provides_extra") or ())),
            ignored,
        )

    def _built_metadata(self, project: Project) -> Mapping[str, Any]:
        settings = self._sources.settings
        with workspace(settings.cache) as work:
            arguments = ["--metadata", "--installer=uv", str(project.build_copy(work))]
            finished = commands.run(
                [sys.executable, "-P", "-m", "build", *arguments],
                env=uv.uv_environment(settings, work / "uv") | {"GIT_OPTIONAL_LOCKS": "0"},
            )
        if "Failed to fetch" in finished.err or "network was disabled" in finished.err:
            raise uv.fetch_error(f"fetch the build tools of {project.source}", finished.err)
        if finished.code:
            errors = [line for line in finished.err.splitlines() if "Error" in line]
            raise UsageError(
                f"cannot read the metadata of {project.source}: "
                + one_line(errors[-1] if errors else finished.err[-300:]),
                "check that pip can install it into an empty environment",
            )
        return dict(json.loads(finished.out[finished.out.index("{\n") :]))


def _lifted(text: str, names: tuple[str, ...]) -> str:
    """Return a requirement without its range, if it is of one of these packages."""
    requirement = Requirement(text)
    if canonicalize_name(requirement.name) in names:
        requirement.specifier = SpecifierSet()
    return str(requirement)


def _static_metadata(folder: Path) -> Mapping[str, Any] | None:
    """Return the metadata in pyproject.toml, or None if the build backend has to be asked."""
    from pyproject_metadata import StandardMetadata
    from pyproject_metadata.errors import ConfigurationError, ConfigurationWarning

    try:
        table = tomllib.loads((folder / "pyproject.toml").read_text("utf-8-sig"))["project"]
        if table.get("dynamic"):
            return None
        # The library gets only the requirements. It is stricter than some backends about the other
        # fields, and it would respell the version, which is a part of the lock's id.
        extras = table.get("optional-dependencies", {})
        requirements = {
            "name": "unnamed",
            "version": "0",
            "dependencies": list(table.get("dependencies", [])),
            "optional-dependencies": {extra: list(entries) for extra, entries in extras.items()},
        }
        with warnings.catch_warnings(action="ignore", category=ConfigurationWarning):
            metadata = StandardMetadata.from_pyproject({"project": requirements}).as_json()
        return {
            **metadata,
            "name": table["name"],
            "version": table["version"],
            "requires_python": table.get("requires-python"),
        }
    except UnicodeDecodeError:
        raise UsageError(
            f"the pyproject.toml of {folder.name} is not UTF-8 text", "save it as UTF-8"
        ) from None
    except (OSError, KeyError, ValueError, TypeError, AttributeError, ConfigurationError):
        return None
