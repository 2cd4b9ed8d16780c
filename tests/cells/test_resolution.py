"""What `plan` resolves, against an index whose dates and wheels the tests control."""

import json

import pytest
from driver import locked, statuses


def linux(python, glibc=17):
    return f"cp{python}-cp{python}-manylinux_2_{glibc}_x86_64"


@pytest.fixture
def history(index):
    index.add("numpy", "1.0.0", "2020-01-01")
    index.add("numpy", "1.1.0", "2021-01-08")
    index.add("numpy", "1.2.0", "2021-01-09")
    index.add("numpy", "2.0.0", "2023-01-01", requires=["helper"])
    index.add("helper", "1.0", "2022-12-01")
    index.add("helper", "2.0", "2024-01-01")
    index.add("setuptools", "1.0.0", "2020-01-01")
    index.add("setuptools", "2.0.0", "2022-01-01")
    index.add_torch("1.0.0", "2021-01-01")
    return index


def test_dependencies_are_of_torchs_release_plus_seven_days(tm, history):
    (cell,) = tm.cells()
    assert locked(cell) == {"torch": "1.0.0", "numpy": "1.1.0", "setuptools": "1.0.0"}
    assert (cell["as_of"], cell["stack"]["glibc"]) == ("2021-01-08", "2.28")
    assert "://" not in json.dumps(cell)


@pytest.mark.parametrize(("as_of", "numpy"), [("2020-06-01", "1.0.0"), ("today", "2.0.0")])
def test_as_of_overrides_the_date(tm, history, as_of, numpy):
    assert locked(tm.cells("--as-of", as_of)[0])["numpy"] == numpy


@pytest.mark.parametrize("pin", [("-a", "pkg.numpy=2.0"), ("--requires", "numpy>=2")])
def test_a_newer_pin_brings_what_it_needs_and_moves_nothing_else(tm, history, pin):
    (cell,) = tm.cells(*pin)
    assert locked(cell) == {
        "torch": "1.0.0",
        "numpy": "2.0.0",
        "helper": "1.0",
        "setuptools": "1.0.0",
    }
    assert cell["lock"]["late"] == ["helper", "numpy"]


def test_an_index_with_no_dates_resolves_as_of_today_and_says_so(tm, history):
    history.dates = False
    (cell,) = tm.cells()
    assert (locked(cell)["numpy"], cell["lock"]["policy"]) == (
        "2.0.0",
        "today, since the index has no dates",
    )


def test_a_companion_can_be_left_out(tm, history):
    assert sorted(locked(tm.cells("-a", "pkg.numpy=none")[0])) == ["setuptools", "torch"]


def test_a_wheel_that_arrived_weeks_late_is_the_one_installed(tm, history):
    history.add_torch("1.0.0", "2021-03-01", build="3")
    (cell,) = tm.cells()
    assert "torch-1.0.0-3-py3-none-any.whl" in [p["file"] for p in cell["lock"]["packages"]]
    assert cell["as_of"] == "2021-01-08"


def test_a_release_is_known_as_soon_as_it_is_asked_for(tm, history):
    assert "nearest: 1.0.0" in tm.refusal("plan", "--run", "true", "-a", "torch=1.1.0")
    history.add_torch("1.1.0")
    assert tm.cells("-a", "torch=1.1.0")[0]["status"] == "planned"


def test_ranges_excludes_and_includes(tm, index):
    for version in ("1.0.0", "1.0.1", "1.1.0", "2.0.0"):
        index.add_torch(version)
    tm.write(
        "matrix.toml",
        """
        axes = { torch = ">=1", glibc = ["2.17", "2.28"] }
        exclude = [{ torch = "1.1", glibc = "<2.28" }, { torch = "2", pkg.numpy = "<2" }]
        include = [{ torch = "latest", glibc = "2.17" }]
        """,
    )
    cells = tm.cells("-c", "matrix.toml")
    assert [(c["asked"]["torch"], c["stack"]["torch"], c["stack"]["glibc"]) for c in cells] == [
        (">=1", "1.0.1", "2.17"),
        (">=1", "1.0.1", "2.28"),
        (">=1", "1.1.0", "2.28"),
        ("latest", "2.0.0", "2.17"),
    ]


def test_cells_that_differ_only_in_glibc_share_a_lock(tm, index):
    index.add("numpy", "1.0.0", tag=linux(311))
    index.add("numpy", "1.1.0", tag=linux(311, 28))
    index.add_source("numpy", "1.1.0", {"setup.py": "raise SystemExit('never built')"})
    index.add_torch("1.0.0")
    assert [locked(c)["numpy"] for c in tm.cells("-a", "glibc=2.28,2.17")] == ["1.0.0", "1.0.0"]
    assert locked(tm.cells("-a", "glibc=2.28")[0])["numpy"] == "1.1.0"


