"""Handle what differs on a network file system: which locks other hosts see, and the clock."""

import contextlib
import errno
import fcntl
import functools
import os
import re
import socket
import struct
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from torchmatrix.util.errors import HarnessError

# A Python that was built against an old glibc lacks these names.
_OFD_SETLK, _OFD_SETLKW = 37, 38
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL)
_LOCAL = ("ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay")
_LOCAL_LOCKS = ("nolock", "local_lock=all", "local_lock=posix", "localflock", "nobrl")
_BEEGFS = Path("/proc/fs/beegfs")
_TIP = "mount it with locking, or move the cache with TORCHMATRIX_CACHE"


@dataclass(frozen=True)
class Mount:
    """The type and the options of a mounted file system."""

    kind: str
    options: tuple[str, ...] = ()

    @property
    def local_locks(self) -> str | None:
        """Return why other hosts do not see locks on this mount, or None if no reason is known."""
        if self.kind == "beegfs":
            settings = (path.read_text() for path in _BEEGFS.glob("*/config"))
            if not any(re.search(r"tuneUseGlobalFileLocks\s*=\s*(1|true)", s) for s in settings):
                return "BeeGFS without tuneUseGlobalFileLocks"
        if self.kind in ("fuse", "fuse.sshfs"):
            return self.kind
        return next((f"{self.kind} with {o}" for o in self.options if o in _LOCAL_LOCKS), None)


def mount_of(path: Path) -> Mount:
    """Return the mount that holds a path. Its kind is "unknown" if no mount table can be read."""
    import psutil

    real, found, depth = path.resolve(), Mount("unknown"), -1
    # psutil raises UnicodeError if the options of any mount are not UTF-8.
    with contextlib.suppress(OSError, UnicodeError):
        for mount in psutil.disk_partitions(all=True):
            point = Path(mount.mountpoint)
            # Of two mounts at one point, the later hides the earlier.
            if len(point.parts) >= depth and real.is_relative_to(point):
                found, depth = Mount(mount.fstype, tuple(mount.opts.split(","))), len(point.parts)
    return found


_is_local: dict[int, bool] = {}


def is_local(path: Path) -> bool:
    """Return whether a path is on a local file system of this host."""
    device = path.stat().st_dev
    if device not in _is_local:
        _is_local[device] = mount_of(path).kind in _LOCAL
    return _is_local[device]


def lock(descriptor: int, path: Path, shared: bool, wait: bool) -> None:
    """Lock a whole file until it is closed. Without `wait`, raise BlockingIOError if it is locked.

    This takes a record lock, since flock stays within one host on GPFS, and on an NFS server's own
    disk does not see the locks of its clients. The lock belongs to the open file, so threads of one
    process can compete for it.
    """
    if local := is_local(path.parent):
        # Some kernels and sandboxes have no such record locks, and there this one serves.
        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        fcntl.flock(descriptor, mode if wait else mode | fcntl.LOCK_NB)
    record = struct.pack("hhqqi4x", fcntl.F_RDLCK if shared else fcntl.F_WRLCK, 0, 0, 0, 0)
    try:
        fcntl.fcntl(descriptor, _OFD_SETLKW if wait else _OFD_SETLK, record)
    except OSError as error:
        if error.errno in (errno.EAGAIN, errno.EACCES):
            raise BlockingIOError(errno.EAGAIN, "it is locked", str(path)) from None
        if error.errno not in _NO_LOCKS:
            raise
        if not local:
            problem = f"the file system of {path.parent} has no locks ({error.strerror})"
            raise HarnessError(problem, _TIP) from None


def claim(folder: Path, what: str = "cache", tip: str = _TIP) -> None:
    """Reserve a folder for the first host that uses it, if other hosts would not see its locks.

    Any other host then gets a HarnessError.
    """
    if not (why := mount_of(folder).local_locks):
        return
    marker, name = folder / "host", socket.gethostname()
    # A link appears with its content, in one step, on any file system.
    with contextlib.suppress(FileExistsError):
        marker.symlink_to(name)
    if (owner := str(marker.readlink())) != name:
        raise HarnessError(
            f"the {what} {folder} belongs to the host {owner}, and cannot be shared: "
            f"its locks stay within one host ({why})",
            f"{tip}; if no run of {owner} uses it, remove {marker}",
        )


def revalidate(folder: Path) -> None:
    """Refresh NFS's cached listing of a folder by opening it. It can otherwise be a minute old."""
    os.close(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))


def age(path: Path) -> float:
    """Return the seconds since a file changed, by the file server's clock, which set that time."""
    changed = path.stat().st_mtime
    return time.time() + _skew(path.parent) - changed


@functools.cache
def _skew(folder: Path) -> float:
    try:
        with tempfile.TemporaryFile(dir=folder, prefix=".clock") as file:
            return os.fstat(file.fileno()).st_mtime - time.time()
    except OSError:
        return 0.0
