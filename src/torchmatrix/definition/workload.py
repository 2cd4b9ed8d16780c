"""Describe a workload: a command, the folder that it runs in, and what it needs."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from torchmatrix import axes
from torchmatrix.axes import spelling
from torchmatrix.definition.requires import Requires
from torchmatrix.diagnose.rules import Rule
from torchmatrix.util.errors import UsageError
from torchmatrix.util.files import user_path

_PLACEHOLDER = re.compile(rf"(?<!\$)\{{({axes.VARIABLE.pattern})\}}")
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.DOTALL)
_SHELL_SYNTAX = re.compile(r"[|&;<>`\n]+|\$[({A-Za-z_]|^[A-Za-z_]\w*=")
# A mount appears at its own path, where it must not hide what the cell is made of.
_CELL_FOLDERS = (
    "/bin /cell /dev /etc /lib /lib64 /proc /sbin /sys /tmp /usr/bin /usr/lib /usr/lib64"
)


@dataclass(frozen=True)
class Workload:
    """A command to test in each cell, with what it needs.

    Exit code 0 passes, 125 means "cannot test here", and any other fails.
    """

    name: str
    command: tuple[str, ...]
    folder: Path
    requires: Requires = field(default_factory=Requires)
    params: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    gpus: int = 0
    gpus_wanted: int = 1
    timeout: float = 600.0
    repeat: int = 1
    # Copies of the command that run together, as under torchrun; 0 for one plain process.
    ranks: int = 0
    # The number of nodes that the ranks are spread over. GPUs are counted for each node.
    nodes: int = 1
    network: bool = False
    compiler: bool = False
    mounts: tuple[Path, ...] = ()
    inputs: tuple[Path, ...] = ()
    rules: tuple[Rule, ...] = ()
    # Axes without which it has nothing to test.
    needs: tuple[str, ...] = ()
    # None stands for the host's value, which is read only when a trial starts.
    env: Mapping[str, str | None] = field(default_factory=dict)
    # Patterns of the files to keep from each trial.
    artifacts: tuple[str, ...] = ()
    # The ids of the tests that alone decide the status. Unless `runs_all_tests`, no other is run.
    tests: tuple[str, ...] = ()
    runs_all_tests: bool = False

    def __post_init__(self) -> None:
        if self.nodes > max(self.ranks, 1):
            raise UsageError(
                f"{self.name} has more nodes than ranks", "give it at least one rank for each node"
            )

    @property
    def placeholders(self) -> set[str]:
        """Return the names that appear in braces in the command."""
        return {name for word in self.command for name in _PLACEHOLDER.findall(word)}

    def argv(self, params: Mapping[str, str]) -> list[str]:
        """Return the command with its params filled in. Other braces stay as they are."""
        return [
            _PLACEHOLDER.sub(lambda found: params.get(found[1], found[0]), word)
            for word in self.command
        ]


def ranks_per_node(ranks: int, nodes: int) -> int:
    """Return the number of ranks on the node that has the most. A plain process counts as one."""
    return -(-max(ranks, 1) // nodes)


def split_command(text: str) -> tuple[str, ...]:
    """Split a command into words. Refuse shell syntax, as `a && b` would pass without running b."""
    try:
        words = tuple(shlex.split(text))
    except ValueError as error:
        raise UsageError(f"cannot read the command {text!r}: {str(error).lower()}") from None
    if not words or "\0" in text:
        raise UsageError(f"{text!r} is not a command")
    if found := _SHELL_SYNTAX.search(_QUOTED.sub("-", text.strip())):
        raise UsageError(
            f"the command has {found[0]!r}, but it does not run in a shell",
            f"write: sh -c {shlex.quote(text.strip())}",
        )
    return words


def existing_path(spelled: str, base: Path, what: str) -> Path:
    """Return the absolute path of a file or folder. Refuse one that is missing or unreadable.

    A link keeps its own name, which is the one that scripts use.
    """
    path = base / user_path(spelled)
    path = path.resolve() if path.name in ("", "..") else path.parent.resolve() / path.name
    if not path.exists():
        raise UsageError(f"{what}: {path} does not exist")
    if not os.access(path, os.R_OK | (os.X_OK if path.is_dir() else 0), effective_ids=True):
        raise UsageError(f"{what}: {path} cannot be read", "make it readable")
    return path


def mount_path(spelled: str, base: Path) -> Path:
    """Return the absolute path of a mount. Refuse one that would hide part of the cell."""
    path = existing_path(spelled, base, "mount")
    if any(PurePosixPath(own).is_relative_to(path) for own in _CELL_FOLDERS.split()):
        raise UsageError(f"mount: {path} would hide part of the cell", "mount a folder inside it")
    return path


def variables(entries: list[str]) -> dict[str, str | None]:
    """Parse environment entries: `NAME=value` sets a variable, and `NAME` passes on the host's."""
    parsed: dict[str, str | None] = {}
    for entry in entries:
        name, equals, value = entry.partition("=")
        spelling.normal_value(axes.axis_name(f"env.{name}"), value)
        parsed[name] = value if equals else None
    return parsed


def artifact_patterns(patterns: Iterable[str]) -> tuple[str, ...]:
    """Return the patterns of files to keep. Refuse one that leads out of the workload's folder."""
    for pattern in (patterns := tuple(patterns)):
        parts = PurePosixPath(pattern).parts
        if not parts or parts[0] == "/" or ".." in parts or any("**" in p != "**" for p in parts):
            raise UsageError(
                f"artifacts: {pattern!r} is not a pattern inside the workload's folder",
                "write it like out/*.png or logs/**/*.txt",
            )
    return patterns
