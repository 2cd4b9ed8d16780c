"""Bisecting between whole environments: two freezes, two dates, or a bad environment alone."""

import pytest
from driver import BARE, culprits
from repositories import Repository

HERE = "--runtime=process"
FILES = ("--good", "a.txt", "--bad", "b.txt", HERE)


def line(index, name, count, code="", day=1, **options):
    """Releases 1.0 to `count`.0, one a month, each with its number as V."""
    for number in range(1, count + 1):
        date = f"2023-{number:02}-{day:02}"
        index.add(name, f"{number}.0", date, code=f"V = {number}\n{code}", **options)


def freeze(tm, name, **versions):
    tm.write(name, "".join(f"{package}=={number}.0\n" for package, number in versions.items()))


def crowd(index):
    """Six harmless packages that all move, each on a day of its own."""
    names = [f"other{number}" for number in range(6)]
    for day, name in enumerate(names, 2):
        line(index, name, 8, day=day)
    return names


def test_a_package_that_came_is_a_candidate(tm, index):
    for name, count in (("alpha", 3), ("beta", 3), ("plug", 1)):
        line(index, name, count)
    freeze(tm, "a.txt", alpha=1, beta=1)
    freeze(tm, "b.txt", alpha=3, beta=2, plug=1)
    tm.write("w.py", "import importlib.util\nassert not importlib.util.find_spec('pl' + 'ug')")
    answer = tm.json("bisect", "w.py", *FILES)
    assert culprits(answer) == [("pkg.plug", "none", "1.0")]
    assert answer["way_out"]["constraints"] == ["# pip uninstall plug"]


def test_the_package_of_the_traceback_is_tried_first_and_the_way_out_is_run(tm, index):
    others = crowd(index)
    line(index, "lib", 9, code="def use():\n    assert V not in (5, 6, 7)")
    freeze(tm, "a.txt", lib=1, **dict.fromkeys(others, 1))
    freeze(tm, "b.txt", lib=7, **dict.fromkeys(others, 7))
    tm.write("w.py", "import lib\nlib.use()")
    answer = tm.json("bisect", "w.py", *FILES)
    assert culprits(answer) == [("pkg.lib", "4.0", "5.0")]
    assert {axis for probe in answer["probes"] for axis in probe["asked"]} == {
        "packages",
        "pkg.lib",
    }
    way_out = answer["way_out"]
    assert (tm.folder / way_out["file"]).read_text() == "lib==4.0\n"
    (proof,) = [result for result in answer["results"] if result["id"] == way_out["result"]]
    assert (proof["status"], proof["asked"]["packages"]) == ("pass", "b.txt")
    assert answer["later_releases"] == [
        {"axis": "pkg.lib", "version": "9.0", "mends": True, "reason": None}
    ]


@pytest.mark.parametrize("by_dates", [False, True])
@pytest.mark.acceptance
def test_with_no_lead_it_moves_through_time(tm, index, by_dates):
    others = crowd(index)
    # A release of one of them runs only with the others of about its own time.
    check = "".join(f"import {name}\n" for name in others)
    spread = f"[{', '.join(f'{name}.V' for name in others)}]"
    tm.write(
        "w.py",
        f"{check}if max({spread}) - min({spread}) > 1:\n    raise ImportError\nassert other3.V < 6",
    )
    freeze(tm, "a.txt", **dict.fromkeys(others, 1))
    freeze(tm, "b.txt", **dict.fromkeys(others, 8))
    dates = ("--good", "2023-01-20", "--bad", "2023-08-20", *BARE, HERE)
    ends = (*dates, *(f"--requires={name}" for name in others)) if by_dates else FILES
    finished = tm("bisect", "w.py", *ends, "--json")
    assert "the dates leave 1 of 6 packages" in finished.stderr
    answer = tm.json("report")
    assert (answer["verdict"], culprits(answer)) == ("found", [("pkg.other3", "5.0", "6.0")])
    assert answer["stacks"] <= 25


def test_what_a_culprit_brings_along_is_blamed_if_it_fails_without_the_culprit(tm, index):
    line(index, "dep", 4)
    for number in (1, 2, 3):
        code = "import dep\nassert dep.V < 3"
        index.add(
            "app", f"{number}.0", f"2023-0{number}-02", code=code, requires=[f"dep>={number}"]
        )
    freeze(tm, "a.txt", app=1, dep=1)
    freeze(tm, "b.txt", app=3, dep=4)
    tm.write("w.py", "import app")
    answer = tm.json("bisect", "w.py", *FILES)
    assert culprits(answer) == [("pkg.dep", "2.0", "3.0")]


def test_of_two_packages_that_need_each_other_the_later_upload_is_blamed(tm, index):
    line(index, "hub", 2, code="def get(new):\n    assert not new")
    index.add("app", "1.0", "2023-01-01", code="NEW = False", requires=["hub<2"])
    index.add("app", "2.0", "2023-06-01", code="NEW = True", requires=["hub>=2"])
    freeze(tm, "a.txt", app=1, hub=1)
    freeze(tm, "b.txt", app=2, hub=2)
    tm.write("w.py", "import app, hub\nhub.get(app.NEW)")
    answer = tm.json("bisect", "w.py", *FILES)
    assert culprits(answer) == [("pkg.app", "1.0", "2.0")]
    assert answer["culprits"][0]["moved_with"] == ["pkg.hub"]
    pins = [text for text in answer["way_out"]["constraints"] if text[0] != "#"]
    assert pins == ["app==1.0", "hub==1.0"]


