"""Describe the repository behind a git axis, and how its package is built."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from torchmatrix import axes
from torchmatrix.definition.requires import Requires, parse_requires
from torchmatrix.definition.workload import variables
from torchmatrix.util import resources, tables
from torchmatrix.util.errors import UsageError
from torchmatrix.util.files import user_path

_LISTS = ("modules", "options", "fallback_options", "archs", "requires")
_KEYS = ("url", "build", "subdirectory", "submodules", "env", "gcc", *_LISTS)
_REMOTE = re.compile(r"(https?|ssh|git|file)://.+|[\w.-]+@[\w.-]+:.+")


@dataclass(frozen=True)
class Repository:
    """The address and the build settings of the repository behind a git axis.

    `modules` is None if the compiled modules were not named. `fallback_options` are for commits
    whose setup.py mentions none of the variables in `env`.
    """

    axis: str
    url: str = ""
    build: str = "auto"
    subdirectory: str = "."
    submodules: bool = True
    modules: tuple[str, ...] | None = None
    env: tuple[tuple[str, str], ...] = ()
    options: tuple[str, ...] = ()
    fallback_options: tuple[str, ...] = ()
    archs: tuple[str, ...] = ()
    requires: Requires = dataclasses.field(default_factory=Requires)
    gcc: str | None = None

    @property
    def name(self) -> str:
        """Return the name of the package that the repository builds."""
        return axes.of(self.axis).member


def parse_repository(name: str, entry: object, folder: Path) -> Repository:
    """Parse one `[git.NAME]` table. For a built-in axis, it overrides only the keys that it has."""
    return _checked(_changed(_ready_made(axes.axis_name(f"git.{name}")), entry, folder))


def with_flags(defined: Mapping[str, Repository], flags: Sequence[str]) -> dict[str, Repository]:
    """Return the repository of every built-in or defined git axis, with the flags applied.

    Each flag is the value of `--git NAME=URL` or `--git NAME.KEY=VALUE`.
    """
    repositories = {axis: _ready_made(axis) for axis in resources.data("repositories")}
    repositories |= defined
    for flag in flags:
        left, equals, value = flag.partition("=")
        if not equals:
            raise UsageError(f"--git {flag!r} is not NAME=URL", "for example: --git myext=../myext")
        name, _, key = left.removeprefix("git.").partition(".")
        axis = axes.axis_name(f"git.{name}")
        entry = {
            key or "url": list(filter(None, value.split(","))) if key in (*_LISTS, "env") else value
        }
        repositories[axis] = _changed(repositories.get(axis, Repository(axis)), entry, Path.cwd())
    return {axis: _checked(repository) for axis, repository in repositories.items()}


def _ready_made(axis: str) -> Repository:
    return _changed(Repository(axis), resources.data("repositories").get(axis, {}), Path.cwd())


def _checked(repository: Repository) -> Repository:
    if not repository.url:
        raise UsageError(f"{repository.axis} has no url", "give a git URL or a local path")
    return repository


def _changed(repository: Repository, entry: object, folder: Path) -> Repository:
    where = f"[git.{repository.name}]"
    table = tables.table(entry, where, _KEYS)
    changes = {key: _value(key, value, f"{key} in {where}", folder) for key, value in table.items()}
    return dataclasses.replace(repository, **changes)


def _value(key: str, value: object, where: str, folder: Path) -> Any:
    match key:
        case "url":
            url = tables.text(value, where).removeprefix("git+")
            return url if _REMOTE.fullmatch(url) else str((folder / user_path(url)).resolve())
        case "build":
            return tables.choice(value, where, ("auto", "compile", "source"))
        case "submodules":
            return tables.choice(value, where, ("true", "false")) == "true"
        case "subdirectory":
            path = PurePosixPath(tables.text(value, where))
            if path.is_absolute() or ".." in path.parts:
                raise UsageError(f"{where} must be a path inside the repository")
            return str(path)
        case "gcc":
            if not re.fullmatch(r"[0-9]{1,2}(\.[0-9]{1,2}){0,2}", gcc := tables.text(value, where)):
                raise UsageError(f"{where} cannot be {gcc!r}", 'write a version of GCC, like "13"')
            return gcc
        case "env":
            env = variables(tables.assignments(value, where))
            if None in env.values():
                raise UsageError(f"{where} needs a value for each variable")
            return tuple(env.items())
        case "requires":
            requires = parse_requires(tables.texts(value, where), folder)
            if requires.projects:
                raise UsageError(f"{where} takes requirements, not local projects")
            return requires
    texts = tuple(text.strip() for text in tables.texts(value, where))
    shape, example = {
        "modules": (r"\w+(\.\w+)*", "myext._C"),
        "archs": (r"\d+\.\d[af]?(\+PTX)?", "8.0"),
    }.get(key, (r"[^\0]+", "--cuda_ext"))
    if wrong := [text for text in texts if not re.fullmatch(shape, text)]:
        raise UsageError(f"{where} cannot have {wrong[0]!r}", f"write it like {example}")
    return texts
