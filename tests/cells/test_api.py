"""The Python API, as a program uses it."""

import contextlib
import io
import json
import logging
import os
import secrets
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from driver import ROOT, processes_with, wait_until
from loopback_index import LoopbackIndex
from manual import code_blocks

import torchmatrix
from torchmatrix.axes import conditions, registry

BARE = {"torch": "none"}
BUG = "raise ValueError('wrong sum')"


@pytest.fixture
def session(tm, index, monkeypatch):
    """A session in `tm`'s folder, where `my.py` imports a `lib` that 1.2 broke."""
    for name, value in tm.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tm.folder)
    for minor in range(4):
        index.add("lib", f"1.{minor}", code=f"# {index.url}\n" + BUG * (minor > 1))
    tm.write("my.py", "import lib")
    with torchmatrix.Session(runtime="process") as opened:
        yield opened


def test_a_plan_and_a_run_give_what_the_commands_print(tm, session):
    axes = {**BARE, "pkg.lib": ["1.0", "1.3"]}
    flags = ("my.py", "-atorch=none", "-apkg.lib=1.0,1.3")
    plan = session.plan("my.py", axes=axes)
    assert [cell.lock.version_of("lib") for cell in plan.cells] == ["1.0", "1.3"]
    assert plan.to_dict()["cells"] == tm.json("plan", *flags)["cells"]
    assert not (tm.folder / "results").exists()
    run = session.run("my.py", axes=axes)
    assert ([result.status for result in run.results], run.exit_code) == (["pass", "fail"], 1)
    assert "wrong sum" in run.log(run.results[1]).read_text()
    assert run.to_dict() == tm.json("report")
    assert run.render("markdown") == tm("report", "-fmarkdown").stdout


def test_a_bisect_and_an_upgrade_are_typed(tm, session):
    old, new = {"pkg.lib": "1.0"}, {"pkg.lib": "1.3"}
    answer = session.bisect("my.py", good=old, bad=new, axes=BARE)
    (culprit,) = answer.culprits
    assert (answer.verdict, culprit.axis, culprit.bad) == ("found", "pkg.lib", "1.2")
    assert answer.to_dict() == tm.json("report")
    upgrade = session.upgrade("my.py", before=old, after=new, axes=BARE, bisect=True)
    (change,) = upgrade.changes
    assert (upgrade.verdict, upgrade.exit_code) == ("regressed", 1)
    assert answer and not upgrade
    assert (change.from_, change.to, change.bisect.culprits[0].bad) == ("pass", "fail", "1.2")
    assert upgrade.to_dict() == tm.json("report")


def test_values_arrive_as_they_were_given(tm, session):
    tm.write("echo.py", "import os, sys\nprint(sys.argv[1:], os.environ['A'], os.environ['B'])")
    axes = {**BARE, "param.x": "1,2", "env.A": "a=b,c"}
    run = session.run("echo.py", args=["{x}", "two words"], axes=axes, env={"B": "b"}, timeout=30)
    assert run.log(*run.results).read_text() == "['1,2', 'two words'] a=b,c b\n"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"axes": {"python": 3.10}}, "in quotes"),
        ({"axes": {"python": []}}, "has no value"),
        ({"axes": {"pyton": "3.11"}}, "did you mean 'python'"),
        ({"axis": BARE}, "did you mean 'axes'"),
        ({"repeat": 0}, "from 1 on"),
        ({"cover": "pairs"}, "did you mean 'pairwise'"),
        ({"env": ["A=1"]}, "takes a dict"),
        ({"network": "no"}, "True or False"),
        ({"timeout": 0}, "timeout"),
        ({"command": "true"}, "only one of"),
    ],
)
def test_wrong_arguments_are_usage_errors(session, options, said):
    with pytest.raises(torchmatrix.UsageError, match=said):
        session.run("my.py", **options)


def test_two_sessions_work_side_by_side_and_are_cancelled_apart(tm, session):
    mark, gate = f"600.{secrets.randbelow(10**9)}", tm.folder.parent / "gate"
    tm.write(
        "wait.py",
        f"import lib, os, time\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.1)",
    )
    environment = dict(os.environ)
    with contextlib.closing(LoopbackIndex()) as served, ThreadPoolExecutor() as pool:
        served.add("lib", "7.0")
        with torchmatrix.Session(results="../other", runtime="process", index=served.url) as other:
            axes = {**BARE, "pkg.lib": "latest"}
            waiting = pool.submit(other.run, "wait.py", args=[f"-{mark}"], axes=axes)
            sleeping = pool.submit(session.run, command=f"sleep {mark}", axes=axes)
            try:
                wait_until(lambda: processes_with(mark) and processes_with(f"-{mark}"))
            finally:
                session.cancel()
            assert isinstance(sleeping.exception(), torchmatrix.Cancelled)
            assert processes_with(mark) == []
            gate.touch()
            (result,) = waiting.result().results
    assert (result.status, result.stack["pkg.lib"]) == ("pass", "7.0")
    assert session.run(command=["true"], axes=axes).results[0].stack["pkg.lib"] == "1.3"
    assert dict(os.environ) == environment
    with pytest.raises(torchmatrix.UsageError, match="closed"):
        other.plan("my.py")


