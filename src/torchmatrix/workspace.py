"""Temporary folders in the cache that a later run can tell are abandoned, and file locks."""

import contextlib
import fcntl
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

ALIVE = "alive"
_SETTLING_SECONDS = 30


@contextlib.contextmanager
def locked(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    """Hold a lock that ends with the process. Without `wait`, raises BlockingIOError."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        fcntl.flock(descriptor, mode if wait else mode | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def workspace(cache: Path) -> Iterator[Path]:
    """A new folder on the cache's file system, removed afterwards."""
    parent = cache / "tmp"
    parent.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=parent))
    try:
        with locked(folder / ALIVE):
            yield folder
    finally:
        remove_tree(folder)


def abandoned(folder: Path) -> bool:
    """Whether the process that made this workspace is gone."""
    try:
        if not (folder / ALIVE).exists():
            return time.time() - folder.stat().st_mtime > _SETTLING_SECONDS
        with locked(folder / ALIVE, shared=True, wait=False):
            # A folder that holds nothing else may be an instant away from being locked.
            return len(list(folder.iterdir())) > 1
    except FileNotFoundError:
        return True
    except OSError:
        return False


def sweep(cache: Path) -> None:
    """Remove what killed runs left behind."""
    for folder in (cache / "tmp").glob("*"):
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
