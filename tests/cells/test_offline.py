"""`fetch`, and then the same command with no network."""

import contextlib
import datetime
import os
import shlex
import time

import pytest
import rattler
from driver import BARE, culprits, locked, statuses
from isolation import cut_off, files_with
from loopback_relay import Relay
from repositories import Repository

PROCESS = "--runtime=process"
ENDS = ("--good=torch=2.0.0", "--bad=torch=2.2.0")


def history(index):
    """NumPy drops a name between two releases of torch. No other test has these very files."""
    salt = f"# {index.url}\n"
    for version, date in (
        ("1.0.0", "2019-01-01"),
        ("2.0.0", "2021-06-01"),
        ("2.1.0", "2021-07-01"),
    ):
        index.add("numpy", version, date, code=salt + ("" if version > "2" else "float_ = float"))
    index.add("setuptools", "1.0.0", "2019-01-01")
    for minor, date in enumerate(("2020-01-01", "2021-01-01", "2022-01-01")):
        index.add_torch(f"2.{minor}.0", date, code=salt)


@pytest.mark.acceptance
def test_a_bisect_with_a_passenger_and_a_matrix_run_with_only_loopback(tm, index):
    history(index)
    tm.write("my.py", "import numpy, torch\nnumpy.float_")
    fetched = tm.json("fetch", "my.py", *ENDS, "--min-rate=0.5")
    labels = {layer["label"] for layer in fetched["layers"]}
    assert {"torch 2.1.0", "numpy 2.0.0", "compilers"} <= labels
    assert (fetched["missing"], fetched["size"] > fetched["download"] > 0) == ([], True)
    cut_off(tm, index)
    answer = tm.json("bisect", "my.py", *ENDS, PROCESS, "--offline")
    assert (answer["verdict"], answer["cleared"]) == ("found", ["torch"])
    assert culprits(answer) == [("pkg.numpy", "1.0.0", "2.0.0")]
    # The fetch has resolved neither of these stacks.
    tm.env["TORCHMATRIX_OFFLINE"] = "1"
    matrix = ("my.py", PROCESS, "-atorch=2.0.0", "-apkg.numpy=1.0.0,2.0.0")
    assert statuses(tm.results(*matrix, code=1)) == ["pass", "fail"]


def test_what_is_missing_is_named_and_nothing_is_blamed_or_asked_for(tm, index):
    history(index)
    tm.write("my.py", "import numpy, torch\nnumpy.float_")
    tm("fetch", "my.py", "-atorch=2.0.0,2.2.0")
    tm("plan", "my.py", "-atorch=2.1.0")
    index.asked.clear()
    arguments = ("my.py", PROCESS, "-atorch=2.0.0,2.1.0")
    there, missing = tm.results(*arguments, "--offline", code=3)
    assert (there["status"], missing["status"], missing["kind"]) == ("pass", "error", "not-fetched")
    assert "not fetched: torch 2.1.0 (" in missing["reason"]
    assert "torch 2.3" in tm.refusal("run", "my.py", "-atorch=2.3", "--offline", code=3)
    tm.write("other.py", "import torch\nassert torch.__version__ < '2.1'")
    held = ("-apkg.numpy=1.0.0", "-apython=3.11", PROCESS, "--offline")
    answer = tm.json("bisect", "other.py", *ENDS, *held, code=3)
    assert (answer["verdict"], list(answer["untested"])) == ("range", ["2.1.0"])
    assert index.asked == []
    tip = shlex.split(missing["reason"].rpartition("run: ")[2].removesuffix(")"))
    assert "torch" in tm(*tip[1:]).stdout
    assert "It can run with --offline" in tm("fetch", *arguments, "--offline").stdout


