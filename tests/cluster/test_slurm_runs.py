import json
import re
import shlex

import pytest
from driver import BARE, culprits, log_of, statuses, wait_until
from loopback_slurm import ON_CPU, SLURM
from repositories import Repository

pytestmark = pytest.mark.cluster

TEXT = """it's "$(touch x)" `y` #1 \\ ; %j"""
GPU_TORCH = """
import os, sys, unittest.mock
given = list(filter(None, os.environ["CUDA_VISIBLE_DEVICES"].split(",")))
ones = unittest.mock.MagicMock()
cuda = sys.modules["torch.cuda"] = unittest.mock.Mock(_initialized=True)
cuda.device_count = lambda: len(given)
"""


def hosts(results):
    return [(result["host"]["name"], result["host"]["driver"]) for result in results]


def test_a_matrix_goes_out_in_arrays_by_resources_and_is_reused(tm, slurm):
    tm.write(
        "matrix.toml",
        f"""
        [axes]
        memory = ["none", "100M"]
        [slurm]
        comment = {json.dumps(TEXT)}
        [workloads.fill]
        run = "python -c 'import time; x = b\\"x\\" * ({{mib}} << 20); time.sleep(1)'"
        params = {{ mib = [1, 200] }}
        """,
    )
    # Either would otherwise decide where jobs go, or hide them.
    tm.env |= {"SBATCH_JOB_NAME": "mine", "SQUEUE_PARTITION": "new"}
    results = tm.results(*ON_CPU, code=1)
    assert statuses(results) == ["pass", "pass", "pass", "fail"]
    assert results[3]["kind"] == "host-oom"
    rows = slurm("squeue", "-hr", "--states=all", "--format=%F|%m|%k").splitlines()
    ours = [row.split("|") for row in rows if row.endswith(f"|{TEXT}")]
    assert [memory for _, memory, _ in ours].count("8G") == 2
    assert len({array for array, memory, _ in ours if memory == "8G"}) == 1
    assert "1124M" in {memory for _, memory, _ in ours}
    again = tm.results(*ON_CPU, code=1)
    assert [result["reused"] for result in again] == [True] * 4
    assert hosts(again) == hosts(results)
    assert "--executor slurm" in results[0]["command"]


def test_a_bisect_finds_the_release(tm, slurm, index):
    for minor in range(1, 4):
        index.add_torch(f"2.{minor}.0", code=f"minor = {minor}\nassert minor < 3")
    ends = ("--good=2.1.0", "--bad=2.3.0", "--confidence=0.8")
    answer = tm.json("bisect", "--run", "python -c 'import torch'", *SLURM, "--device=cpu", *ends)
    assert culprits(answer) == [("torch", "2.2.0", "2.3.0")]
    assert {result["host"]["name"] for result in answer["results"]} <= {"n1", "n2"}


def test_an_upgrade_compares_a_canary_node_with_another(tm, slurm, index):
    index.add_torch("2.1.0", code=GPU_TORCH)
    tm.write("job.py", "import torch; assert 'n2' not in torch.given[0]")
    slurm.install("580.2", "n2")
    ends = ("--from=node=n1", "--to=node=n2", "--device=gpu")
    answer = tm.json("upgrade", "job.py", *SLURM, *ends, code=1)
    assert answer["verdict"] == "regressed"
    assert hosts(answer["results"]) == [("n1", "550.1"), ("n2", "580.2")]
    assert [(r["device"], r["host"]["gpus"]) for r in answer["results"]] == [
        ("gpu", ["Fake 100"])
    ] * 2


def test_an_upgrade_of_places_reuses_nothing_and_needs_two_nodes(tm, slurm):
    broken = slurm.marks / "broken"
    command = ("upgrade", "--run", f"test ! -e '{broken}'", *ON_CPU, "--repeat=1")
    assert tm.json(*command, "--from=node=n1", "--to=node=n2")["verdict"] == "safe"
    same = tm.json(*command, "--from=partition=old", "--to=partition=old", "--to=node=n1", code=1)
    assert "both sides ran on n1" in same["changes"][0]["reason"]
    broken.touch()
    again = tm.json(*command, "--from=node=n1", "--to=node=n2", code=1)
    assert statuses(again["results"]) == ["fail", "fail"]


def test_slurm_gets_no_password_and_its_memory_limit_blames_no_stack(tm, slurm, slurm_folder):
    tm.env |= {"PIP_EXTRA_INDEX_URL": "http://me:pw-one@127.0.0.1:1/", "HF_TOKEN": "pw-two"}
    tm.env["SHOWN"] = "pw-harmless"
    result = tm.result("--run", "sh -c 'kill -9 $$'", *ON_CPU, "--env=HF_TOKEN", code=3)
    assert (result["status"], result["kind"]) == ("error", "job-memory")
    kept = b"".join(path.read_bytes() for path in slurm_folder.rglob("environment"))
    assert set(re.findall(rb"pw-\w+", kept)) == {b"pw-harmless"}


