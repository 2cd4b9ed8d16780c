"""Bad input and broken surroundings: one message, the right exit code, nothing lost."""

import os
import secrets
import signal
import socket
import subprocess
import sys

import pytest
from driver import BARE, processes_with, wait_until

TRUE = ("run", "--run", "true")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-atorch=2.5.7"], ["no torch 2.5.7", "nearest: 2.5.1 and 2.6.0"]),
        (["-atorch=>=9"], ["nearest: 2.6.0"]),
        (["-aglibc=2.29"], ["never rounded", "nearest: 2.28 and 2.31", "image"]),
        (["-apython=3.5"], ["no python 3.5", "nearest: 3.6"]),
        (["-acudnn=9.4"], ["no cudnn 9.4", "nearest: 9.5.1.17"]),
        (["-apkg.nope=1"], ["no package 'nope'"]),
        (["--requires=nope"], ["no package 'nope'"]),
        (["--requires=numpy==7"], ["numpy==7", "nearest: 1.0.0"]),
        (["-aglibx=2.17"], ["did you mean 'glibc'"]),
        (["--runtime=dokcer"], ["did you mean 'docker'"]),
        (["--env=NOT_SET_HERE"], ["NOT_SET_HERE", "not set"]),
        (["-c", "gone.toml"], ["cannot read gone.toml"]),
    ],
)
def test_wrong_usage_exits_2(tm, index, flags, words):
    index.add_torch("2.5.1")
    index.add_torch("2.6.0")
    index.add("nvidia-cudnn-cu12", "9.5.1.17")
    message = tm.refusal(*TRUE, *flags)
    assert all(word in message for word in words), message


def test_an_unreachable_index_is_named_without_its_password(tm):
    with socket.socket() as unlistened:
        unlistened.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unlistened.getsockname()[1]}/simple"
        message = tm.refusal(*TRUE, "--index", f"http://me:hunter2@{address}", code=3)
    assert f"cannot reach the package index at http://{address}/: Connection refused" in message
    assert "hunter2" not in message


def test_a_private_index_works_and_its_password_is_kept_nowhere(tm, index):
    index.add_torch("2.0.0", code=f"# {index.url}")
    index.password = "hunter2"
    assert "401" in tm.refusal(*TRUE, code=3)
    tm(*TRUE, "--index", index.url.replace("//", "//user:hunter2@"))
    stored = [path.read_bytes() for path in (tm.folder / "results").rglob("*") if path.is_file()]
    assert not any(b"hunter2" in content for content in stored)


def test_a_bug_does_not_exit_as_a_failing_stack_does():
    program = "import torchmatrix.cli as cli; cli.app = lambda **_: 1 / 0; cli.main()"
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (finished.returncode, "ZeroDivisionError" in finished.stderr) == (3, True)


def test_a_stopped_engine(tm):
    tm.env["DOCKER_HOST"] = f"unix://{tm.folder.parent}/no.sock"
    message = tm.refusal(*TRUE, *BARE, "--runtime=docker", code=3)
    assert "no Docker engine answers" in message
    assert "--runtime process" in message
    assert "since no Docker engine answers" in " ".join(tm(*TRUE, *BARE).stderr.split())
    assert "--context needs no engine" in tm("image", *BARE, code=3).stderr
    assert "unknown axis" in tm.refusal(*TRUE, "-ax=1", "--runtime=docker")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupt_leaves_nothing_running_and_keeps_what_finished(tm, request, runtime, number):
    mark = f"600.{secrets.randbelow(10**9)}"
    arguments = ("--run", "sleep {time}", *BARE, runtime, "-j2")
    with tm.start("run", *arguments, f"-aparam.time=0,{mark}") as process:
        try:
            wait_until(lambda: processes_with(mark) and list(tm.folder.glob("results/*/logs/*")))
            wait_until(lambda: "pass" in tm("report").stdout)
        finally:
            os.killpg(process.pid, number)
        _, said = process.communicate()
    if number == signal.SIGKILL:
        wait_until(lambda: not processes_with(mark))
    else:
        assert (process.returncode, processes_with(mark)) == (130, [])
        assert "Traceback" not in said

    def containers():
        client = request.getfixturevalue("docker")
        return client.api.containers(all=True, filters={"name": f"torchmatrix-{process.pid}-"})

    if runtime.endswith("docker") and number != signal.SIGKILL:
        assert containers() == []
    assert "Unfinished: 1 of 2" in tm("report").stdout
    assert tm.result(*arguments, "-aparam.time=0")["reused"]
    if runtime.endswith("docker"):
        assert containers() == []
