"""Provide file locks, and temporary cache folders that a later run can tell are abandoned."""

import contextlib
import os
import re
import shutil
import socket
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from torchmatrix.util import filesystem
from torchmatrix.util.digest import digest

ALIVE = "alive"
_SETTLING_SECONDS = 30
# A host can lose its locks while the file server is out of its reach, and still be at work.
_ANOTHER_HOSTS_SECONDS = 86400


@contextlib.contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Hold a file lock until the block or the process ends.

    Without `wait`, this raises BlockingIOError if the file is locked already.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        filesystem.lock(descriptor, path, shared, wait)
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def workspace(cache: Path) -> Iterator[Path]:
    """Yield a new folder on the cache's file system, and remove it afterwards."""
    parent = cache / "tmp"
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=parent, prefix=_host_prefix()))
    try:
        with locked(folder / ALIVE):
            yield folder
    finally:
        remove_tree(folder)


def abandoned(folder: Path) -> bool:
    """Return whether the process that made a workspace, perhaps on another host, is gone."""
    foreign = re.match(r"h[0-9a-f]{6}-", folder.name) and not folder.name.startswith(_host_prefix())
    try:
        age = filesystem.age(folder)
        if foreign and age < _ANOTHER_HOSTS_SECONDS:
            return False
        names = [entry.name for entry in folder.iterdir()]
        if ALIVE not in names:
            return age > _SETTLING_SECONDS
        with locked(folder / ALIVE, shared=True, wait=False):
            # A folder that holds nothing else may be an instant away from being locked.
            return len(names) > 1 or age > _SETTLING_SECONDS
    except FileNotFoundError:
        return True
    except OSError:
        return False


def _host_prefix() -> str:
    return f"h{digest(socket.gethostname())[:6]}-"


def sweep(cache: Path) -> None:
    """Remove what killed runs left behind."""
    for folder in (cache / "tmp").glob("[!.]*"):
        if abandoned(folder):
            remove_tree(folder)


def remove_tree(folder: Path) -> None:
    """Remove a tree, even one whose folders a workload made read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        for parent, names, _ in os.walk(folder):
            for child in (Path(parent, name) for name in names):
                if not child.is_symlink():
                    with contextlib.suppress(OSError):
                        child.chmod(stat.S_IRWXU)
        shutil.rmtree(folder, ignore_errors=True)