@pytest.mark.acceptance
def test_two_causes_of_one_failure_are_both_found(tm, index):
    for name in ("alpha", "beta", "gamma"):
        line(index, name, 3)
    freeze(tm, "a.txt", alpha=1, beta=1, gamma=1)
    freeze(tm, "b.txt", alpha=3, beta=3, gamma=3)
    tm.write("w.py", "import alpha, gamma\nassert alpha.V < 2 and gamma.V < 3")
    answer = tm.json("bisect", "w.py", *FILES)
    assert sorted(culprits(answer)) == [("pkg.alpha", "1.0", "2.0"), ("pkg.gamma", "2.0", "3.0")]
    assert sorted(answer["way_out"]["constraints"]) == ["alpha==1.0", "gamma==2.0"]


@pytest.mark.acceptance
def test_the_way_out_also_mends_a_failure_that_was_hidden_behind_the_first(tm, index):
    for name in ("alpha", "beta"):
        line(index, name, 3)
    freeze(tm, "a.txt", alpha=1, beta=1)
    freeze(tm, "b.txt", alpha=3, beta=3)
    tm.write("w.py", "import alpha, beta\nassert alpha.V < 2\n1 / (beta.V - 3)")
    answer = tm.json("bisect", "w.py", *FILES)
    assert culprits(answer) == [("pkg.alpha", "1.0", "2.0")]
    assert answer["way_out"]["constraints"] == ["alpha==1.0", "beta==2.0"]


def test_without_a_good_end_it_goes_back_in_time(tm, index):
    line(index, "alpha", 9)
    line(index, "beta", 9)
    freeze(tm, "b.txt", alpha=9, beta=9)
    tm.write("w.py", "import alpha\nassert alpha.V < 6")
    answer = tm.json("bisect", "w.py", "--bad", "b.txt", HERE)
    assert culprits(answer) == [("pkg.alpha", "5.0", "6.0")]
    assert answer["good"]["date"] < "2023-06-01"


@pytest.mark.acceptance
def test_going_back_blames_nothing_if_nothing_ever_worked(tm, index):
    line(index, "alpha", 9)
    freeze(tm, "b.txt", alpha=9)
    tm.write("w.py", "import alpha\nassert False")
    answer = tm.json("bisect", "w.py", "--bad", "b.txt", HERE, code=1)
    assert (answer["verdict"], answer["culprits"]) == ("always-fails", [])


@pytest.mark.acceptance
def test_the_bad_end_is_today_unless_named_and_a_newer_good_end_finds_the_fix(tm, index):
    line(index, "alpha", 9)
    tm.write("broke.py", "import alpha\nassert alpha.V < 4")
    tm.write("fixed.py", "import alpha\nassert alpha.V >= 4")
    asked = ("--requires=alpha", *BARE, HERE)
    broke = tm.json("bisect", "broke.py", "--good", "2023-01-15", *asked)
    assert culprits(broke) == [("pkg.alpha", "3.0", "4.0")]
    fixed = tm.json("bisect", "fixed.py", "--good", "today", "--bad", "2023-01-15", *asked)
    assert culprits(fixed) == [("pkg.alpha", "4.0", "3.0")]
    assert fixed["culprits"][0]["direction"] == "fixed"


@pytest.mark.acceptance
def test_torch_is_one_of_the_packages_of_a_date(tm, index):
    for number in range(4):
        index.add_torch(f"2.{number}.0", f"2023-0{number + 3}-01")
    tm.write("w.py", "import torch\nassert torch.__version__ < '2.2'")
    answer = tm.json("bisect", "w.py", "--good", "2023-03-10", "--bad", "2023-07-01", HERE)
    assert culprits(answer) == [("torch", "2.1.0", "2.2.0")]


def test_a_file_at_a_revision_is_an_end(tm, index):
    line(index, "alpha", 4)
    repository = Repository(tm.folder)
    old = repository.commit(
        "change", {"env.txt": "alpha==1.0\n", "w.py": "import alpha\nassert alpha.V < 3"}
    )
    repository.commit("change", {"env.txt": "alpha==4.0\n"})
    answer = tm.json("bisect", "w.py", "--good", f"{old[:8]}:env.txt", "--bad", "env.txt", HERE)
    assert culprits(answer) == [("pkg.alpha", "2.0", "3.0")]


def test_a_package_that_went_has_to_be_installed_and_not_constrained(tm, index):
    line(index, "alpha", 1)
    line(index, "tools", 1)
    freeze(tm, "a.txt", alpha=1, tools=1)
    freeze(tm, "b.txt", alpha=1)
    tm.write("w.py", "import tools")
    answer = tm.json("bisect", "w.py", *FILES)
    assert culprits(answer) == [("pkg.tools", "1.0", "none")]
    assert answer["way_out"]["constraints"] == ["# pip install tools==1.0"]