def test_a_bisect_tries_the_torches_in_the_cache_first_and_steps_around_the_rest(tm, index):
    for patch in range(16):
        index.add_torch(f"0.9.{patch}", code=f"assert {patch} < 13 # {index.url}")
    arguments = ("--run=python -c 'import torch'", "-apython=3.11", PROCESS)
    ends = ("--good=torch=0.9.0", "--bad=torch=0.9.15", "--offline")
    tm("fetch", *arguments, "-atorch=0.9.0,0.9.15")
    answer = tm.json("bisect", *arguments, *ends, code=3)
    assert (answer["verdict"], len(answer["untested"])) == ("range", 14)
    tm("fetch", *arguments, "-atorch=0.9.12,0.9.13")
    answer = tm.json("bisect", *arguments, *ends, "--fresh", code=3)
    assert (answer["verdict"], culprits(answer)) == ("found", [("torch", "0.9.12", "0.9.13")])
    assert min(int(each["stack"]["torch"][4:]) for each in answer["results"]) == 12
    # These stand-ins are small enough to be sampled for a later fix.
    assert list(answer["culprits"][0]["unjudged_samples"]) == ["0.9.14"]
    report = " ".join(tm("report").stdout.split())
    assert ("Not judged: 0.9.14" in report, "all have the failure" in report) == (True, False)
    assert "the metadata of torch==0.9.14 for Python 3.11" in report


def test_a_mixture_that_was_not_fetched_leaves_a_bisect_open(tm, index):
    """Only `dep` is at fault. Mixed with the other end's `lib`, it needs a package more."""
    index.add("glue", "1.0", code=f"# {index.url}")
    for own, other in (("1", "2"), ("2", "1")):
        index.add(
            "dep", f"{own}.0", code=f"assert {own} == 1", requires=[f"glue; extra=='x{other}'"]
        )
        index.add("lib", f"{own}.0", requires=[f"dep[x{own}]"])
    arguments = ("--run=python -c 'import dep'", *BARE, "-apython=3.11", PROCESS)
    for version in ("1.0", "2.0"):
        tm("fetch", *arguments, f"-apkg.lib={version}", f"-apkg.dep={version}")
    ends = ("--good=pkg.lib=1.0", "--good=pkg.dep=1.0", "--bad=pkg.lib=2.0", "--bad=pkg.dep=2.0")
    answer = tm.json("bisect", *arguments, *ends, "--offline", code=3)
    assert (answer["verdict"], answer["culprits"], answer["cleared"]) == ("inconclusive", [], [])
    assert ("not fetched" in answer["reason"], "glue" in answer["reason"]) == (True, True)


def test_an_older_release_in_the_cache_is_not_taken_for_the_newest(tm, index):
    for version in ("1.0", "2.0"):
        index.add("dep", version)
    index.add("top", "1.0", requires=["dep"])
    tm.cells(*BARE, "--requires=top", "--requires=dep==1.0")
    offline = ("plan", "--run=true", *BARE, "--offline")
    assert "a release of dep" in tm.refusal(*offline, "--requires=top", code=3)
    (cell,) = tm.cells(*BARE, "--offline", "--requires=top", "--requires=dep<2")
    assert locked(cell) == {"top": "1.0", "dep": "1.0"}


def test_an_upgrade_is_fetched_for_gpus_that_this_host_lacks(tm, index):
    history(index)
    arguments = ("--run=true", "--gpus=8", "--device=gpu", "--from=torch=2.0.0", "--to=torch=2.2.0")

    def torches(*more):
        layers = tm.json("fetch", *arguments, *more)["layers"]
        return sorted(each["label"][6:] for each in layers if each["label"].startswith("torch "))

    assert torches() == ["2.0.0", "2.2.0"]
    assert torches("--bisect") == ["2.0.0", "2.1.0", "2.2.0"]
    cut_off(tm, index)
    on_cpu = ("--run=true", *arguments[-2:], PROCESS, "--repeat=1", "--offline")
    assert tm.json("upgrade", *on_cpu)["verdict"] == "safe"


