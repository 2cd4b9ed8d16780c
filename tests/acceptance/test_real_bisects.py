"""Bisects over real releases, against boundaries that were measured on every release."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from driver import ROOT, culprits

pytestmark = pytest.mark.acceptance
CASES = ROOT / "tests/cases/regressions"
TRUTH = json.loads((CASES / "truth.json").read_text())
# Neighbours in this order share downloads.
NAMES = sorted(TRUTH, key=lambda name: [int(n) for n in TRUTH[name]["boundary"]["bad"].split(".")])


def ends(good, bad):
    return "--good", f"torch={good}", "--bad", f"torch={bad}"


@pytest.mark.parametrize("name", NAMES)
def test_a_known_regression(tm, name):
    shutil.copy(CASES / f"{name}.py", tm.folder)
    case = TRUTH[name]
    timeout = ["--timeout=20s"] if "timeout" in case["error"] else []
    answer = tm.json("bisect", f"{name}.py", *ends(**case["search"]), *timeout)
    print(tm("report").stdout)
    assert answer["verdict"] == "found"
    assert culprits(answer) == [("torch", case["boundary"]["good"], case["boundary"]["bad"])]


def test_a_release_that_was_broken_between_two_good_ones(tm):
    shutil.copy(CASES / "equal_nan_self.py", tm.folder)
    answer = tm.json("bisect", "equal_nan_self.py", *ends("2.0.1", "2.1.2"), "--all")
    print(tm("report").stdout)
    assert culprits(answer) == [("torch", "2.0.1", "2.1.0"), ("torch", "2.1.1", "2.1.0")]


def test_numpy_is_blamed_and_not_the_torch_that_brought_it(tm):
    tm.write("my.py", "import numpy, torch\ntorch.tensor([numpy.float_(1)])")
    answer = tm.json("bisect", "my.py", *ends("2.2.2", "2.5.1"))
    assert culprits(answer) == [("pkg.numpy", "1.26.4", "2.0.0")]
    assert "torch" in answer["cleared"]
    assert answer["pin"]["stack"] == {"torch": "2.5.1", "pkg.numpy": "1.26.4"}


def test_memory_is_blamed_and_glibc_cleared(tm, runtime):
    good = ("--good=glibc=2.17", "--good=memory=4G")
    bad = ("--bad=glibc=2.28", "--bad=memory=512M")
    answer = tm.json("bisect", "-wrnn-memory", "-atorch=2.6.0", *good, *bad, runtime)
    print(tm("report").stdout)
    assert [culprit["axis"] for culprit in answer["culprits"]] == ["memory"]
    assert (answer["cleared"], answer["kind"]) == (["glibc"], "host-oom")


def test_the_oldest_cudnn_that_a_torch_accepts(tm):
    arguments = ("-wsmoke", "-atorch=2.6.0", "--good=cudnn=9.2.0", "--bad=cudnn=9.0")
    answer = tm.json("bisect", *arguments)
    assert culprits(answer) == [("cudnn", "9.1.0", "9.0.0")]


@pytest.mark.parametrize(
    ("code", "flags"),
    [
        ("import pandas", "-atorch=none -apython=3.11 --requires=pandas==2.1.1"),
        ("import numpy, torch\ntorch.from_numpy(numpy.ones(2))", "-atorch=1.12.1"),
    ],
)
def test_numpy_2_is_blamed_though_the_latest_numpy_does_not_install(tm, code, flags):
    tm.write("repro.py", code)
    good = "1.26.4" if "pandas" in code else "1.23.1"
    ends = (f"--good=pkg.numpy={good}", "--bad=pkg.numpy=latest")
    answer = tm.json("bisect", "repro.py", *flags.split(), *ends)
    print(tm("report").stdout)
    assert (answer["verdict"], culprits(answer)) == ("found", [("pkg.numpy", "1.26.4", "2.0.0")])
    assert answer["install_limit"]["axis"] == "pkg.numpy"


def test_a_hang_is_bisected_on_a_busy_machine(tm):
    shutil.copy(CASES / "loader_exit_hang.py", tm.folder)
    case, spin = TRUTH["loader_exit_hang"], [sys.executable, "-c", "while 1: 0"]
    arguments = ("bisect", "loader_exit_hang.py", *ends(**case["search"]), "--timeout=20s")
    # Each in a session of its own, so that the kernel does not share one core among them all.
    hogs = [subprocess.Popen(spin, start_new_session=True) for _ in range(6 * os.cpu_count())]
    try:
        answer = tm.json(*arguments)
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()
    print(tm("report").stdout)
    assert culprits(answer) == [("torch", case["boundary"]["good"], case["boundary"]["bad"])]
