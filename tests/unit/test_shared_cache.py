"""The cache on a network file system. There is none here, so its answers are imitated."""

import errno
import fcntl
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import psutil
import pytest

from torchmatrix.environments.layers.cache import Layer, LayerCache
from torchmatrix.environments.layers.packages import _link_tree
from torchmatrix.environments.sources.metadata import MINUTES_10, Metadata
from torchmatrix.store import Store
from torchmatrix.util import filesystem
from torchmatrix.util.errors import HarnessError
from torchmatrix.util.workspace import locked, sweep, workspace

# What an NFS server does for a client that asks for a lock.
RECORD_LOCK = (
    "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'w'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
)


@pytest.fixture
def mounted(tmp_path, monkeypatch):
    """Gives a cache folder that the kernel's table shows with that type and those options."""

    def mount(kind, options):
        folder = tmp_path / "shared disk"
        point = str(folder).replace(" ", "\\040")
        (tmp_path / "proc/self").mkdir(parents=True, exist_ok=True)
        (tmp_path / "proc/self/mounts").write_text(
            "/dev/sda / ext4 rw 0 0\n"
            f"systemd-1 {point} autofs rw 0 0\n"
            f"server:/export {point} {kind} {options} 0 0\n",
            errors="surrogateescape",
        )
        monkeypatch.setattr(psutil, "PROCFS_PATH", str(tmp_path / "proc"))
        monkeypatch.setattr(filesystem, "_is_local", {})
        return folder / "cache"

    return mount


def become(monkeypatch, host):
    monkeypatch.setattr(socket, "gethostname", lambda: host)


def layer(name, needs=()):
    return Layer(name, name, lambda root, _: (root / "f").write_text(name), needs=needs)


def test_a_path_belongs_to_the_deepest_and_latest_mount(mounted, tmp_path):
    folder = mounted("nfs4", "rw,nolock")
    assert filesystem.mount_of(folder) == filesystem.Mount("nfs4", ("rw", "nolock"))
    assert filesystem.mount_of(tmp_path / "shared disk 2").kind == "ext4"


def test_a_mount_table_that_cannot_be_read_is_no_error(mounted, tmp_path):
    folder = mounted("overlay", "lowerdir=/caf\udce9")
    assert filesystem.mount_of(folder).kind in ("overlay", "unknown")
    (tmp_path / "proc/self/mounts").unlink()
    assert filesystem.mount_of(folder).kind == "unknown"


def test_a_lease_holds_against_record_locks_and_other_threads(mounted):
    cache = LayerCache(mounted("nfs4", "rw,local_lock=none"))
    command = [sys.executable, "-c", RECORD_LOCK, cache.folder / "locks/a"]
    with ExitStack() as lease:
        cache.hold(layer("a"), lease)
        cache.build(layer("a"))
        with ExitStack() as another:
            cache.hold(layer("a"), another)
        assert b"BlockingIOError" in subprocess.run(command, capture_output=True).stderr
        assert cache.trim(0) == []
    subprocess.run(command, check=True)
    assert len(cache.trim(0)) == 1


@pytest.mark.parametrize(
    ("kind", "options"),
    [("nfs", "rw,nolock"), ("nfs4", "local_lock=all"), ("lustre", "localflock"), ("beegfs", "rw")],
)
def test_where_locks_stay_within_a_host_a_second_one_is_refused(
    mounted, monkeypatch, kind, options
):
    folder = mounted(kind, options)
    become(monkeypatch, "login")
    LayerCache(folder)
    LayerCache(folder).build(layer("a"))
    become(monkeypatch, "node")
    with pytest.raises(HarnessError, match="belongs to the host login"):
        LayerCache(folder)
    assert LayerCache(mounted("lustre", "rw,flock")).has(layer("a"))


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS])
def test_a_mount_without_locks_is_named(mounted, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    cache = LayerCache(mounted("lustre", "rw,noflock"))
    monkeypatch.setattr(fcntl, "fcntl", refuse)
    with pytest.raises(HarnessError, match="has no locks"), locked(cache.folder / "locks/a"):
        pass


def test_another_hosts_workspace_outlasts_its_lock_by_a_day(tmp_path, monkeypatch):
    become(monkeypatch, "node")
    with workspace(tmp_path) as folder:
        (folder / "work").touch()
        unlocked = shutil.copytree(folder, folder.with_name(f"{folder.name}2"))
        become(monkeypatch, "login")
        sweep(tmp_path)
        assert unlocked.exists()
        for each in (folder, unlocked):
            os.utime(each, (0, time.time() - 2 * 86400))
        sweep(tmp_path)
        assert (folder.exists(), unlocked.exists()) == (True, False)


def test_ages_go_by_the_file_servers_clock(tmp_path, monkeypatch):
    (tmp_path / "tmp/just-made").mkdir(parents=True)
    Metadata(tmp_path).get(("page",), MINUTES_10, lambda: "kept")
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + 3600)
    sweep(tmp_path)
    assert (tmp_path / "tmp/just-made").exists()
    assert Metadata(tmp_path).get(("page",), MINUTES_10, lambda: "asked again") == "kept"


def test_a_layer_that_another_host_published_first_stays_in_place(tmp_path):
    cache = LayerCache(tmp_path / "shared")
    theirs = LayerCache(tmp_path / "node").build(layer("a")).parent

    def overtaken(root, _):
        (root / "f").write_text("ours")
        theirs.rename(cache.folder / "layers/a")

    assert (cache.build(Layer("a", "a", overtaken)) / "f").read_text() == "a"


def test_what_cannot_be_removed_yet_is_moved_away_and_swept_later(tmp_path, monkeypatch):
    cache = LayerCache(tmp_path)
    root = cache.build(layer("a"))
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", lambda *_, **__: (root / "f").rename(root / ".nfs0001"))
        cache.trim(0)
    assert list((tmp_path / "layers").iterdir()) == []
    (left,) = (tmp_path / "tmp").iterdir()
    os.utime(left, (0, time.time() - 60))
    sweep(tmp_path)
    assert not list(tmp_path.rglob(".nfs*"))


def test_files_are_copied_where_they_cannot_be_linked(tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError(errno.EPERM, "no hard links")

    (tmp_path / "wheel").mkdir()
    for name in ("module.py", ".nfs0001"):
        (tmp_path / "wheel" / name).write_text(name)
    monkeypatch.setattr(os, "link", refuse)
    _link_tree(tmp_path / "wheel", tmp_path / "union")
    assert [path.read_text() for path in (tmp_path / "union").iterdir()] == ["module.py"]


def test_a_cell_sees_that_its_host_lives_where_there_are_only_record_locks(mounted):
    (folder := mounted("gpfs", "rw")).mkdir(parents=True)
    ask = (
        "import os, sys; from torchmatrix.incell.supervise import host_is_gone;"
        "print(host_is_gone(os.open(sys.argv[1], os.O_RDONLY)))"
    )
    argv = [sys.executable, "-c", ask, folder / "alive"]
    with locked(folder / "alive"):
        assert subprocess.check_output(argv) == b"False\n"
    assert subprocess.check_output(argv) == b"True\n"


def test_a_store_whose_locks_stay_within_a_host_refuses_a_second_one(mounted, monkeypatch):
    folder = mounted("nfs", "nolock")
    Store(folder).close()
    become(monkeypatch, "another")
    with pytest.raises(HarnessError, match=r"the store .* cannot be shared"):
        Store(folder)
