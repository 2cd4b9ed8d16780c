import json
import signal

import pytest
from driver import processes_with, statuses, wait_until

pytestmark = pytest.mark.cluster


def finish(process, code=0):
    out, err = process.communicate()
    assert process.returncode == code, out + err
    assert "Traceback" not in err
    return json.loads(out)["results"] if out else None, err


def running_job(slurm, starts):
    wait_until(lambda: len(slurm.started()) == starts)
    return max(slurm.jobs("--states=running"), key=lambda job: int(job.partition("_")[0]))


def test_a_job_that_is_pre_empted_or_loses_its_node_is_submitted_again(slurm):
    with slurm.running(*slurm.held("a")) as process:
        running_job(slurm, 1)
        slurm.submit("--partition=urgent", "--nodes=2", "--exclusive", "--wrap=true")
        node = slurm("squeue", "-h", f"--jobs={running_job(slurm, 2)}", "--format=%N").strip()
        slurm("scontrol", "update", f"nodename={node}", "state=down", "reason=test")
        running_job(slurm, 3)
        slurm.let_go("a")
        (result,), said = finish(process)
    assert (result["status"], result["runs"]) == ("pass", 1)
    assert result["host"]["name"] != node
    assert "was pre-empted; submitting it again" in said
    assert "lost its node; submitting it again" in said


def test_a_job_that_is_ended_each_time_is_an_error_and_never_a_result(tm, slurm):
    arguments = slurm.held("a")
    with slurm.running(*arguments) as process:
        slurm("scancel", running_job(slurm, 1))
        # A signal leaves the job running, and the workload exits with 0.
        slurm("scancel", "--signal=TERM", running_job(slurm, 2))
        slurm("scancel", running_job(slurm, 3))
        (result,), _ = finish(process, code=3)
    assert (result["status"], result["kind"], result["runs"]) == ("error", "scheduler", 0)
    assert result["reason"].endswith("was cancelled; it was submitted 3 times")
    slurm.let_go("a")
    assert not tm.result(*arguments)["reused"]


def test_sacct_tells_of_a_job_that_squeue_has_forgotten(tm, slurm):
    """Both are stand-ins: this cluster keeps no accounts, and remembers a job for minutes."""
    forgetful = '/usr/bin/squeue "$@" | grep -v CANCELLED\nexit 0'
    for name, script in {"squeue": forgetful, "sacct": "echo TIMEOUT"}.items():
        tm.write(f"../bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
    with slurm.running(*slurm.held("a")) as process:
        slurm("scancel", running_job(slurm, 1))
        running_job(slurm, 2)
        slurm.let_go("a")
        results, said = finish(process)
    assert statuses(results) == ["pass"]
    assert "reached the scheduler's time limit; submitting it again" in said


def test_ctrl_c_cancels_its_own_jobs_and_no_others(slurm):
    stranger = slurm.submit("--job-name=torchmatrix", "--nodelist=n2", "--wrap=sleep 600")
    with slurm.running("-anode=n1", *slurm.held("a,b,c")) as process:
        running_job(slurm, 2)
        assert slurm.jobs("--states=pending")
        process.send_signal(signal.SIGINT)
        finish(process, code=130)
    assert slurm.jobs() == [stranger]
    assert not processes_with(str(slurm.marks))
    slurm("scancel", stranger)
    wait_until(lambda: not slurm.jobs())


def test_after_a_kill_no_finished_trial_is_repeated_or_counted_twice(tm, slurm):
    arguments = slurm.held("before,after,never")
    slurm.let_go("before")
    with slurm.running(*arguments) as process:
        assert any("pass" in line for line in process.stderr)
        wait_until(lambda: len(slurm.started()) == 3)
    slurm.let_go("after")
    wait_until(lambda: len(slurm.jobs()) == 1)
    (orphan,) = slurm.jobs()
    with slurm.running(*arguments) as process:
        running_job(slurm, 4)
        assert orphan not in slurm.jobs()
        slurm.let_go("never")
        results, said = finish(process)
    assert "kept 1 trial from the jobs of a killed run" in said
    assert [(r["reused"], r["runs"]) for r in results] == [(True, 1), (True, 1), (False, 1)]
    assert slurm.started() == ["after", "before", "never", "never"]
