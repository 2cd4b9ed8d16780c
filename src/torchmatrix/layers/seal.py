"""Telling whether a layer's files are still as they were made, without reading them."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from torchmatrix import filesystem

NFS_LEFTOVER = ".nfs"


class Seal(TypedDict):
    """Digests of every name with its size, and of the times. `made` is the root's own ctime."""

    files: str
    times: str
    made: int


def walk(folder: str, name: str = "") -> Iterator[tuple[str, os.DirEntry[str]]]:
    """All below a folder, each with its path from there, in an order that a copy has too."""
    with os.scandir(folder) as found:
        entries = sorted(found, key=lambda entry: entry.name)
    for entry in entries:
        if not entry.name.startswith(NFS_LEFTOVER):
            yield (path := f"{name}/{entry.name}"), entry
            if entry.is_dir(follow_symlinks=False):
                yield from walk(entry.path, path)


def seal_of(root: Path) -> Seal:
    """As the files are now."""
    files, times = [], []
    for path, entry in walk(str(root)):
        if entry.is_file(follow_symlinks=False):
            status = entry.stat()
            files.append(f"{path}:{status.st_size}")
            times.append(str(status.st_mtime_ns))
        else:
            files.append(path)
    return Seal(files=_digest(files), times=_digest(times), made=root.stat().st_ctime_ns)


def is_unbroken(seal: Seal, root: Path) -> bool:
    """Times count only where they are dependable: in the original, on a local disk."""
    try:
        now = seal_of(root)
    except (FileNotFoundError, NotADirectoryError):
        return False
    timed = now["made"] == seal["made"] and filesystem.is_local(root)
    return now["files"] == seal["files"] and (not timed or now["times"] == seal["times"])


def _digest(lines: list[str]) -> str:
    return hashlib.sha256(os.fsencode("\0".join(lines))).hexdigest()[:24]
