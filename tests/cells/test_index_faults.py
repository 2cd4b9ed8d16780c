"""An index that goes wrong gives an error and no verdict, and the next run carries on."""

import contextlib
import json
import os
import signal

import psutil
import pytest
from driver import BARE, alive, culprits, locked, statuses, wait_until
from loopback_index import LoopbackIndex

RUN = ("--run", "python -c 'import top, dep; assert dep.__version__ == \"2.0\"'", *BARE)
RUN += ("--requires=top", "--as-of=2021-01-01", "--runtime=process")


@pytest.fixture
def faulty(tm, index):
    """Were the newer dep passed over for the older one, the workload would fail."""
    index.add("top", "1.0", requires=["dep"], code=f"# {index.url}")
    for version in ("1.0", "2.0"):
        index.add("dep", version, code=f"# {index.url}")
    tm.env |= {"PIP_TIMEOUT": "1", "UV_HTTP_RETRIES": "0"}
    return index


def erred(tm):
    """Either before there is a table, or in it."""
    finished = tm("run", "--json", *RUN, code=3)
    results = json.loads(finished.stdout)["results"] if finished.stdout else []
    assert [(r["status"], r["kind"]) for r in results] in ([], [("error", "network")])


@pytest.mark.parametrize(
    ("where", "fault"),
    [
        *(("/top/", fault) for fault in (429, 500, "cut", "stall", "portal")),
        *(("/dep/", fault) for fault in (429, 500, "stall", "truncated", "portal", "blank")),
        *(("dep-2.0", fault) for fault in (404, 429, 500, "cut", "truncated", "portal", "blank")),
    ],
)
def test_while_resolving(tm, faulty, where, fault):
    faulty.faults = {where: fault}
    erred(tm)
    faulty.faults = {}
    result = tm.result(*RUN)
    assert (result["status"], locked(result)["dep"]) == ("pass", "2.0")


def test_a_package_that_seemed_not_to_exist_is_asked_for_again(tm, faulty):
    faulty.faults = {"/dep/": 404}
    assert statuses(tm.results(*RUN, code=1)) == ["incompatible"]
    faulty.faults = {}
    assert statuses(tm.results(*RUN)) == ["pass"]


def test_a_release_for_a_later_python_is_no_missing_page(tm, faulty, own_cache):
    faulty.add("dep", "3.0")
    faulty.projects["dep"][-1]["requires-python"] = ">=3.99"
    assert locked(tm.json("plan", *RUN)["cells"][0]) == {"top": "1.0", "dep": "2.0"}
    assert not [path for path in faulty.asked if "python" in path.lower()]
    assert len(list(own_cache.glob("metadata/solution-*.json"))) == 1


def test_an_older_dependent_is_not_kept_for_want_of_a_page(tm, faulty):
    faulty.add("top", "0.5")
    faulty.faults = {"/dep/": "portal"}
    erred(tm)
    faulty.faults = {"/dep/": 404}
    assert locked(tm.json("plan", *RUN)["cells"][0]) == {"top": "0.5"}
    faulty.faults = {}
    assert locked(tm.result(*RUN)) == {"top": "1.0", "dep": "2.0"}


def test_a_page_that_vanishes_during_a_bisect_is_an_outage_and_shifts_no_blame(tm, index):
    for version, date in (("1.0", "2020-01-01"), ("2.0", "2021-01-01")):
        index.add("lib", version, date, code=f"assert {version} < 2 # {index.url}")
        index.add_torch(f"{version}.0", date, requires=["lib"])
    # The index loses the page once the good end has run, which is after the bad one.
    ran = tm.folder.parent / "ran"
    tm.write("my.py", f"import lib, torch\nopen({str(ran)!r}, 'w').close()")
    index.fault_at = lambda path: 404 if "/lib/" in path and ran.exists() else None
    arguments = ("bisect", "my.py", "--good=1.0.0", "--bad=2.0.0", "--runtime=process")
    answer = tm.json(*arguments, code=3)
    assert (answer["verdict"], answer["culprits"]) == ("inconclusive", [])
    del index.fault_at
    assert culprits(tm.json(*arguments)) == [("pkg.lib", "1.0", "2.0")]


