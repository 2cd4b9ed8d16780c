"""Read the file of a list, from the working tree or at a git revision."""

import os
import re
import shutil
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchmatrix.environments.lists.problems import reading
from torchmatrix.util import commands
from torchmatrix.util.errors import UsageError
from torchmatrix.util.files import read_text, user_path
from torchmatrix.util.text import one_line

# Neither AXIS=VALUE, an address nor a time of day matches.
_AT_REVISION = re.compile(
    r"(?!\d{4}-\d\d-\d\dT\d\d:\d)(?P<revision>[^\s:=-][^\s:=]*):(?!//)(?P<path>[^:]+)"
)


@dataclass(frozen=True)
class ListFile:
    """A file as `name` spells it. `path` is its absolute place in the working tree.

    If `commit` is set, the text comes from that commit of the repository around the current folder.
    """

    name: str
    path: Path
    commit: str | None = None

    def beside(self, relative: str) -> "ListFile":
        """Return the file that this one refers to, at the same revision."""
        path = self.place(relative)
        if self.commit and not user_path(relative).is_absolute():
            return ListFile(
                f"{self.name.partition(':')[0]}:{os.path.relpath(path)}", path, self.commit
            )
        return ListFile(relative, path)

    def place(self, relative: str) -> Path:
        """Return where a path that is relative to this file lies in the working tree."""
        return Path(os.path.normpath(self.path.parent / user_path(relative)))

    def exists(self) -> bool:
        """Return whether there is such a file."""
        if self.commit:
            return _git("cat-file", "-t", self._object).out.strip() == "blob"
        return os.path.exists(self.path) and not self.path.is_dir()  # noqa: PTH110

    def text(self) -> str:
        """Return the text of the file, or raise UsageError if it is absent or is not text."""
        if not self.commit:
            return read_text(self.path)
        shown = _git("cat-file", "blob", self._object)
        if shown.code:
            revision, _, path = self.name.partition(":")
            raise UsageError(
                f"there is no file {path} at the revision {revision}",
                f"`git log -- {path}` lists the commits that changed it",
            )
        with tempfile.NamedTemporaryFile() as copy:
            Path(copy.name).write_bytes(os.fsencode(shown.out))
            try:
                return read_text(Path(copy.name))
            except UsageError as error:
                raise UsageError(error.message.replace(copy.name, self.name), error.tip) from None

    def project(self) -> dict[str, Any]:
        """Return the tables of the pyproject.toml beside this file, or none if it is absent."""
        file = self.beside("pyproject.toml")
        with reading(file.name, "TOML file"):
            return tomllib.loads(file.text()) if file.exists() else {}

    @property
    def _object(self) -> str:
        return f"{self.commit}:./{os.path.relpath(self.path)}"


def is_list_spelling(spelled: str) -> bool:
    """Return whether the text names a file or a folder that exists, or looks like REV:PATH."""
    return _exists(spelled) or bool(_AT_REVISION.fullmatch(spelled))


def locate(spelled: str) -> ListFile:
    """Return the file or folder that a path or REV:PATH names. A path that exists comes first."""
    if _exists(spelled):
        return ListFile(spelled, Path(os.path.abspath(user_path(spelled))))  # noqa: PTH100
    found = _AT_REVISION.fullmatch(spelled)
    if not found or "\0" in spelled:
        raise UsageError(
            f"cannot read {one_line(spelled)}: it does not exist",
            "give a freeze, a lock file, a conda file, an environment's folder, or REV:PATH",
        )
    path = Path(os.path.abspath(user_path(found["path"])))  # noqa: PTH100
    return ListFile(spelled, path, _commit(found["revision"], spelled))


def _exists(spelled: str) -> bool:
    return os.path.exists(os.path.expanduser(spelled))  # noqa: PTH110, PTH111


def _commit(revision: str, spelled: str) -> str:
    found = _git("rev-parse", "--verify", "--quiet", f"{revision}^{{commit}}")
    if not found.code:
        return found.out.strip()
    if (repository := _git("rev-parse", "--git-dir")).code:
        raise UsageError(
            f"{spelled} is not a file, and git says: {one_line(repository.err, 200)}",
            "REV:PATH is read from the repository around the current folder",
        )
    raise UsageError(
        f"{spelled}: this repository has no revision {revision!r}",
        "name a commit, a tag or a branch; a shallow clone may need `git fetch --unshallow --tags`",
    )


def _git(*arguments: str) -> commands.Finished:
    if not shutil.which("git"):
        raise UsageError("git is not installed, and REV:PATH needs it", "install git")
    return commands.run(["git", *arguments])
