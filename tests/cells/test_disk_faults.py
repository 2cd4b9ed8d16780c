"""A real small file system fills up: an error, nothing lost, and all goes on once there is room."""

import contextlib
import shutil
import subprocess
from pathlib import Path

import pytest
from driver import BARE, lacking, statuses

TRUE = ("--run", "true {n}", *BARE, "--runtime=process")


class Disk:
    """`folder` is where the commands under test see it, and `here` where the test does."""

    def __init__(self, folder, pid):
        self.folder = folder
        self.here = Path(f"/proc/{pid}/root{folder}")

    @contextlib.contextmanager
    def full(self, but=0):
        with (self.here / "fill").open("wb", buffering=0) as fill:
            with contextlib.suppress(OSError):
                while fill.write(bytes(1 << 20)):
                    pass
            fill.truncate(fill.tell() - but)
        yield
        (self.here / "fill").unlink()


@pytest.fixture
def disk(tm, request):
    folder = tm.folder.parent / "small"
    folder.mkdir()
    script = f'mount -t tmpfs -o size={request.param} none "$0" && echo mounted && exec cat'
    keeper = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder]
    with subprocess.Popen(keeper, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            lacking("unprivileged mount namespaces")
        inside = ("--user", "--mount", "--preserve-credentials", f"--wd={tm.folder}")
        tm.prefix = ["nsenter", f"--target={holder.pid}", *inside]
        yield Disk(folder, holder.pid)


@pytest.mark.parametrize("disk", ["900m"], indirect=True)
def test_under_the_cache(tm, index, disk, own_cache):
    shutil.copytree(own_cache, disk.here / "cache", symlinks=True)
    tm.env["TORCHMATRIX_CACHE"] = str(disk.folder / "cache")
    # With no sizes on the index, only unpacking it shows that it does not fit.
    index.dates = False
    index.add("dep", "1.0", files={"dep/data": bytes(40 << 20)})
    check = "import dep, os; assert os.path.getsize(dep.__path__[0] + '/data') == 40 << 20"
    arguments = ("--run", f'python -c "{check}"', *BARE, "--requires=dep", "--runtime=process")
    with disk.full():
        assert "the disk is full" in tm.refusal("run", *arguments, code=3)
    with disk.full(but=30 << 20):
        result = tm.result(*arguments, code=3)
    assert (result["status"], result["kind"]) == ("error", "disk-full")
    assert tm.result(*arguments)["status"] == "pass"


@pytest.mark.parametrize("disk", ["8m"], indirect=True)
def test_under_the_results(tm, disk):
    arguments = (*TRUE, "--results", disk.folder)
    first = tm.json("run", *arguments, "-aparam.n=1")
    with disk.full():
        assert "the disk is full" in tm.refusal("run", *arguments, "-aparam.n=1,2", code=3)
        assert tm.json("report", "--results", disk.folder) == first
    results = tm.results(*arguments, "-aparam.n=1,2")
    assert [(r["status"], r["reused"]) for r in results] == [("pass", True), ("pass", False)]


@pytest.mark.parametrize("disk", ["32m"], indirect=True)
@pytest.mark.parametrize("then", ["exit 1", "rm $TMPDIR/big; exit 1"])
def test_under_a_workload_whether_or_not_it_cleans_up(tm, disk, then):
    tm.env["TMPDIR"] = str(disk.folder)
    tm.write("my.sh", f"head -c 20M /dev/zero > $TMPDIR/big || {{ {then}; }}")
    arguments = ("my.sh", *BARE, "--runtime=process")
    with disk.full(but=18 << 20):
        result = tm.result(*arguments, code=3)
    assert (result["status"], result["kind"]) == ("error", "disk-full")
    assert statuses(tm.results(*arguments)) == ["pass"]