def test_a_page_that_only_the_solver_misses_is_an_outage(tm, faulty):
    faulty.add("top", "0.5")
    faulty.fault_at = lambda path: 404 if "/dep/" in path and faulty.asked.count(path) < 2 else None
    erred(tm)
    assert locked(tm.result(*RUN)) == {"top": "1.0", "dep": "2.0"}


def test_a_page_that_vanishes_from_an_extra_index_hides_no_release(tm, index):
    with contextlib.closing(LoopbackIndex()) as extra:
        for number, where in enumerate((index, extra, index), 1):
            where.add("dep", f"{number}.0", f"2020-0{number}-01", code=f"assert {number} < 2")
        tm.env["PIP_EXTRA_INDEX_URL"] = extra.url
        tm.write("my.py", "import dep")
        index.add("top", "1.0", "2019-01-01", requires=["dep"])
        arguments = ("bisect", "my.py", *BARE, "-apython=3.11", "--runtime=process")
        arguments += ("--requires=top", "--good=2020-01-20", "--bad=2020-03-20")
        # The solver gets the page for both ends, and then it is gone.
        extra.fault_at = lambda path: 404 if extra.asked.count(path) > 2 else None
        assert tm.json(*arguments, code=3)["verdict"] == "inconclusive"
        del extra.fault_at
        assert culprits(tm.json(*arguments)) == [("pkg.dep", "1.0", "2.0")]


def test_a_page_that_an_extra_index_lacked_is_asked_for_again(tm, faulty):
    with contextlib.closing(LoopbackIndex()) as extra:
        tm.env["PIP_EXTRA_INDEX_URL"] = extra.url
        every = ("plan", "--run=true", *BARE, "-apkg.dep=>=2")
        assert len(tm.json(*every)["cells"]) == 1
        extra.add("dep", "3.0")
        assert len(tm.json(*every)["cells"]) == 2


def test_an_outage_between_two_dates_is_not_reported_as_a_pass(tm, faulty):
    faulty.add("dep", "3.0", "2022-01-01", code=f"assert False # {faulty.url}")
    ran = tm.folder.parent / "ran"
    tm.write("my.py", f"import dep\nopen({str(ran)!r}, 'w').close()")
    faulty.fault_at = lambda path: 403 if path.endswith("/dep/") and ran.exists() else None
    ends = ("--good=2021-01-01", "--bad=2023-01-01", "-apython=3.11", "--runtime=process")
    answer = tm.json("bisect", "my.py", *BARE, "--requires=top", *ends, code=3)
    assert answer["verdict"] == "inconclusive"
    assert answer["reason"].startswith("It cannot tell the components apart: ")


def test_while_downloading(tm, faulty):
    tm("plan", *RUN)
    for fault in (429, "stall", "truncated"):
        faulty.faults = {"dep-2.0": fault}
        assert statuses(tm.results(*RUN, code=3)) == ["error"], fault
    faulty.faults = {}
    (name,) = (name for name in faulty.files if name.startswith("dep-2.0"))
    right = faulty.files[name]
    faulty.add("dep", "2.0", code="raise SystemExit('a whole wheel, but another')")
    assert "ash mismatch" in tm.result(*RUN, code=3)["reason"]
    faulty.files[name] = right
    assert tm.result(*RUN)["status"] == "pass"


@pytest.mark.parametrize(
    ("where", "number"),
    [("/top/", signal.SIGINT), ("dep-2.0", signal.SIGINT), ("dep-2.0", signal.SIGKILL)],
)
def test_a_signal_during_a_download_leaves_nothing_running(tm, faulty, where, number):
    if where != "/top/":
        tm("plan", *RUN)
    tm.env["PIP_TIMEOUT"], faulty.faults = "3600", {where: "stall"}
    with tm.start("run", *RUN) as process:
        try:
            wait_until(faulty.stalled.is_set)
            helpers = psutil.Process(process.pid).children(recursive=True)
            os.killpg(process.pid, number)
            assert process.wait(60) == (130 if number == signal.SIGINT else -number)
        finally:
            process.kill()
    assert bool(helpers) == (where != "/top/")
    wait_until(lambda: not alive(helpers), 30)
    faulty.faults = {}
    assert tm.result(*RUN)["status"] == "pass"
