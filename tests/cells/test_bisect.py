"""The real `bisect` command in real cells, mostly on stand-in releases from a loopback index."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from driver import BARE, culprits, wait_until

from torchmatrix.analysis.bisect.resolver import Resolver
from torchmatrix.analysis.pipeline import Request, planned
from torchmatrix.analysis.search import Stack
from torchmatrix.definition.flags import Flags
from torchmatrix.util.progress import Progress

KEYS = {
    *("format", "verdict", "culprits", "together", "cleared", "not_separated", "untested"),
    *("confidence", "runs", "stacks"),
}
PROCESS = "--runtime=process"
LIB = (*BARE, PROCESS, "my.py", "--good=pkg.lib=1.0.0", "--bad=pkg.lib=1.4.0")
BUG = "raise RuntimeError('bad block at %s in pool' % hex(id(object())))"


def releases(tm, index, *codes):
    """lib 1.0.0, 1.1.0 and so on, each with its code, and a script that imports it."""
    for minor, code in enumerate(codes):
        index.add("lib", f"1.{minor}.0", code=code)
    tm.write("my.py", "import lib")


def test_a_bisect_from_the_command_to_the_report_and_back(tm, index, runtime):
    for version in ("2.0.0", "2.0.1", "2.1.0", "2.1.1", "2.2.0"):
        index.add_torch(version, code=BUG if version >= "2.1.1" else "")
    index.add_torch("2.1.0.post1", yanked=True, code=BUG)
    tm.write("my.py", "import torch")
    arguments = ("bisect", "my.py", "--good=torch=2.0.0", "--bad", "2.2", runtime)
    finished = tm(*arguments, "--json")
    answer = json.loads(finished.stdout)
    assert answer.keys() >= KEYS
    assert (answer["verdict"], culprits(answer)) == ("found", [("torch", "2.1.0", "2.1.1")])
    assert answer["stacks"] <= 5
    assert "torch between 2.1.0 (good) and 2.2.0 (bad), 1 between" in finished.stderr
    assert tm.json("report") == answer
    assert tm.json("show", answer["probes"][-1]["result"])["stack"]["torch"] == "2.2.0"
    for style in ("terminal", "markdown"):
        text = tm("report", "-f", style).stdout
        for part in ("torch 2.1.1 is the first bad", "bad block at", "v2.1.0...v2.1.1"):
            assert part in text
        assert "torch==2.1.0" in text
    again = tm.json(*arguments)
    assert again["reused"] == again["runs"] == answer["runs"]

    env = {**os.environ, **tm.env, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    commands = (answer["culprits"][0][key] for key in ("good_command", "bad_command"))
    ran = [subprocess.run(c, shell=True, cwd=tm.folder, env=env).returncode for c in commands]
    assert ran == [0, 1]


def test_what_run_knows_is_not_run_again_and_an_interrupted_search_resumes(tm, index):
    counter, gate = tm.folder.parent / "counter", tm.folder.parent / "gate"
    releases(tm, index, "", "", "", BUG, BUG)
    tm.write(
        "my.py",
        f"""
        import importlib.metadata, os, time
        version = importlib.metadata.version("lib")
        while version == "1.3.0" and not os.path.exists({str(gate)!r}):
            open({str(gate)!r} + "-reached", "w").close()
            time.sleep(0.05)
        print(version, file=open({str(counter)!r}, "a"), flush=True)
        import lib
        """,
    )
    tm("run", *BARE, PROCESS, "my.py", "-apkg.lib=1.2.0", "--repeat=16")
    with tm.start("bisect", *LIB) as first:
        wait_until(Path(f"{gate}-reached").exists)
        first.send_signal(signal.SIGINT)
        first.communicate()
    assert first.returncode == 130
    before = counter.read_text().split()
    gate.touch()
    assert culprits(tm.json("bisect", *LIB)) == [("pkg.lib", "1.2.0", "1.3.0")]
    assert before.count("1.2.0") == 16
    assert set(counter.read_text().split()[len(before) :]) == {"1.3.0"}


def test_versions_that_cannot_be_judged_leave_a_range(tm, index):
    releases(tm, index, "", "raise SystemExit(125)", "raise TypeError('no')")
    index.add("lib", "1.3.0", requires=["lib-helper>9"])
    index.add("lib", "1.4.0", code=BUG)
    answer = tm.json("bisect", *LIB, code=1)
    assert (answer["verdict"], culprits(answer)) == ("range", [("pkg.lib", "1.0.0", "1.4.0")])
    assert answer["untested"] == ["1.1.0", "1.2.0", "1.3.0"]
    assert "fails differently: TypeError: no" in tm("report").stdout
    matched = tm.json("bisect", *LIB, "--match=TypeError|block", code=1)
    assert culprits(matched) == [("pkg.lib", "1.0.0", "1.2.0")]


def test_two_bare_assertions_are_two_failures(tm, index):
    releases(tm, index, "a = b = 1", "a = b = 1", "a, b = 0, 1", "a, b = 1, 0", "a, b = 1, 0")
    tm.write("my.py", "import lib\nassert lib.a\nassert lib.b")
    assert tm.json("bisect", *LIB, code=1)["untested"] == ["1.2.0"]


@pytest.mark.parametrize(
    ("code", "kind"), [("import ctypes; ctypes.string_at(0)", "segfault"), ("while 1: 0", "hang")]
)
def test_the_fix_of_a_crash_or_hang_is_found(tm, index, code, kind):
    releases(tm, index, code, code, "", "")
    ends = ("--good=pkg.lib=1.3.0", "--bad=pkg.lib=1.0.0")
    answer = tm.json("bisect", *BARE, PROCESS, "my.py", *ends, "--timeout=2s")
    assert (culprits(answer), answer["kind"]) == ([("pkg.lib", "1.2.0", "1.1.0")], kind)
    assert "lib 1.2.0 has the fix" in tm("report").stdout


def test_no_culprit_is_invented(tm, index):
    releases(tm, index, *[""] * 5)
    never = tm.json("bisect", *LIB, "--min-rate=0.5", code=1)
    assert (never["verdict"], never["culprits"], never["runs"]) == ("never-fails", [], 6)
    tm.write("my.py", "import absent")
    text = tm("bisect", *LIB, code=1).stdout
    assert text.startswith("Always fails")
    assert "--requires" in text


def test_a_failed_download_is_no_evidence(tm, index):
    releases(tm, index, "", "", f"# {index.url}", BUG, BUG)
    index.files["lib-1.2.0-py3-none-any.whl"] += b"damaged"
    answer = tm.json("bisect", *LIB, code=3)
    assert (answer["verdict"], answer["untested"]) == ("range", ["1.2.0"])


def test_a_flaky_failure_needs_no_flag(tm, index):
    counter = tm.folder.parent / "counter"
    flake = (
        f"f = open({str(counter)!r}, 'a'); f.write('x'); f.flush(); assert f.tell() % 3, 'flake'"
    )
    releases(tm, index, "", "", flake, flake, flake)
    answer = tm.json("bisect", *LIB)
    assert culprits(answer) == [("pkg.lib", "1.1.0", "1.2.0")]
    assert "--repeat" in answer["culprits"][0]["bad_command"]
    assert "so it is flaky" in tm("report").stdout


def test_all_finds_what_broke_and_was_fixed(tm, index):
    releases(tm, index, "", BUG, "", "raise SystemExit(125)", "")
    answer = tm.json("bisect", *LIB, "--all")
    assert culprits(answer) == [("pkg.lib", "1.0.0", "1.1.0"), ("pkg.lib", "1.2.0", "1.1.0")]
    assert (answer["untested"], answer["together"]) == (["1.3.0"], False)


def test_a_param_and_a_variable_that_fail_only_together(tm):
    tm.write("my.py", "import os, sys\nassert int(sys.argv[1]) < 37 or 'FAST' not in os.environ")
    good = ("--good=param.n=1", "--good=glibc=2.17")
    bad = ("--bad=param.n=1000", "--bad=glibc=rocky8", "--bad=env.FAST=<b>|`")
    answer = tm.json("bisect", *BARE, PROCESS, *good, *bad, "my.py", "{n}")
    assert culprits(answer) == [("env.FAST", "(unset)", "<b>|`"), ("param.n", "36", "37")]
    assert (answer["together"], answer["cleared"]) == (True, ["glibc"])
    prose = tm("report", "-f", "markdown").stdout.split("```\n")[::2]
    assert "<b>" not in "".join(prose)


@pytest.mark.parametrize(
    ("check", "words"),
    [
        ("assert a < 3, 'first'\nif b: raise KeyError('second')", "breaks it too"),
        ("assert a + b < 3, 'sum'", "it fails on 1 and not on 0"),
        ("if a > 2 and not b: exit(125)\nassert a < 3, 'first'", "never seen without"),
    ],
)
def test_an_axis_that_the_runs_cast_doubt_on_is_not_cleared(tm, check, words):
    tm.write("my.py", f"import os\na, b = (int(os.environ[n]) for n in 'AB')\n{check}")
    ends = ("--good=env.A=0", "--good=env.B=0", "--bad=env.A=4", "--bad=env.B=1")
    answer = tm.json("bisect", *BARE, PROCESS, "my.py", *ends)
    assert (culprits(answer), answer["cleared"]) == ([("env.A", "2", "3")], [])
    assert words in answer["suspects"][0]["reason"]
    assert answer["pin"]["stack"]["env.B"] == answer["pin"]["values"].get("env.B", "1")


def test_two_silent_exit_codes_are_two_failures(tm):
    tm.write("my.py", "import os\nos._exit(int(os.environ['A']))")
    answer = tm.json("bisect", *BARE, PROCESS, "my.py", "--good=env.A=0", "--bad=env.A=2", code=1)
    assert answer["untested"] == ["1"]


@pytest.mark.acceptance
def test_python_and_glibc_are_ordered_axes(tm):
    tm.write("my.py", "import os, sys\nassert sys.version_info < (3, 11)")
    answer = tm.json("bisect", *BARE, "my.py", "--good=python=3.9", "--bad=python=3.11")
    assert culprits(answer) == [("python", "3.10", "3.11")]
    tm.write("my.py", "import os\nassert os.confstr('CS_GNU_LIBC_VERSION') < 'glibc 2.34'")
    answer = tm.json("bisect", *BARE, "my.py", "--good=glibc=2.17", "--bad=glibc=2.41")
    assert culprits(answer)[0][::2] == ("glibc", "2.34")


def test_the_memory_that_is_needed(tm, runtime):
    tm.write("my.py", "import time\nheld = b'x' * (100 << 20)\ntime.sleep(0.4)")
    answer = tm.json("bisect", *BARE, runtime, "my.py", "--good=memory=1G", "--bad=memory=64M")
    ((axis, good, bad),) = culprits(answer)
    assert axis == "memory"
    assert 96 <= int(bad[:-1]) < int(good[:-1]) <= 128


def test_drift_and_memory_growth_in_runs_that_pass(tm, index):
    codes = [
        f"print('METRIC loss={1 + (n >= 2)}'); b'x' * ({n >= 4} * (200 << 20))" for n in range(5)
    ]
    releases(tm, index, *codes)
    assert culprits(tm.json("bisect", *LIB, "--metric=loss")) == [("pkg.lib", "1.1.0", "1.2.0")]
    assert "loss is 2, against 1" in tm("report").stdout
    assert culprits(tm.json("bisect", *LIB, "--metric=memory")) == [("pkg.lib", "1.3.0", "1.4.0")]
    assert tm.json("bisect", *LIB, "--metric=loss", "--tolerance=150%", code=1)["culprits"] == []
    assert "METRIC los=" in tm.refusal("bisect", *LIB, "--metric=los")


def test_a_passenger_is_blamed_in_place_of_torch(tm, index):
    for version, date in (
        ("1.0.0", "2019-01-01"),
        ("2.0.0", "2021-06-01"),
        ("2.1.0", "2021-07-01"),
    ):
        index.add("numpy", version, date, code="" if version > "2" else "float_ = float")
    index.add("setuptools", "1.0.0", "2019-01-01")
    for minor, date in enumerate(("2020-01-01", "2021-01-01", "2022-01-01")):
        index.add("kernels", f"{minor}.0")
        index.add_torch(f"2.{minor}.0", date, requires=[f"kernels=={minor}.0"])
    arguments = ("bisect", PROCESS, "my.py", "--good=torch=2.0.0", "--bad=torch=2.2.0")
    tm.write("my.py", "import numpy, torch\nnumpy.float_")
    answer = tm.json(*arguments)
    assert culprits(answer) == [("pkg.numpy", "1.0.0", "2.0.0")]
    assert (answer["cleared"], answer["pin"]["lines"]) == (
        ["torch", "pkg.kernels"],
        ["numpy==1.0.0"],
    )
    tm.write("my.py", "import torch\nassert torch.__version__ < '2.2'")
    answer = tm.json(*arguments)
    assert culprits(answer) == [("torch", "2.1.0", "2.2.0")]
    assert (answer["cleared"], answer["not_separated"]) == (["pkg.numpy"], ["pkg.kernels"])


def test_python_is_held_constant_unless_that_hides_the_failure(tm, index):
    for version, minors in (("2.0.0", [9]), ("2.1.0", [9, 10, 11, 12]), ("2.2.0", [9, 10, 11, 12])):
        for minor in minors:
            index.add_torch(version, tag=f"cp3{minor}-cp3{minor}-manylinux2014_x86_64")
    arguments = ("bisect", PROCESS, "my.py", "--good=2.0.0", "--bad=2.2.0", "--min-rate=0.5")
    tm.write("my.py", "import torch\nassert torch.__version__ < '2.2'")
    assert {probe["stack"]["python"][:3] for probe in tm.json(*arguments)["probes"]} == {"3.9"}
    tm.write("my.py", "import sys\nassert sys.version_info < (3, 11)")
    assert culprits(tm.json(*arguments)) == [("python", "3.10", "3.11")]


def test_a_pin_names_its_python_if_the_bad_end_has_another(tm, index):
    index.add_torch("2.0.0", tag="cp310-cp310-manylinux2014_x86_64")
    for python in ("cp310", "cp311"):
        index.add_torch("2.1.0", tag=f"{python}-{python}-manylinux2014_x86_64", code=BUG)
    for version in ("2.2.0", "2.3.0"):
        index.add_torch(version, tag="cp311-cp311-manylinux2014_x86_64", code=BUG)
    tm.write("my.py", "import torch")
    answer = tm.json("bisect", PROCESS, "my.py", "--good=2.0.0", "--bad=2.3.0")
    assert (culprits(answer), answer["bad"]["python"]) == ([("torch", "2.0.0", "2.1.0")], "3.11")
    assert answer["pin"]["lines"] == ["torch==2.0.0", "python=3.10"]


def lib_that_moves_to_another_python(tm, index, failing):
    """Only the first of five releases lacks Python 3.11, and only the last lacks 3.10."""
    for number in range(1, 6):
        for python in ["cp310"] * (number < 5) + ["cp311"] * (number > 1):
            code = f"import sys\nnumber, minor = {number}, sys.version_info.minor\n"
            tag = f"{python}-{python}-manylinux2014_x86_64"
            index.add("lib", f"{number}.0", tag=tag, code=f"{code}assert not ({failing})")
    tm.write("my.py", "import lib")


CAUSES = [
    ("number >= 4", ("pkg.lib", "3.0", "4.0")),
    ("number >= 2", ("pkg.lib", "1.0", "2.0")),
    ("minor >= 11", ("python", "3.10", "3.11")),
]


@pytest.mark.parametrize(("failing", "culprit"), CAUSES)
def test_python_and_a_package_that_are_tied_at_the_ends_are_told_apart(tm, index, failing, culprit):
    lib_that_moves_to_another_python(tm, index, failing)
    ends = ("--good=pkg.lib=1.0", "--good=python=3.10", "--bad=pkg.lib=5.0", "--bad=python=3.11")
    assert culprits(tm.json("bisect", "my.py", *BARE, PROCESS, *ends)) == [culprit]


@pytest.mark.parametrize(("failing", "culprit"), CAUSES)
def test_python_and_a_package_that_move_between_freezes_are_told_apart(tm, index, failing, culprit):
    lib_that_moves_to_another_python(tm, index, failing)
    tm.write("old.txt", "lib==1.0")
    tm.write("new.txt", "lib==5.0")
    answer = tm.json("bisect", "my.py", PROCESS, "--good=old.txt", "--bad=new.txt")
    assert culprits(answer) == [culprit]


def helper_with_an_older_python(index):
    index.add("helper", "1.0", "2019-01-01", tag="cp39-cp39-manylinux2014_x86_64")
    index.add("helper", "2.0", "2019-01-01")
    # This lets the old helper install on every Python as a dependency, but not when it is named.
    index.add("helper", "1.0", "2019-01-01")
    index.projects["helper"][-1]["requires-python"] = "<3.10"
    index.add_torch("2.0.0", requires=["helper==1.0"])
    index.add_torch("2.1.0", requires=["helper"], code=BUG)


def test_a_passenger_is_not_put_back_on_another_python(tm, index):
    helper_with_an_older_python(index)
    tm.write("my.py", "import torch")
    answer = tm.json("bisect", PROCESS, "my.py", "--good=2.0.0", "--bad=2.1.0")
    assert culprits(answer) == [("torch", "2.0.0", "2.1.0")]
    ran = [result for result in answer["results"] if result["status"] in ("pass", "fail")]
    assert {result["lock"]["python"][:4] for result in ran} == {"3.11"}
    assert (answer["cleared"], answer["not_separated"]) == ([], ["pkg.helper"])


def test_an_outage_does_not_leave_a_mixture_free_to_take_another_python(tm, index, monkeypatch):
    for name in ("TORCHMATRIX_INDEX", "TORCHMATRIX_TORCH_INDEX"):
        monkeypatch.setenv(name, tm.env[name])
    helper_with_an_older_python(index)
    index.add("extra", "1.0", "2019-01-01")
    bad = Stack({"torch": "2.1.0"})
    mixture = bad | {"pkg.helper": "1.0", "pkg.extra": "1.0"}
    with planned(Request(Flags(run="true", axes=["torch=2.1.0"])), Progress()) as plan:
        resolver = Resolver(plan)
        index.faults = {"extra": 503}
        named = resolver.on_python_of(mixture, bad)
        index.faults = {}
        assert resolver.lock(mixture).python_minor == "3.9"
        assert named == mixture | {"python": "3.11"} == resolver.on_python_of(mixture, bad)


@pytest.mark.acceptance
def test_the_release_that_dropped_a_glibc_is_found_without_installing_the_others(tm, index):
    for minor in range(9):
        tag = "manylinux2014" if minor < 7 else "manylinux_2_28"
        index.add_torch(f"2.{minor}.0", tag=f"py3-none-{tag}_x86_64")
    tm.write("my.py", "import torch")
    answer = tm.json("bisect", "my.py", "-aglibc=2.17", "--good=2.0.0", "--bad=2.8.0")
    assert (culprits(answer), answer["kind"]) == ([("torch", "2.6.0", "2.7.0")], "glibc-too-old")
    assert (answer["stacks"], answer["pin"]["lines"]) == (1, ["torch==2.6.0"])


def test_the_next_candidates_are_fetched_while_one_runs(tm, index):
    gate = tm.folder.parent / "gate"
    wait = f"import os, time\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.05)"
    releases(tm, index, "", f"# {index.url}", wait, f"{BUG} # {index.url}", BUG)
    cache = Path(tm.json("cache")["path"]) / "layers"

    def fetched():
        return sum(index.url in p.read_text() for p in cache.glob("wheel-lib-*/root/*/lib/*.py"))

    with tm.start("bisect", *LIB, "--timeout=5m") as search:
        try:
            wait_until(lambda: fetched() == (2 if len(os.sched_getaffinity(0)) > 2 else 1))
        finally:
            gate.touch()
        search.communicate()
    assert search.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--bad=1.0", "needs --good"),
        ("--good=memory=1G --bad=memory=1024M", "the same stack"),
        ("--good=torch=1.0,glibc=2.17 --bad=2.0", "one axis at a time"),
        ("--good=torch=1.0,2.0 --bad=2.0", "several values"),
        ("--good=trch=1.0 --bad=2.0", "did you mean 'torch'"),
        ("--good=param.n=1 --bad=param.n=2", "no workload uses param.n"),
        ("--good=memory=2G --bad=memory=1G -aglibc=2.17,2.28", "choose one"),
        ("--good=memory=2G --bad=memory=1G --bad=env.A=1 --all", "--all takes one axis"),
        ("--good=1.0 --bad=2.0 --match=(", "not a regular expression"),
        ("--good=1.0 --bad=2.0 --confidence=95", "write 95% as 0.95"),
        ("--good=1.0 --bad=2.0 --min-rate=0", "--min-rate must be"),
        ("--good=1.0 --bad=2.0 --tolerance=5%", "goes with --metric"),
        ("--good=1.0 --bad=2.0 --metric=x --tolerance=nan", "not an amount"),
    ],
)
def test_wrong_usage_stores_nothing(tm, arguments, words):
    assert words in tm.refusal("bisect", "--run=true", *BARE, *arguments.split())
    assert not list(tm.folder.iterdir())


@pytest.mark.acceptance
def test_a_short_bisect_of_real_torch(tm, docker):
    tm.write("my.py", "import torch")
    answer = tm.json("bisect", "my.py", "-atorch=1.12.1", "--good=glibc=2.17", "--bad=glibc=2.41")
    assert (culprits(answer), answer["kind"]) == ([("glibc", "2.39", "2.41")], "executable-stack")
