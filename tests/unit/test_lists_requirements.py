"""Freezes, requirements files, pip's listings, scripts' blocks and files at a revision."""

import subprocess
from pathlib import Path

import pytest

from torchmatrix.environments.lists import is_list_spelling, read_list, script_list
from torchmatrix.model.package_list import FromGit, FromPath, FromUrl, Listed
from torchmatrix.util.errors import UsageError

CASES = Path(__file__).parents[1] / "cases/lists"


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(text, name="env.txt"):
    Path(name).write_text(text)
    return read_list(name)


def pins(listed):
    return {package.name: package.version for package in listed.packages}


def git(*arguments):
    who = ["-c", "user.name=a", "-c", "user.email=a@example.org"]
    subprocess.run(["git", *who, *arguments], check=True, capture_output=True)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_a_freeze_keeps_every_form_of_line(encoding, newline):
    Path("env.txt").write_text((CASES / "freeze.txt").read_text(), encoding, newline=newline)
    listed = read_list("env.txt")
    wheel = FromUrl("https://example.org/flash_attn-2.7.0%2Bcu12-cp311-cp311-linux_x86_64.whl")
    assert listed.packages == (
        Listed("torch", "2.5.1+cu121", hashes=frozenset({"aa", "bb"})),
        Listed("old-thing", "1!2.0"),
        Listed("requests", "2.32.3", extras=("socks",)),
        Listed("tomli", "2.0.1", marker='python_version < "3.11"'),
        Listed("apex", source=FromGit("ssh://git@example.org/apex.git", "feature/x", "python")),
        Listed("my-tool", source=FromGit("https://example.org/tool.git", "0123abc")),
        Listed("flash-attn", "2.7.0+cu12", hashes=frozenset({"cc"}), source=wheel),
    )
    assert listed.index == "https://example.org/simple"
    assert listed.extra_indexes == ("https://example.org/whl/cu121",)
    assert (listed.is_resolved, listed.unread) == (True, ())


def test_includes_constraints_paths_and_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "secret")
    Path("sub").mkdir()
    Path("sub/base.txt").write_text("numpy>=1.26\n-c limits.txt\n-r ../env.txt\n-f wheels\n")
    Path("sub/limits.txt").write_text("scipy<1.14\n")
    Path("pyproject.toml").write_text('[project]\nname = "My.App"\n')
    listed = read("-r sub/base.txt\n-e .[test]\n-i https://me:${TOKEN}@example.org/simple\n")
    assert listed.packages == (
        Listed("numpy", specifier=">=1.26"),
        Listed("my-app", extras=("test",), source=FromPath(tmp_path)),
    )
    assert (listed.constraints, listed.is_resolved) == (("scipy<1.14",), False)
    assert listed.links == (str(tmp_path / "sub/wheels"),)
    assert listed.index == "https://me:secret@example.org/simple"
    assert "secret" not in repr(listed)


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("mkl-fft @ file:///croot/mkl_fft_1695058164594/work", "conda installed it"),
        ("-r absent.txt", "does not exist"),
        ("-e ./absent", "does not exist"),
        ("--no-binary :all:", "--no-binary is not supported"),
        ("x @ hg+https://example.org/x", "hg+https are not supported"),
        ("x @ https://example.org/${NOT_SET_ANYWHERE}.zip", "NOT_SET_ANYWHERE is not set"),
        ("scipy=1.11", "not a requirement"),
        ("apturl===0.5.2ubuntu1", "not a valid version"),
        ("python-apt==2.4.0+ubuntu1 junk", "not a requirement"),
    ],
)
def test_a_line_that_cannot_be_honoured_is_named(line, why):
    listed = read(f"six==1.16.0\n{line}\nidna==3.7\n")
    assert pins(listed) == {"six": "1.16.0", "idna": "3.7"}
    assert [(entry.what, why in entry.why) for entry in listed.unread] == [(line, True)]


def test_a_missing_wheel_gives_its_version_and_a_note():
    listed = read(
        "numpy @ file:///croot/numpy_17/work/dist/numpy-1.26.4-cp311-cp311-linux_x86_64.whl"
    )
    assert listed.packages == (Listed("numpy", "1.26.4"),)
    assert "numpy 1.26.4 is taken from the index" in listed.unread[0].why


