"""What the host does to a trial is not the stack's fault, and what the stack does is."""

import os
import subprocess
import sys

import pytest
from driver import BARE

from torchmatrix.incell import supervise

PROCESS = "--runtime=process"


def counting(tm, code):
    """Code in which `n` counts the times that it has run, from 1."""
    opening = f"import os, time\nf = open({str(tm.folder.parent / 'count')!r}, 'a')"
    return f"{opening}\nf.write('x'); f.flush(); n = f.tell()\n{code}"


@pytest.fixture
def starved(tm):
    """Has `tm` run on one core, which it shares with five processes that never sleep."""
    tm.prefix = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    tm("run", "--run=true", *BARE, PROCESS)
    spin = [*tm.prefix, sys.executable, "-c", "while 1: 0"]
    hogs = [subprocess.Popen(spin, start_new_session=True) for _ in range(5)]
    yield
    for hog in hogs:
        hog.kill()
        hog.wait()


def test_waiting_for_a_core_is_no_hang_and_sleeping_is_one_at_any_load(tm, starved):
    tm.write(
        "my.py",
        """
        import sys, time
        while time.process_time() < 0.7:
            pass
        time.sleep(int(sys.argv[1]))
        """,
    )
    arguments = (*BARE, PROCESS, "--timeout=2s", "-aparam.n=0,600", "my.py", "{n}")
    busy, asleep = tm.results(*arguments, code=1)
    assert (busy["status"], asleep["status"], asleep["kind"]) == ("pass", "fail", "hang")
    assert busy["seconds"] > 2, "the load was too light to test anything"


@pytest.mark.parametrize(
    ("elapsed", "waited", "stopped"),
    [(101, 0, "timeout"), (101, 50, None), (390, 289, "timeout"), (401, 350, "starved")],
)
def test_a_trial_that_never_gets_its_time_is_given_up(elapsed, waited, stopped):
    assert supervise.overdue(elapsed, waited, timeout=100) == stopped


def test_a_rare_deadlock_counts_and_a_later_pass_makes_it_flaky(tm):
    tm.write("my.py", counting(tm, "time.sleep(600 * (n == 1))"))
    tm.write(
        "matrix.toml",
        'workloads.w = {run = "python my.py", timeout = "3s"}\nworkloads.x.run = "sleep 2"',
    )
    arguments = (*BARE, PROCESS, "-j2")
    hung, _ = tm.results(*arguments, code=1)
    assert (hung["status"], hung["kind"], hung["crowded"]) == ("fail", "hang", True)
    again = tm.result(*arguments, "-ww", "--fresh", code=1)
    assert (again["status"], again["kind"], again["runs"]) == ("flaky", "hang", 2)
    assert "my.py:4" in again["stacks"][0]["threads"][0]["frames"][-1]


@pytest.mark.parametrize(
    ("when", "expected"), [("n == 1", ("pass", 0)), ("n % 2", ("flaky", 1)), ("True", ("fail", 2))]
)
def test_one_kill_is_the_hosts_and_a_kill_that_repeats_is_a_failure(tm, when, expected):
    tm.write("my.py", counting(tm, f"if {when}: os.kill(os.getpid(), 9)"))
    result = tm.result(*BARE, PROCESS, "my.py", "--repeat=2", "-j1", code=int(bool(expected[1])))
    assert (result["status"], result["failures"], result["runs"]) == (*expected, 2)


@pytest.mark.parametrize(("when", "status"), [("n == 1", "pass"), ("True", "fail")])
def test_a_probe_that_is_killed_once_is_asked_again(tm, index, when, status):
    index.add_torch("2.0.0", code=counting(tm, f"if {when}: os.kill(os.getpid(), 9)"))
    result = tm.result("--run=true", "-atorch=2.0.0", PROCESS, code=int(status == "fail"))
    assert result["status"] == status