def test_a_node_whose_driver_changed_gets_no_stale_green(tm, slurm):
    arguments = ("--run=true", *SLURM, *BARE, "-apartition=old,new")
    assert hosts(tm.results(*arguments)) == [("n1", "550.1"), ("n2", "550.1")]
    slurm.install("580.2", "n2")
    results = tm.results(*arguments)
    assert hosts(results) == [("n1", "550.1"), ("n2", "580.2")]
    assert [result["reused"] for result in results] == [True, False]
    slurm.install("broken", "n1")
    results = tm.results(*arguments, code=3)
    assert statuses(results) == ["error", "pass"]
    assert "version mismatch" in results[0]["reason"]


def test_a_changed_node_is_neither_reused_nor_mixed_with_its_partition(tm, slurm):
    # Each trial fills a node, so that both are used.
    arguments = ("--slurm=exclusive", *slurm.held("a,b"))
    with slurm.running(*arguments) as process:
        wait_until(lambda: len(slurm.started()) == 2)
        slurm.let_go("a", "b")
        results = json.loads(process.communicate()[0])["results"]
    assert sorted(hosts(results)) == [("n1", "550.1"), ("n2", "550.1")]
    slurm.install("580.2", "n2")
    finished = tm("run", "--json", "--repeat=2", *arguments)
    results = json.loads(finished.stdout)["results"]
    assert len(set(hosts(results))) == 1
    assert "leaving out" in finished.stderr
    # Of the four trials that are wanted, only one from before still counts.
    assert len(slurm.started()) == 2 + 3


def test_what_no_node_can_give_is_answered_at_once(tm, slurm):
    run = ("run", "--run=true", *ON_CPU)
    assert "did you mean 'new'?" in tm.refusal(*run, "-apartition=neww")
    assert "unknown node 'n3'" in tm.refusal(*run, "-anode=n3")
    assert "login node's" in tm.refusal(*run, "-aglibc=host")
    assert "existing environment" in tm.refusal(*run, "-apython=/usr/bin/python3")
    assert "unrecognized option" in tm(*run, "--slurm=acount=x", code=2).stderr
    slurm("scontrol", "update", "nodename=n2", "state=drain", "reason=test")
    assert "n2 is drained" in tm.refusal(*run, "-anode=n2", code=3)
    axes = ("-anode=n1", "-apartition=old,new", "-agpus=3", "-amemory=none,1T")
    results = tm.results("--run=true", *SLURM, *BARE, "--device=gpu", *axes, code=3)
    assert [result["reason"] for result in results] == [
        "it needs 3 GPUs, and Slurm lists 2 for node n1",
        "it needs over 1T of memory, and node n1 has 32.0 GiB at most",
        *["n1 is ruled out by partition new"] * 2,
    ]


def test_a_job_that_would_wait_for_ever_is_given_up(tm, slurm):
    too_long = ("-apartition=short", "--slurm=time=5")
    assert "PartitionTimeLimit" in tm.refusal("run", "--run=true", *ON_CPU, *too_long)


def test_a_port_lost_to_another_job_on_the_node_is_no_failure(tm, slurm):
    script = """
        import pathlib, socket, sys, time
        clashed = pathlib.Path(sys.argv[1])
        try:
            (held := socket.socket(socket.AF_UNIX)).bind("\\0" + sys.argv[1][-90:])
        except OSError:
            clashed.touch()
            raise
        while not clashed.exists():
            time.sleep(0.05)
    """
    tm.write("my.py", script)
    both = ("-anode=n1", "-aenv.A=1", "-aenv.A=2")
    results = tm.results("my.py", *ON_CPU, *both, "--", slurm.marks / "clashed")
    assert statuses(results) == ["pass", "pass"]
    assert sum("lost its port" in str(result["reason"]) for result in results) == 1


def test_the_login_node_adds_git_axes_and_a_compiler_that_is_called_for(tm, slurm):
    repository = Repository(tm.folder.parent / "lib")
    files = {"pyproject.toml": "[project]\nname='lib'\nversion='1'\n", "lib/__init__.py": "X=7"}
    repository.commit("first", files)
    command = shlex.join(["sh", "-c", "python -c 'import lib; print(lib.X)' && gcc --version"])
    git = (f"--git=lib={repository.folder}", "-agit.lib=latest")
    result = tm.result("--run", command, *ON_CPU, *git)
    assert log_of(result).startswith("7\n")
    assert "conda-forge" in log_of(result)
