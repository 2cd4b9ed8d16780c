"""No file of the user's is missing from a cell without a word."""

import os
import subprocess

import pytest
from driver import BARE

from torchmatrix.util.snapshot import MAX_BYTES

RUN = ("run", "all.py", *BARE, "--runtime=process")


@pytest.fixture(autouse=True)
def _checks(tm):
    """Write a workload that runs each file in checks/, and have permissions bind root too."""
    tm.write("all.py", "import glob, runpy\nfor f in glob.glob('checks/*'): runpy.run_path(f)")
    tm.write("checks/fails.py", "raise SystemExit(1)")
    if os.getuid() == 0:
        tm.prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    yield
    subprocess.run(["chmod", "-R", "u+rwX", tm.folder.parent], check=True)


@pytest.mark.parametrize(
    ("name", "mode", "size"),
    [("checks/fails.py", 0, 0), ("checks", 0o400, 0), ("checks", 0, MAX_BYTES + 1)],
)
def test_what_cannot_be_read_is_refused(tm, name, mode, size):
    os.truncate(tm.write("data", ""), size)
    (tm.folder / name).chmod(mode)
    assert f"cannot read {name} in" in tm.refusal(*RUN)


def test_so_it_is_in_a_project_and_in_a_mount(tm):
    tm.write("../lib/pyproject.toml", "project = { name = 'lib', version = '1' }")
    tm.write("../lib/lib.py", "").chmod(0)
    assert "cannot read lib.py in" in tm.refusal(*RUN, "--requires=../lib")
    assert "lib.py cannot be read" in tm.refusal(*RUN, "--mount=../lib/lib.py")


def test_a_file_that_git_ignores_matters_only_when_it_is_asked_for(tm):
    subprocess.run(["git", "init", "-q", tm.folder], check=True)
    tm.write(".gitignore", "private/\ncore")
    tm.write("private/wanted", "")
    for name in ("private/key", "checks/core"):
        tm.write(name, "").chmod(0)
    assert "private/key" in tm(*RUN, "--input=private/wanted", code=1).stderr
    assert "cannot read private/key" in tm.refusal(*RUN, "--input=private")


@pytest.mark.skipif(os.getuid() != 0, reason="needs root, to give a file to another user")
def test_another_users_file_in_a_shared_folder_is_only_noted(tm):
    theirs = tm.write("theirs", "")
    theirs.chmod(0o600)
    os.chown(theirs, 54321, 54321)
    tm.folder.chmod(0o1777)
    assert "left out: theirs" in tm(*RUN, code=1).stderr


def test_a_broken_link_fails_as_it_does_on_the_host(tm, runtime):
    (tm.folder / "checks/fails.py").unlink()
    (tm.folder / "checks/moved.py").symlink_to("nowhere.py")
    finished = tm("run", "all.py", *BARE, runtime, code=1)
    assert "checks/moved.py" in finished.stderr
    assert "FileNotFoundError" in finished.stdout


def test_a_link_out_of_a_mounted_folder_is_followed_or_refused(tm, runtime):
    os.truncate(tm.write("data", ""), MAX_BYTES + 1)
    (tm.folder / "checks").rename(tm.folder.parent / "checks")
    (tm.folder / "checks").symlink_to("../checks")
    if runtime.endswith("docker"):
        assert "would lead nowhere: checks" in tm.refusal("run", "all.py", *BARE, runtime)
    mount = ["--mount=data"] if runtime.endswith("docker") else []
    assert tm.result("all.py", *BARE, runtime, *mount, code=1)["status"] == "fail"
