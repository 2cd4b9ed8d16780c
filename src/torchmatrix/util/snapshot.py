"""Take frozen copies of the user's folders, so that a trial's key describes exactly what it ran."""

import contextlib
import enum
import errno
import hashlib
import itertools
import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from torchmatrix.util import commands
from torchmatrix.util.digest import digest, file_digest
from torchmatrix.util.errors import UsageError
from torchmatrix.util.units import MIB

MAX_BYTES = 256 * MIB
MAX_FILES = 20_000
# This many entries are looked at in a folder that is too big to copy.
MAX_CHECKED = 5 * MAX_FILES
_MOST_NAMED = 5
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
    """A folder has more bytes or more files than a snapshot may hold."""


@dataclass(frozen=True)
class Snapshot:
    """A copy of `source` at `copy`. `ignored` names what git's rules left out.

    `notes` has a sentence for each other kind of entry that the copy does not have as a file.
    """

    source: Path
    copy: Path
    digest: str
    ignored: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


class _Kind(enum.Enum):
    FILE = enum.auto()
    FOLDER = enum.auto()
    BROKEN_LINK = enum.auto()
    LOOP = enum.auto()
    SPECIAL = enum.auto()
    UNREADABLE = enum.auto()


_NOTES = {
    _Kind.BROKEN_LINK: "links that lead nowhere, in the cell as on the host",
    _Kind.LOOP: "links to a folder above them are left out",
    _Kind.SPECIAL: "sockets, pipes and devices are left out",
    _Kind.UNREADABLE: "other people's or ignored files that cannot be read are left out",
}
_Entry = tuple[Path, _Kind]


def take_snapshot(
    source: Path, copy: Path, *, leave_out: Iterable[Path] = (), keep: Iterable[Path] = ()
) -> Snapshot:
    """Copy a folder less what git ignores, virtual environments and `leave_out`.

    Paths in `keep` are copied even if git ignores them. Links are followed, since what they
    point to may not exist in a cell. A file or folder that cannot be read is refused.
    """
    kept, by_git = list(keep), set(_git_ignored(source))
    ignored = {path for path in by_git if not any(related(path, k) for k in kept)}
    entries, size = [], 0
    for path, kind in _walk(source, ignored | set(leave_out), (source.resolve(),)):
        entries.append((path, kind))
        with contextlib.suppress(FileNotFoundError):
            size += path.stat().st_size if kind is _Kind.FILE else 0
        if size > MAX_BYTES or len(entries) > MAX_FILES:
            raise TooBig
    _refuse_unreadable(source, entries, by_git, kept)
    copy.mkdir(parents=True)
    listing = []
    for path, kind in entries:
        name = path.relative_to(source)
        # An editor's temporary file can be gone by now.
        with contextlib.suppress(FileNotFoundError):
            if facts := _copy(path, kind, copy / name):
                listing.append((str(name), *facts))
    names = sorted(str(path.relative_to(source)) for path in ignored if path.name not in _NEVER)
    return Snapshot(source, copy, digest(sorted(listing)), tuple(names), _notes(source, entries))


def check_mountable(
    source: Path, *, leave_out: Iterable[Path] = (), in_container: bool = False
) -> None:
    """Refuse a folder that is too big to copy if a workload could not read all of it either."""
    left_out, ignored = set(leave_out), set(_git_ignored(source))
    walk = _walk(source, ignored | left_out, (source.resolve(),))
    entries = list(itertools.islice(walk, MAX_CHECKED))
    _refuse_unreadable(source, entries, ignored, [])
    links = (p for p, kind in entries if kind in (_Kind.FILE, _Kind.FOLDER) and p.is_symlink())
    if in_container and (lost := [link for link in links if _breaks(link, source, left_out)]):
        raise UsageError(
            f"{source} is too big to copy, and in a container these links would lead nowhere: "
            + _listed(source, lost),
            "give its large data with --mount, so that the rest is copied, "
            "or use --runtime process",
        )


def related(one: Path, other: Path) -> bool:
    """Return whether two paths are the same, or one lies inside the other."""
    return one.is_relative_to(other) or other.is_relative_to(one)


