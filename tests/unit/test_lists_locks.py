"""The lock files of uv, Poetry, PEP 751 and torchmatrix."""

import json
from pathlib import Path

import pytest

from torchmatrix.environments.lists import read_list
from torchmatrix.environments.lists.poetry_ranges import allows
from torchmatrix.model.lock import Lock, Locked
from torchmatrix.model.package_list import FromGit, FromPath
from torchmatrix.util.errors import UsageError

UV = (Path(__file__).parents[1] / "cases/lists/uv-project.lock").read_text()
PYLOCK = 'lock-version = "1.0"\ncreated-by = "test"\n'
POETRY_END = '\n[metadata]\npython-versions = "^3.9"\ncontent-hash = "0"\n'


@pytest.fixture(autouse=True)
def _in_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pyproject.toml").touch()


def read(text, name="old.lock"):
    Path(name).write_text(text)
    return read_list(name)


def on(listed, python):
    return " ".join(f"{package.name}={package.version}" for package in listed.on(python))


def test_uv_lock_gives_what_a_plain_sync_installs(tmp_path):
    listed = read(UV)
    assert on(listed, "3.10.2") == "app=0.1.0 numpy=2.0.2 pytest=8.3.0 tool=3.0"
    assert on(listed, "3.10.3") == "app=0.1.0 numpy=2.2.6 pytest=8.3.0 tool=3.0"
    assert on(listed, "3.12") == "app=0.1.0 numpy=2.2.6 pytest=8.3.0 speedup=1.0 tool=3.0"
    app, numpy, *_, tool = listed.packages
    assert app.source == FromPath(tmp_path)
    assert (numpy.hashes, numpy.index) == ({"aa", "bb"}, "https://example.org/simple")
    assert tool.source == FromGit("https://example.org/tool.git", "0123abc", "python/lib")
    assert (listed.requires_python, listed.unread) == (">=3.9", ())


def test_uv_lock_follows_default_groups_and_leaves_out_a_virtual_root():
    Path("pyproject.toml").write_text('[tool.uv]\ndefault-groups = ["docs"]\n')
    assert on(read(UV.replace("editable", "virtual")), "3.11") == "numpy=2.2.6 tool=3.0 unused=1.0"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (
            "uv.lock",
            f"supported-markers = [\"sys_platform == 'darwin'\"]\n{UV}",
            "another platform",
        ),
        ("uv.lock", f"<<<<<<< HEAD\n{UV}", r"not a valid uv\.lock.*line 1"),
        ("uv.lock", UV.partition('[[package]]\nname = "tool"')[0], "tool is needed"),
        ("poetry.lock", "", "lacks 'metadata'"),
        ("pylock.toml", f"{PYLOCK}environments = [\"os_name == 'nt'\"]", "another platform"),
        (
            "pylock.toml",
            PYLOCK + 'packages = [{name = "a", wheels = [{name = "a-1-py3-none-win_amd64.whl"}]}]',
            "another platform",
        ),
        ("Pipfile.lock", "{}", "pipenv requirements"),
    ],
)
def test_a_lock_that_cannot_be_used_gets_its_cause(name, text, cause):
    with pytest.raises(UsageError, match=cause):
        read(text, name)


def test_pylock():
    listed = read(f"""{PYLOCK}default-groups = ["default"]
[[packages]]
name = "a"
marker = "'default' in dependency_groups and python_version < '3.12'"
wheels = [{{ url = "https://example.org/a-1.0-py3-none-any.whl", hashes = {{ sha256 = "aa" }} }}]
[[packages]]
name = "b"
version = "2"
marker = "'gpu' in extras"
[[packages]]
name = "c"
vcs = {{ type = "hg", url = "https://example.org/c", commit-id = "1" }}
""")
    assert (on(listed, "3.11"), on(listed, "3.12")) == ("a=1.0", "")
    assert listed.packages[0].hashes == {"aa"}
    assert [entry.what for entry in listed.unread] == ["c"]


def test_poetry_2_lock_leaves_out_extras_and_optional_groups():
    Path("pyproject.toml").write_text("[tool.poetry.group.docs]\noptional = true\n")
    text = """package = [
{ name = "a", version = "1", groups = ["main"], files = [{ file = "a", hash = "sha256:aa" }] },
{ name = "b", version = "2", groups = ["docs"] },
{ name = "c", version = "3", groups = ["main"], optional = true, markers = "extra == 'gpu'" },
{ name = "d", version = "4", groups = ["dev"], markers = { dev = "python_version < '3.11'" } },
]"""
    listed = read(text + POETRY_END)
    assert (on(listed, "3.10"), on(listed, "3.11")) == ("a=1 d=4", "a=1")
    assert (listed.packages[0].hashes, listed.requires_python) == ({"aa"}, "<4,>=3.9")


def test_an_older_poetry_lock_is_walked_from_the_project():
    Path("pyproject.toml").write_text(
        '[tool.poetry.dependencies]\npython = "^3.9"\nA = {version = "1", extras = ["x"] }\nz = "*"'
    )
    text = """[[package]]
name = "a"
version = "1"
extras = { x = ["c (>=1)"] }
[package.dependencies]
b = [{ version = "<2", markers = "python_version < '3.11'" }, { version = ">=2", python = "^3.11" }]
c = { version = "*", optional = true, markers = "extra == 'x'" }
d = { version = "*", markers = "sys_platform == 'win32'" }
"""
    text += "".join(
        f'[[package]]\nname = "{n}"\nversion = "{v}"\n' for n, v in ["b1", "b2", "c1", "d1"]
    )
    listed = read(text + POETRY_END)
    assert (on(listed, "3.10"), on(listed, "3.11")) == ("a=1 b=1 c=1", "a=1 b=2 c=1")
    assert [entry.what for entry in listed.unread] == ["z"]


def test_poetry_ranges():
    versions = ("0.2.5", "0.3", "1.2.9", "1.3", "2")
    assert [v for v in versions if allows("^0.2.1 || ~1.2", v)] == ["0.2.5", "1.2.9"]
    assert [v for v in versions if allows(">= 0.3, <2", v)] == ["0.3", "1.2.9", "1.3"]


def test_our_own_lock():
    lock = Lock("3.11.9", 28, (Locked("six", "1.16.0", "six.whl", "aa"),), None, "today")
    listed = read(json.dumps(lock.to_json()), "lock.json")
    assert (listed.lock, listed.python, on(listed, "3.11")) == (lock, "3.11.9", "six=1.16.0")