def test_the_defaults_follow_the_wheels(tm, index):
    for python in (38, 39, 310):
        index.add_torch("1.0.0", tag=linux(python, 34))
    (cell,) = tm.cells()
    assert (cell["stack"]["glibc"], cell["stack"]["python"][:4]) == ("2.34", "3.9.")


def test_what_cannot_be_installed_says_why(tm, index):
    index.add("nvidia-cudnn-cu12", "9.5.1.17")
    index.add("nvidia-cudnn-cu11", "8.5.0.96")
    index.add("floor", "1.0", tag=linux(311, 28))
    index.add_torch("1.0.0", tag=linux(311, 28))
    index.add_torch("2.0.0", requires=["floor==1.0", "nvidia-cudnn-cu12==9.5.1.17", "numpy>=1"])
    index.add("numpy", "0.9")

    def reason(*values):
        (cell,) = tm.cells(*(f"-a{value}" for value in values))
        assert cell["status"] == "incompatible"
        return cell["reason"]

    assert reason("torch=1", "glibc=2.17") == "torch 1.0.0 needs glibc 2.28"
    assert reason("torch=2", "glibc=2.17", "python=3.11") == "floor 1.0 needs glibc 2.28"
    assert reason("torch=1", "python=3.9") == "torch 1.0.0 needs Python 3.11"
    assert "torch 1.0.0 has cuDNN built in, linked statically" in reason("torch=1", "cudnn=9.5")
    assert "nvidia-cudnn-cu12, which has no release 8.5" in reason("torch=2", "cudnn=8.5")
    assert "depends on numpy>=1" in reason("torch=2", "pkg.numpy=0.9")


def test_a_swap_overrides_torchs_own_pin(tm, index):
    index.add("nvidia-cudnn-cu12", "9.1.0.70")
    index.add("nvidia-cudnn-cu12", "9.5.1.17", "2024-01-01")
    index.add_torch("2.0.0", requires=["nvidia-cudnn-cu12==9.1.0.70"])
    cells = tm.cells("-a", "cudnn=bundled,9.5")
    assert [locked(cell)["nvidia-cudnn-cu12"] for cell in cells] == ["9.1.0.70", "9.5.1.17"]


def test_a_lock_is_replayed_whatever_has_been_released_since(tm, index):
    index.add("dep", "1.0")
    script = ("--run", "python -c 'import dep; assert dep.__version__ == \"1.0\"'")
    arguments = (*script, "-a", "torch=none", "--requires", "dep", "--refresh")
    first = tm.result(*arguments)
    tm.write("../lock.json", tm("show", "--lock").stdout)
    index.add("dep", "2.0")
    assert statuses(tm.results(*arguments, code=1)) == ["fail"]
    for name in (first["lock"]["id"], "../lock.json"):
        assert tm.result(*arguments, "--lock", name, "--fresh")["lock"] == first["lock"]
    assert "contradicts" in tm.refusal("run", *arguments, "--lock", "../lock.json", "-apython=3.8")
    index.add("other", "1.0")
    for requirement in ("dep>=2", "other"):
        refusal = tm.refusal("run", *arguments, "--lock=../lock.json", "--requires", requirement)
        assert f"{requirement} contradicts" in refusal


def test_a_release_for_other_platforms_is_passed_over_or_incompatible(tm, index):
    for name in ("nvidia-cudnn-cu12", "dep"):
        index.add(name, "9.0.0.312")
        index.add(name, "9.0.0.312.post1", tag="py3-none-win_amd64")
        index.add(name, "9.1.0.70", tag="py3-none-win_amd64")
    index.add_torch("2.0.0", requires=["nvidia-cudnn-cu12==9.0.0.312"])
    for axis in ("cudnn", "pkg.dep"):
        linux, windows = tm.cells("-a", f"{axis}=9.0,9.1")
        assert linux["stack"][axis] == "9.0.0.312"
        assert "has no wheel for x86-64 Linux" in windows["reason"]


def test_plan_counts_what_is_missing_and_installs_nothing(tm, index):
    index.add("dep", "1.0", code=f"# {index.url}")
    arguments = ("--run", "true", "-a", "torch=none")
    tm("run", *arguments)
    size = len(index.files["dep-1.0-py3-none-any.whl"])
    for _ in range(2):
        assert tm.json("plan", *arguments, "--requires", "dep")["download"] == size
    tm("run", *arguments, "--requires", "dep")
    assert tm.json("plan", *arguments, "--requires", "dep")["download"] == 0
