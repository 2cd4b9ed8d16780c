"""Tell whether a layer's files are still as they were made, without reading them."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from torchmatrix.util import filesystem
from torchmatrix.util.digest import digest

NFS_LEFTOVER = ".nfs"
_OWNER_READS_AND_RUNS = 0o500


class Seal(TypedDict):
    """A fingerprint of a layer's files.

    `files` is a digest of the names and sizes, and `times` of the times and modes. `place`
    identifies the folder itself, so it differs in a copy.
    """

    files: str
    times: str
    place: str


def walk(folder: str, name: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield every entry below a folder with its path from there, in the same order for any copy."""
    with os.scandir(folder) as found:
        entries = sorted(found, key=lambda entry: entry.name)
    for entry in entries:
        if not entry.name.startswith(NFS_LEFTOVER):
            yield (path := f"{name}/{entry.name}"), entry
            if entry.is_dir(follow_symlinks=False):
                yield from walk(entry.path, path)


def seal_of(root: Path) -> Seal:
    """Return the seal of the files below `root` as they are now."""
    files, times = [], []
    for path, entry in walk(str(root)):
        if entry.is_file(follow_symlinks=False):
            status = entry.stat()
            files.append(f"{path}:{status.st_size}")
            times.append(f"{status.st_mtime_ns} {status.st_mode & _OWNER_READS_AND_RUNS}")
        else:
            files.append(path)
    top = root.stat()
    return Seal(files=digest(files), times=digest(times), place=f"{top.st_ino} {top.st_mtime_ns}")


def is_unbroken(seal: Seal, root: Path) -> bool:
    """Return whether the files below `root` still match a seal.

    Times and modes count only where they are dependable: in the original folder, on a local disk.
    """
    try:
        now = seal_of(root)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return False
    timed = now["place"] == seal["place"] and filesystem.is_local(root)
    return now["files"] == seal["files"] and (not timed or now["times"] == seal["times"])
