"""Cells with conda packages, which are small real ones from conda-forge."""

from driver import BARE, locked

HERE = "--runtime=process"
FILE = "channels: [conda-forge]\ndependencies:\n  - python=3.11\n  - {}\n"
WHERE = "import importlib.metadata as m\nassert m.distribution({!r}).read_text('INSTALLER') != 'uv'"


def in_conda(cell):
    return {package["name"]: package["version"] for package in cell["lock"]["conda"]}


def test_a_conda_file_gets_conda_s_builds_and_its_pip_section_uses_them(tm, index, runtime):
    index.add("app", "1.0", code="import six", requires=["six"])
    tm.write("environment.yml", FILE.format("six=1.16.0") + "  - pip:\n    - app\n")
    tm.write("w.py", f"import app, six\nassert six.__version__ == '1.16.0'\n{WHERE.format('six')}")
    result = tm.result("w.py", "-a", "environment.yml", runtime)
    assert (in_conda(result)["six"], locked(result)) == ("1.16.0", {"app": "1.0"})
    assert tm.repeated(result)["lock"] == result["lock"]


def test_a_package_axis_moves_conda_s_build_and_brings_no_wheel(tm):
    tm.write("environment.yml", FILE.format("six=1.16.0"))
    cells = tm.cells("-a", "environment.yml", "-a", "pkg.six=1.17.0")
    assert [(in_conda(cell)["six"], locked(cell)) for cell in cells] == [("1.17.0", {})]


def test_a_program_comes_from_conda(tm):
    assert tm.result("--run", "jq --version", *BARE, "--conda", "jq", HERE)["status"] == "pass"


def test_a_conda_axis_has_one_cell_for_each_version(tm):
    cells = tm.cells(*BARE, "-a", "conda.jq=1.6,1.7")
    assert [in_conda(cell)["jq"][:3] for cell in cells] == ["1.6", "1.7"]
    assert "jq 0.0.1" in tm.refusal("plan", "--run=true", *BARE, "-a", "conda.jq=0.0.1")


def test_a_channel_that_cannot_be_reached_is_named(tm):
    tm.write("environment.yml", FILE.format("six").replace("[conda-forge]", "[pytorch]"))
    message = tm.refusal("plan", "--run=true", "-a", "environment.yml", code=3)
    assert "cannot reach the conda channel pytorch" in message


def test_a_package_axis_beside_a_conda_axis_is_a_wheel_on_top(tm):
    tm.write("w.py", "import six\nassert six.__version__ == '1.17.0'")
    result = tm.result("w.py", *BARE, "-a", "conda.six=1.16.0", "-a", "pkg.six=1.17.0", HERE)
    assert (in_conda(result)["six"], locked(result)) == ("1.16.0", {"six": "1.17.0"})


def test_our_own_lock_keeps_its_conda_packages_under_an_axis(tm):
    result = tm.result("--run=true", *BARE, "--conda=jq", HERE)
    tm.write("saved.json", tm("show", result["id"], "--lock").stdout)
    (cell,) = tm.cells("-a", "saved.json", "-a", "pkg.six=1.17.0")
    assert (in_conda(cell), locked(cell)) == (in_conda(result), {"six": "1.17.0"})
