"""Frozen copies of the user's folders, so that a trial's key is of exactly what it ran."""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from torchmatrix import commands
from torchmatrix.digest import digest, file_digest
from torchmatrix.units import MIB

MAX_BYTES = 256 * MIB
MAX_FILES = 20_000
STORE_FILE = "torchmatrix.sqlite"
_NEVER = {
    ".git",
    ".hg",
    ".nox",
    ".tox",
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
}
_MARKS_OF_NOT_SOURCE = ("pyvenv.cfg", "conda-meta", STORE_FILE)


class TooBig(Exception):
    """The folder is past the limits of a snapshot."""


@dataclass(frozen=True)
class Snapshot:
    """A copy of `source` at `copy`. `ignored` names what git's rules left out."""

    source: Path
    copy: Path
    digest: str
    ignored: tuple[str, ...] = ()


def take_snapshot(
    source: Path, copy: Path, *, leave_out: Iterable[Path] = (), keep: Iterable[Path] = ()
) -> Snapshot:
    """Copy a folder less what git ignores, virtual environments and `leave_out`.

    Paths in `keep` are copied even if git ignores them. Links are followed, since what they
    point to may not exist in a cell.
    """
    kept = list(keep)
    ignored = {path for path in _git_ignored(source) if not any(related(path, k) for k in kept)}
    folders, files, size = [], [], 0
    for path in _walk(source, ignored | set(leave_out), (source.resolve(),)):
        if path.is_dir():
            folders.append(path)
        else:
            files.append(path)
            size += path.stat().st_size
        if size > MAX_BYTES or len(files) + len(folders) > MAX_FILES:
            raise TooBig
    copy.mkdir(parents=True)
    listing = []
    for path in folders:
        (copy / path.relative_to(source)).mkdir()
        listing.append((str(path.relative_to(source)), "folder", False))
    for path in files:
        target = copy / path.relative_to(source)
        try:
            shutil.copy2(path, target)
        except FileNotFoundError:
            continue
        runnable = bool(target.stat().st_mode & stat.S_IXUSR)
        listing.append((str(path.relative_to(source)), file_digest(target), runnable))
    names = sorted(str(path.relative_to(source)) for path in ignored if path.name not in _NEVER)
    return Snapshot(source, copy, digest(sorted(listing)), tuple(names))


def related(one: Path, other: Path) -> bool:
    """Whether either is, or lies inside, the other."""
    return one.is_relative_to(other) or other.is_relative_to(one)


def _walk(folder: Path, skip: set[Path], above: tuple[Path, ...]) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.name in _NEVER or path in skip or not os.access(path, os.R_OK, effective_ids=True):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and os.access(path, os.X_OK, effective_ids=True):
            real = path.resolve()
            loops = any(parent.is_relative_to(real) for parent in above)
            if not loops and not any((path / mark).exists() for mark in _MARKS_OF_NOT_SOURCE):
                inside = _walk(path, skip, (*above, real))
                first = next(inside, None)
                # A folder that holds only results comes and goes without changing the snapshot.
                if first or not (path / "local" / STORE_FILE).exists():
                    yield from (path, first) if first else (path,)
                    yield from inside


def _git_ignored(folder: Path) -> list[Path]:
    if not shutil.which("git"):
        return []
    listed = commands.run(
        ["git", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"],
        cwd=folder,
    )
    names = [name for name in listed.out.split("\0") if name]
    # A folder that is itself ignored was still chosen by the user.
    return [] if listed.code or "./" in names else [folder / name for name in names]


def signature(paths: Iterable[Path]) -> str:
    """A key of names, sizes and times, for inputs that are too large to read."""
    state = hashlib.sha256()
    seen: set[Path] = set()
    pending = sorted(paths)
    while pending:
        path = pending.pop()
        state.update(os.fsencode(path) + b"\0")
        try:
            if not path.is_dir():
                status = path.stat()
                state.update(f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}".encode())
            elif path.resolve() not in seen:
                seen.add(path.resolve())
                pending += sorted(path.iterdir())
        except OSError:
            state.update(b"unreadable")
    return state.hexdigest()[:24]
