"""A source package is built with tools that suit it, so their age is never the stack's fault."""

import pytest
from driver import BARE, locked, log_of

SYSTEM = '[build-system]\nrequires = ["maker"]\nbuild-backend = "maker"'
MAKERS = {"1": "2020-06-01", "2": "2022-06-01", "3": "2024-06-01", "4": "2025-06-01"}
SHOW = ("--run", "python -c 'import old; print(old.BUILT)'", *BARE, "--runtime=process")


@pytest.fixture
def source(index):
    """Publish the makers, and give the files of a package that only some of them can build."""
    for version, date in MAKERS.items():
        index.add_backend("maker", version, date)

    def files(able):
        recipe = f"'old', {{v: v for v in {able!r}}}[__version__]  # {index.url}"
        return {"pyproject.toml": SYSTEM, "recipe.py": recipe}

    return files


@pytest.mark.parametrize(
    ("released", "able", "flags", "used"),
    [
        ("2020-07-01", "1234", (), "1"),
        ("2015-01-01", "23", (), "2"),
        ("2024-07-01", "34", ("--as-of=2021-01-01",), "3"),
        ("2020-07-01", "4", (), "4"),
    ],
)
def test_the_oldest_tools_that_work_are_used(tm, index, source, released, able, flags, used):
    index.add_source("old", "1.0", source(able), released)
    index.add("other", "1.0")
    result = tm.result(*SHOW, "-apkg.old=1.0", "--requires=other", *flags)
    assert log_of(result) == f"{used}\n"


def test_a_package_that_only_old_tools_can_read_gets_its_dependencies(tm, index, source):
    index.add("dep", "1.0")
    index.add("optional", "1.0")
    files = source("1")
    files["requires.txt"] = "dep\noptional; extra == 'more'\nabsent; python_version < '3'"
    index.add_source("old", "1.0", files, "2020-07-01")
    (cell,) = tm.cells(*BARE, "--requires=old[more]")
    assert sorted(locked(cell)) == ["dep", "old", "optional"]


def test_a_package_that_no_tools_can_build_fails(tm, index, source):
    index.add_source("old", "1.0", source(""), "2024-07-01")
    result = tm.result(*SHOW, "--requires=old", code=1)
    assert (result["status"], result["kind"]) == ("fail", "extension-build")


def test_metadata_that_only_old_installers_read_is_not_the_stacks_failure(tm, index, source):
    index.add_source("old", "1.0", source("3") | {"requires.txt": "dep (>=3.)"}, "2024-07-01")
    result = tm.result(*SHOW, "--requires=old", code=1)
    assert (result["status"], result["kind"]) == ("skipped", "bad-metadata")


def test_tools_that_cannot_be_downloaded_are_an_error(tm, index, source):
    index.add_source("old", "1.0", source("1"), "2020-07-01")
    index.faults["maker-1"] = 404
    assert "maker" in tm.refusal("run", *SHOW, "--requires=old", code=3)


def test_a_project_gets_the_newest_tools_or_else_those_of_the_lock(tm, index, source):
    index.add("other", "1.0")
    for able, used in (("24", "4"), ("2", "2")):
        files = source(able)
        files["pyproject.toml"] += "\n[project]\nname = 'old'\nversion = '1.0'"
        for name, text in files.items():
            tm.write(f"../old/{name}", text)
        result = tm.result(*SHOW, "--requires=../old", "--requires=other", "--as-of=2022-07-01")
        assert log_of(result) == f"{used}\n"


@pytest.mark.acceptance
@pytest.mark.parametrize(
    ("name", "version", "python"),
    [("anyjson", "0.3.3", "3.11"), ("jsmin", "2.2.2", "3.11"), ("markupsafe", "1.0", "3.7")],
)
def test_real_packages_that_the_newest_setuptools_cannot_build(tm, name, version, python):
    arguments = (*BARE, f"--requires={name}=={version}", f"-apython={python}")
    module = "markupsafe._speedups" if name == "markupsafe" else name
    assert tm.result("--run", f"python -c 'import {module}'", *arguments)["status"] == "pass"


def test_a_release_with_wheels_only_for_other_pythons_is_built_as_a_last_resort(tm, index, source):
    index.add("old", "1.0", "2020-07-01", tag="cp310-cp310-manylinux2014_x86_64")
    index.add_source("old", "1.0", source("1234"), "2020-07-01")
    index.add("app", "1.0", "2020-01-01")
    index.add("app", "2.0", "2020-08-01", requires=["old"])

    def chosen(*flags):
        (cell,) = tm.cells(*BARE, *flags)
        kinds = {package["name"]: package["kind"] for package in cell["lock"]["packages"]}
        return cell["stack"]["python"][:4], kinds.get("old")

    assert chosen("--requires=old") == ("3.10", "wheel")
    assert chosen("--requires=old", "-apython=3.11") == ("3.11", "sdist")
    # On a date that was asked for, app does not go back to 1.0 to do without it.
    assert chosen("--requires=app", "--as-of=2021-01-01") == ("3.10", "wheel")
    assert chosen("--requires=app", "--as-of=2021-01-01", "-apython=3.11") == ("3.11", "sdist")
