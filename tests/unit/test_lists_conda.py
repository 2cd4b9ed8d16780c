"""Conda's files and listings, and the folders of environments."""

import json
from pathlib import Path

import pytest

from torchmatrix.environments.lists import read_list
from torchmatrix.model.package_list import CondaListed, FromGit, Listed
from torchmatrix.util.errors import UsageError

CASES = Path(__file__).parents[1] / "cases/lists"
PYTHON = "python ==3.11.9 hb806964_0_cpython"


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)
    return name


def test_an_export_is_exact():
    listed = read_list(str(CASES / "export.yml"))
    assert listed.conda[1:] == (
        CondaListed("python", PYTHON, "3.11.9"),
        CondaListed("pytorch", "pytorch ==2.4.0 py3.11_cpu_0", "2.4.0", "pytorch"),
        CondaListed("tzdata", "tzdata ==2024a", "2024a"),
    )
    assert listed.packages == (Listed("einops", "0.8.0"),)
    assert listed.channels == ("pytorch", "conda-forge")
    assert (listed.python, listed.is_resolved, listed.unread) == ("3.11.9", True, ())


def test_a_written_environment_keeps_its_ranges():
    write("more.txt", "einops\n")
    text = "dependencies: [python >= 3.10, pytorch=2.4, pip: [-r more.txt]]\nvariables: {A: b}\n"
    listed = read_list(write("environment.yml", text))
    assert listed.conda[1] == CondaListed("pytorch", "pytorch=2.4")
    assert (listed.python, listed.requires_python, listed.is_resolved) == (None, ">=3.10", False)
    assert listed.packages == (Listed("einops"),)
    assert [entry.what for entry in listed.unread] == ["variables:"]


def test_the_table_and_the_export_agree():
    table = read_list(str(CASES / "conda-list.txt"))
    text = "einops=0.8.0=pypi_0\nmkl=2023.1.0=h213fc3f_46344\npython=3.11.9=hb806964_0_cpython\n"
    for listed in (table, read_list(write("env.txt", text))):
        assert [p.spec for p in listed.conda] == ["mkl ==2023.1.0 h213fc3f_46344", PYTHON]
        assert (listed.packages, listed.python) == ((Listed("einops", "0.8.0"),), "3.11.9")
    assert [package.channel for package in table.conda] == ["defaults", "conda-forge"]


def test_an_explicit_list():
    text = "@EXPLICIT\nhttps://example.org/main/linux-64/libstdcxx-ng-13.2.0-h7e041cc_5.conda#ab\n"
    listed = read_list(write("env.txt", text))
    spec = "libstdcxx-ng ==13.2.0 h7e041cc_5"
    assert listed.conda == (
        CondaListed("libstdcxx-ng", spec, "13.2.0", "https://example.org/main"),
    )
    assert listed.channels == ("https://example.org/main",)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "@EXPLICIT\nhttps://example.org/c/osx-arm64/a-1-0.conda\n", "osx-arm64"),
        ("a.txt", "# platform: win-64\nzlib=1.2=h0\n", "win-64"),
        ("a.yml", "dependencies:\n- libcxx=14.0.6=h848a8c0_0\n", "macOS"),
        ("a.yml", "dependencies:\n- [numpy\n", "not a valid conda environment file"),
    ],
)
def test_a_file_that_cannot_be_used_gets_its_cause(name, text, cause):
    with pytest.raises(UsageError, match=cause):
        read_list(write(name, text))


def test_the_folder_of_an_environment():
    site = "env/lib/python3.11/site-packages"
    for name in ("numpy", "six", "tool"):
        write(f"{site}/{name}-1.0.dist-info/METADATA", f"Name: {name}\nVersion: 1.0\n")
    origin = {"url": "https://example.org/tool", "vcs_info": {"vcs": "git", "commit_id": "abc"}}
    write(f"{site}/tool-1.0.dist-info/direct_url.json", json.dumps(origin))
    write(f"{site}/~orch-2.0.dist-info/RECORD", "")
    write("env/pyvenv.cfg", "version_info = 3.11.9.final.0\n")
    assert [package.name for package in read_list("env").packages] == ["numpy", "six", "tool"]
    record = {"name": "numpy", "version": "1.0", "build": "py311_0"}
    record["url"] = "https://example.org/main/linux-64/numpy-1.0-py311_0.conda"
    record["files"] = ["lib/python3.11/site-packages/numpy-1.0.dist-info/METADATA"]
    write("env/conda-meta/numpy-1.0-py311_0.json", json.dumps(record))
    listed = read_list("env")
    tool = Listed("tool", "1.0", source=FromGit("https://example.org/tool", "abc"))
    assert (listed.packages, listed.python) == ((Listed("six", "1.0"), tool), "3.11.9")
    assert listed.conda == (
        CondaListed("numpy", "numpy ==1.0 py311_0", "1.0", "https://example.org/main"),
    )
    assert [entry.what for entry in listed.unread] == ["~orch-2.0.dist-info"]
