"""What is read from a local project's pyproject.toml without running its build backend."""

import pytest
from packaging.version import Version

from torchmatrix.definition.requires import LocalProject
from torchmatrix.environments.resolve.projects import Projects, _static_metadata
from torchmatrix.environments.settings import Settings
from torchmatrix.environments.sources import Sources
from torchmatrix.util.errors import UsageError

START = "[project]\nname = 'My_Lib'\nversion = '1.0-RC1'\n"


@pytest.fixture
def read(tmp_path):
    def project(text, *extras, encoding="utf-8"):
        (tmp_path / "lib").mkdir()
        (tmp_path / "lib/pyproject.toml").write_text(text, encoding)
        sources = Sources.open(Settings(tmp_path / "cache", "", offline=True))
        projects = Projects(sources, tmp_path / "copies", ())
        return projects.get(LocalProject(tmp_path / "lib", extras))

    return project


def test_requirements_follow_extras_and_markers(read):
    project = read(
        START + "requires-python = '>=3.8, <4'\ndependencies = ['a>1']\n"
        "[project.optional-dependencies]\n"
        "Fast_GPU = [\"b; python_version < '3.9' or python_version > '3.11'\"]\n"
        "all = ['my-lib[fast-gpu]', 'c']\nempty = []\n",
        "fast.gpu",
        "empty",
        encoding="utf-8-sig",
    )

    def needed(python, *extras):
        return sorted(map(str, project.requirements(extras, Version(python))))

    assert (project.locked.name, project.locked.version) == ("my-lib", "1.0-RC1")
    assert project.requires_python == ">=3.8, <4"
    assert needed("3.8") == needed("3.10", "fast-gpu") == ["a>1"]
    assert needed("3.8", "Fast_GPU") == ["a>1", "b"]
    assert needed("3.12", "all") == ["a>1", "b", "c"]


@pytest.mark.parametrize(
    "line",
    [
        "readme = 'absent.txt'",
        "license = { file = 'absent' }",
        "license = 'MIT'\nclassifiers = ['License :: OSI Approved :: MIT License']",
        "authors = ['Someone']",
        "homepage = 'an unknown key'",
        "requires-python = '^3.8'",
        "optional-dependencies = { _private = ['b'] }",
    ],
)
def test_a_field_that_breaks_the_standard_is_left_to_the_build(read, line):
    project = read(f"{START}dependencies = ['a']\n{line}")
    assert list(map(str, project.requirements((), Version("3.11")))) == ["a"]


@pytest.mark.parametrize(
    "text",
    [
        "[build-system]",
        "not TOML",
        "project = 1",
        "[project]\nname = 'lib'",
        START + "dynamic = ['dependencies']",
        START + "dependencies = ['a >= >= 1']",
        START + "dependencies = [1]",
        START + "optional-dependencies = { x = ['a >= >= 1'] }",
    ],
)
def test_the_backend_is_asked_unless_the_file_says_everything(tmp_path, text):
    (tmp_path / "pyproject.toml").write_text(text)
    assert _static_metadata(tmp_path) is None


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_a_file_in_another_encoding_is_named(read, encoding):
    with pytest.raises(UsageError, match=r"pyproject\.toml of lib is not UTF-8"):
        read(START + "# café", encoding=encoding)