@pytest.mark.parametrize(
    "text",
    [
        "It crashes for me. I have:\nnumpy==1.26.4\ntorch==2.4.0\nsix==1.16.0\n-i https://example.org",
        "PyTorch version: 2.4.0\nVersions of relevant libraries:\n[pip3] numpy==1.26.4\n",
        'format = 1\n[stack]\ntorch = "2.4.0"\n',
        '{"format": 1, "stack": {"python": "3.11"}, "packages": {}}',
        "It fails with this file:\ndependencies:\n  - numpy\n",
        "",
    ],
)
def test_other_text_is_not_a_list(text):
    assert read(text) is None


@pytest.mark.parametrize(
    "text",
    [
        "Using Python 3.11 environment at: v\nPackage Version\n------- -------\nPyYAML  6.0.1\n",
        "Package Version Build\n------- ------- -----\nPyYAML  6.0.1   1\n",
        '[{"name": "PyYAML", "version": "6.0.1"}]\n\n[notice] A new release of pip is available\n',
    ],
)
def test_pip_list(text):
    assert read(text).packages == (Listed("pyyaml", "6.0.1"),)


def test_a_revision_reads_its_own_includes_relative_to_the_current_folder(monkeypatch):
    git("init")
    Path("sub").mkdir()
    Path("base.txt").write_text("six==1.15.0\n", "utf-16")
    Path("sub/env.txt").write_text("-r ../base.txt\n")
    git("add", ".")
    git("commit", "-m", "First")
    Path("base.txt").write_text("six==1.16.0\n")
    monkeypatch.chdir("sub")
    assert pins(read_list("HEAD:env.txt")) == {"six": "1.15.0"}
    assert pins(read_list("env.txt")) == {"six": "1.16.0"}
    assert pins(read("idna==3.7", "HEAD:env.txt")) == {"idna": "3.7"}
    with pytest.raises(UsageError, match="has no revision 'v9'"):
        read_list("v9:env.txt")
    with pytest.raises(UsageError, match=r"no file new\.txt at the revision HEAD"):
        read_list("HEAD:new.txt")


def test_missing_and_binary_files_are_refused():
    Path("blob").write_bytes(b"a\0b")
    for name, cause in (("absent.txt", "does not exist"), ("blob", "binary"), (".", "a folder")):
        with pytest.raises(UsageError, match=cause):
            read_list(name)


def test_spellings():
    Path("a=b").touch()
    for text in (".", "a=b", "v1.2:uv.lock", "HEAD~2:sub/env.txt"):
        assert is_list_spelling(text), text
    for text in (
        "",
        "torch=2.4",
        "image=ubuntu:22.04",
        "https://example.org/x",
        "2025-03-01T10:30",
    ):
        assert not is_list_spelling(text), text


def test_the_block_of_a_script():
    script = Path("repro.py")
    script.write_text("import os\n")
    assert script_list(script) is None
    block = """\
requires-python = ">=3.10"
dependencies = ["numpy<2", "torch", "tool"]
[tool.uv]
exclude-newer = "2025-01-01"
index = [{ name = "cpu", url = "https://example.org/cpu", explicit = true }]
[tool.uv.sources]
torch = [{ index = "cpu", marker = "sys_platform == 'linux'" }]
tool = { git = "https://example.org/tool", tag = "v1" }
"""
    script.write_text("".join(f"# {line}\n" for line in ["/// script", *block.splitlines(), "///"]))
    listed = script_list(script)
    assert listed.packages == (
        Listed("numpy", specifier="<2"),
        Listed("torch", index="https://example.org/cpu"),
        Listed("tool", source=FromGit("https://example.org/tool", "v1")),
    )
    assert (listed.requires_python, listed.is_resolved) == (">=3.10", False)
    assert [entry.what for entry in listed.unread] == ["tool.uv.exclude-newer"]
    script.write_text("# /// script\n# dependencies = [\n# ///\n")
    with pytest.raises(UsageError, match="not a valid block"):
        script_list(script)


def test_colours_are_ignored_and_a_failed_export_is_no_environment():
    assert pins(read("\x1b[1msix\x1b[0m==1.16.0\n")) == {"six": "1.16.0"}
    assert read("", "requirements.txt") is None