def test_a_nightly_of_a_later_day_is_missing_and_not_incompatible(tm, index, torch_index):
    index.add_torch("2.0.0")
    torch_index.add_build("2.1.0.dev20210301", "cu124", code=f"# {index.url}")
    tm("fetch", "--run=true", "-atorch=2.1.0.dev20210301", "-acuda=12.4")
    torch_index.asked.clear()
    offline = ("--run=true", "-acuda=12.4", "--offline")
    tm("fetch", *offline, "-atorch=2.1.0.dev20210301")
    later = tm.refusal("plan", *offline, "-atorch=9.0.0.dev20990101", code=3)
    assert ("not fetched: the nightly 9.0.0.dev20990101" in later, torch_index.asked) == (True, [])


def test_a_fetch_that_cannot_fit_downloads_nothing(tm, index):
    index.add("dep", "1.0", code=f"# {index.url}")
    tm.env["TORCHMATRIX_CACHE_BUDGET"] = "1M"
    message = tm.refusal("fetch", "--run=true", *BARE, "--requires=dep")
    assert "its budget is 1 MiB" in message
    assert "TORCHMATRIX_CACHE_BUDGET=1G" in message


def test_a_repository_and_its_submodule_are_gathered(tm):
    inner, outer = (Repository(tm.folder.parent / name) for name in ("inner", "ext"))
    inner.commit("Inner", {"part.py": f"N = {str(tm.folder.parent)!r}"})
    outer.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", "../inner", "ext/inner")
    outer.commit("Outer", {"ext/__init__.py": "from .inner.part import N"})
    # git reads them from the disk, but to torchmatrix they are on a server.
    server = f"http://127.0.0.1:9{tm.folder.parent}/"
    tm.env |= {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_VALUE_0": server}
    tm.env["GIT_CONFIG_KEY_0"] = f"url.{tm.folder.parent}/.insteadOf"
    arguments = ("--run=python -c 'import ext'", *BARE, PROCESS, f"--git=ext={server}ext")
    tm("fetch", *arguments, "-agit.ext=master")
    for repository in (inner, outer):
        repository.folder.rename(f"{repository.folder}.gone")
    assert tm.result(*arguments, "-agit.ext=master", "--offline")["status"] == "pass"
    assert "not fetched: v9 of" in tm.refusal(
        "run", *arguments, "-agit.ext=v9", "--offline", code=3
    )


def test_private_mirrors_fill_an_empty_cache_that_serves_a_month_later(tm, index, tmp_path):
    cache, real = tmp_path / "cache", rattler.Channel("conda-forge").base_url
    index.add("dep", "1.0")
    index.password = "hunter2"
    tm.env["TORCHMATRIX_INDEX"] = index.url.replace("//", "//user:hunter2@")
    root = "/t/hunter2-token/conda-forge/"

    def route(path):
        return real + path.removeprefix(root) if path.startswith(root) else None

    with contextlib.closing(Relay(route, "me:hunter2")) as mirror:
        alias = f"channel_alias: http://me:hunter2@{mirror.address}/t/hunter2-token"
        tm.env |= {"TORCHMATRIX_CACHE": str(cache), "CONDARC": str(tm.write("../condarc", alias))}
        arguments = ("--run=python -c 'import dep'", *BARE, PROCESS, "--requires=dep")
        assert "not fetched" in tm.refusal("run", *arguments, "--offline", code=3)
        assert mirror.asked == []
        tm("fetch", *arguments)
    assert any("/linux-64/python-3" in path for path in mirror.asked)
    then = time.time() - 30 * 86400
    for path in (cache / "metadata").rglob("*"):
        os.utime(path, (then, then), follow_symlinks=False)
    cut_off(tm, index)
    # The node has no password for the index, and no room to spare.
    tm.env |= {"TORCHMATRIX_INDEX": index.url, "TORCHMATRIX_CACHE_BUDGET": "1M"}
    tm("run", "--run=true", *BARE, PROCESS, "--offline")
    result = tm.result(*arguments, "--offline")
    day = datetime.datetime.fromtimestamp(then, datetime.UTC).date()
    assert (result["status"], result["as_of"]) == ("pass", str(day))
    assert files_with("hunter2", cache, tm.folder) == []