def test_a_folder_that_cannot_be_made_is_a_harness_error(tm, session):
    with pytest.raises(torchmatrix.HarnessError, match="Not a directory"):
        torchmatrix.Session(cache="my.py/cache").plan("my.py", axes=BARE)


def test_work_is_logged_without_passwords(tm, session, index, caplog):
    address = index.url.replace("//", "//me:hunter2@")
    with caplog.at_level(logging.DEBUG, "torchmatrix"):
        torchmatrix.Session(runtime="process", index=address).run(
            "my.py", axes={**BARE, "pkg.lib": "1.0"}
        )
    for words in ("starting ", "requesting GET", "building the layer", "the store has 0 trials"):
        assert words in caplog.text
    assert "hunter2" not in caplog.text
    arguments = ("run", "my.py", "-atorch=none", "-apkg.lib=1.1", "--runtime=process")
    assert "building the layer" in tm("--verbose", *arguments).stderr
    assert "the store has" not in tm(*arguments).stderr


def test_a_log_and_an_environment_are_read_from_a_path_a_stream_or_text(tm):
    said = "Traceback (most recent call last):\nRuntimeError: CUDA error: misaligned address\n"
    path, stream = tm.write("job.log", said), io.BytesIO(said.encode("utf-16"))
    found = [*map(torchmatrix.diagnose_log, (path, stream)), torchmatrix.diagnose_log(text=said)]
    assert {(each.kind, each.line) for each in found} == {("misaligned-address", 2)}
    assert not stream.closed
    assert found[0].to_dict() == tm.json("diagnose", "job.log")
    report = ROOT / "tests/cases/envs/collect-env-ngc.txt"
    captured = torchmatrix.capture_environment(text=report.read_text())
    assert json.loads(json.dumps(captured.to_dict())) == tm.json("capture", report)
    with pytest.raises(torchmatrix.UsageError, match="cannot read"):
        torchmatrix.diagnose_log(tm.folder / "absent.log")


def test_importing_the_package_loads_next_to_nothing():
    program = "import sys; old = {*sys.modules}; import torchmatrix; print(*{*sys.modules} - old)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    own = {name for name in loaded if name.partition(".")[0] not in sys.stdlib_module_names}
    assert own == {"torchmatrix", "torchmatrix.util", "torchmatrix.util.old_paths"}
    assert all(getattr(torchmatrix, name) for name in torchmatrix.__all__)


def test_the_manuals_example_runs_and_passes_strict_mypy(tm):
    (_, program), (_, printed) = code_blocks(ROOT / "docs/api.md")
    tm.write("my.py", "import numpy; numpy.float_")
    tm.write("example.py", program)
    options = {"cwd": tm.folder, "env": tm.environment, "text": True, "capture_output": True}
    assert subprocess.run([sys.executable, "example.py"], **options).stdout == printed
    tm.write("wrong.py", "import torchmatrix\ntorchmatrix.Session().run(repeat='2').verdict")
    mypy = [sys.executable, "-m", "mypy", "--strict", "example.py", "wrong.py"]
    errors = subprocess.run(mypy, **options).stdout.splitlines()[:-1]
    assert [error.partition(": ")[0] for error in errors] == ["wrong.py:2"] * 2


def test_the_manuals_new_axis_needs_only_its_class_and_one_line(tm, session, monkeypatch):
    (source,) = (
        text for language, text in code_blocks(ROOT / "docs/extending.md") if language == "python"
    )
    namespace = dict(vars(conditions))
    exec(source, namespace)
    monkeypatch.setitem(registry.AXES, "threads", namespace["Threads"])
    tm.write("my.py", "import os\nassert int(os.environ['OMP_NUM_THREADS']) < 6, 'too many'")
    answer = session.bisect("my.py", good={"threads": 1}, bad={"threads": 8}, axes=BARE)
    assert [(c.axis, c.good, c.bad) for c in answer.culprits] == [("threads", "5", "6")]
    assert "threads" in answer.render("html")
    with pytest.raises(torchmatrix.UsageError, match="whole number"):
        session.plan("my.py", axes={"threads": "many"})