def _breaks(link: Path, source: Path, mounts: set[Path]) -> bool:
    """Return whether a link would lead nowhere in a container.

    A container has the source folder at another path. Only mounts keep their own paths.
    """
    target = link.readlink()
    if target.is_absolute():
        return not any(map(target.is_relative_to, mounts))
    return os.pardir in Path(os.path.normpath(link.parent.relative_to(source) / target)).parts


def _copy(path: Path, kind: _Kind, target: Path) -> tuple[str, bool] | None:
    """Copy an entry and return its content's key and whether it is executable; None if skipped."""
    if kind is _Kind.FOLDER:
        target.mkdir()
        return "folder", False
    if kind is _Kind.BROKEN_LINK:
        # A workload that looks for it must fail as it does on the host.
        target.symlink_to(path.readlink())
        return f"link to {path.readlink()}", False
    if kind is _Kind.FILE:
        shutil.copy2(path, target)
        return file_digest(target), bool(target.stat().st_mode & stat.S_IXUSR)
    return None


def _refuse_unreadable(
    source: Path, entries: list[_Entry], ignored: set[Path], kept: list[Path]
) -> None:
    """Refuse unreadable entries, unless git ignores them or they are not the user's.

    With a file left out, a workload that goes through all files would pass with less checked.
    """

    def matters(path: Path) -> bool:
        is_ignored = not ignored.isdisjoint([path, *path.parents])
        return any(related(path, k) for k in kept) or not (is_ignored or _is_foreign(path))

    if paths := [path for path, kind in entries if kind is _Kind.UNREADABLE and matters(path)]:
        raise UsageError(
            f"cannot read {_listed(source, paths)} in {source}",
            "make it readable; if the workload does not need it, move it or have git ignore it",
        )


def _is_foreign(path: Path) -> bool:
    """Return whether a path is lost+found, or is another user's in a shared, sticky folder."""
    is_shared = path.parent.stat().st_mode & stat.S_ISVTX
    return path.name == "lost+found" or bool(is_shared and path.lstat().st_uid != os.geteuid())


def _notes(source: Path, entries: list[_Entry]) -> tuple[str, ...]:
    found = {words: [path for path, k in entries if k is kind] for kind, words in _NOTES.items()}
    return tuple(
        f"in {source}, {words}: {_listed(source, paths)}" for words, paths in found.items() if paths
    )


def _listed(source: Path, paths: list[Path]) -> str:
    names = sorted(str(path.relative_to(source)) for path in paths)
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def _kind(path: Path, above: tuple[Path, ...]) -> _Kind | None:
    """Return the kind of an entry, or None if it has gone since it was listed."""
    try:
        mode = path.stat().st_mode
    except PermissionError:
        return _Kind.UNREADABLE
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
            return _Kind.UNREADABLE
        return _Kind.BROKEN_LINK if path.is_symlink() else None
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        return _Kind.SPECIAL
    if not os.access(path, os.R_OK | (os.X_OK if stat.S_ISDIR(mode) else 0), effective_ids=True):
        return _Kind.UNREADABLE
    if stat.S_ISREG(mode):
        return _Kind.FILE
    real = path.resolve()
    return _Kind.LOOP if any(parent.is_relative_to(real) for parent in above) else _Kind.FOLDER


def _walk(folder: Path, skip: set[Path], above: tuple[Path, ...]) -> Iterator[_Entry]:
    for path in folder.iterdir():
        if path.name in _NEVER or path in skip or not (kind := _kind(path, above)):
            continue
        if kind is not _Kind.FOLDER:
            yield path, kind
        elif not any((path / mark).exists() for mark in _MARKS_OF_NOT_SOURCE):
            inside = _walk(path, skip, (*above, path.resolve()))
            first = list(itertools.islice(inside, 1))
            # A folder that holds only results comes and goes without changing the snapshot.
            if first or not (path / "local" / STORE_FILE).exists():
                yield from [(path, kind), *first]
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
    """Return a key made of file names, sizes and times, for inputs that are too large to read."""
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
