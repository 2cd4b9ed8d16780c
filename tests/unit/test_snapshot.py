import contextlib
import itertools
import os
import subprocess

import pytest

from torchmatrix.util import snapshot
from torchmatrix.util.errors import UsageError


@pytest.fixture
def source(tmp_path):
    folder = tmp_path / "source"
    for name in ("a.py", "pkg/b.py", "big/data.bin", "env/pyvenv.cfg", "pkg/__pycache__/b.pyc"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return folder


@pytest.fixture
def take(tmp_path):
    numbers = itertools.count()
    return lambda folder, **how: snapshot.take_snapshot(
        folder, tmp_path / f"{next(numbers)}", **how
    )


def names(taken):
    return sorted(str(p.relative_to(taken.copy)) for p in taken.copy.rglob("*") if p.is_file())


def ignore(folder, pattern):
    subprocess.run(["git", "init", "-q", folder], check=True)
    (folder / ".git/info/exclude").write_text(pattern)


def test_ignored_files_and_environments_stay_out(source, take):
    ignore(source, "big/")
    assert names(take(source)) == ["a.py", "pkg/b.py"]
    assert take(source).ignored == ("big",)
    assert "big/data.bin" in names(take(source, keep=[source / "big/data.bin"]))


@pytest.mark.parametrize("pattern", ["big/", "*"])
def test_a_folder_that_is_itself_ignored_is_taken_whole(source, take, pattern):
    ignore(source, pattern)
    (source / "big/deep").mkdir()
    (source / "big/deep/c.py").touch()
    assert names(take(source / "big")) == ["data.bin", "deep/c.py"]
    assert names(take(source / "big/deep")) == ["c.py"]


def test_the_digest_follows_content_names_and_modes_only(source, take):
    seen = [take(source).digest]
    (source / "a.py").touch()
    assert take(source).digest == seen[0]
    for change in (
        lambda: (source / "a.py").write_text("b.py"),
        lambda: (source / "a.py").chmod(0o755),
        lambda: (source / "a.py").rename(source / "c.py"),
        lambda: (source / "empty").mkdir(),
    ):
        change()
        seen.append(take(source).digest)
    assert len(set(seen)) == 5


def test_links_are_followed_but_not_in_circles(source, take, tmp_path):
    (tmp_path / "outside.txt").write_text("outside")
    (source / "link.txt").symlink_to(tmp_path / "outside.txt")
    (source / "pkg/up").symlink_to(source)
    (source / "dangling").symlink_to("nowhere")
    taken = take(source)
    assert names(taken) == ["a.py", "big/data.bin", "link.txt", "pkg/b.py"]
    assert not (taken.copy / "link.txt").is_symlink()
    assert [note.rpartition(": ")[2] for note in taken.notes] == ["dangling", "pkg/up"]
    (source / "dangling").unlink()
    assert take(source).digest != taken.digest


def test_a_pipe_is_left_out_with_a_note(source, take):
    before = take(source)
    os.mkfifo(source / "pipe")
    after = take(source)
    assert (before.notes, after.digest) == ((), before.digest)
    assert after.notes == (f"in {source}, sockets, pipes and devices are left out: pipe",)


@pytest.mark.parametrize(
    ("target", "breaks"),
    [("../a.py", False), ("../../outside", True), ("{}/outside", True), ("{}/mounted", False)],
)
def test_a_container_cannot_follow_links_out_of_a_mounted_folder(source, target, breaks):
    for name in ("outside", "mounted"):
        (source.parent / name).touch()
    (source / "pkg/link").symlink_to(target.format(source.parent))
    snapshot.check_mountable(source)
    with pytest.raises(UsageError, match="pkg/link") if breaks else contextlib.nullcontext():
        snapshot.check_mountable(source, leave_out=[source.parent / "mounted"], in_container=True)


def test_too_much_is_not_copied(source, take):
    with (source / "huge").open("wb") as stream:
        stream.truncate(snapshot.MAX_BYTES + 1)
    with pytest.raises(snapshot.TooBig):
        take(source)
    assert "a.py" in names(take(source, leave_out=[source / "huge"]))
