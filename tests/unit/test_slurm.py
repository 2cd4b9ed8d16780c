"""What is decided before any job goes out. sinfo is a stand-in, for clusters that are not here."""

import math
import os
from types import SimpleNamespace

import pytest

from torchmatrix.definition.flags import Flags, build_matrix
from torchmatrix.definition.slurm import with_options
from torchmatrix.environments.resolve.hardware import Hardware
from torchmatrix.execution.executors.slurm import needs, tools
from torchmatrix.execution.executors.slurm.cluster import Cluster
from torchmatrix.execution.executors.slurm.hardware import ClusterHardware
from torchmatrix.execution.executors.slurm.orders import Report
from torchmatrix.execution.executors.slurm.queue import Queue, Ticket
from torchmatrix.execution.executors.slurm.spool import Spool
from torchmatrix.execution.runtimes.interface import Conditions
from torchmatrix.model.results import Status, Trial
from torchmatrix.store import Store
from torchmatrix.util.errors import UsageError
from torchmatrix.util.progress import Progress

NODES = """\
c1|cpu*|c1|64|1|(null)|(null)|1-00:00:00|up|idle~
t1|gpu|t1|8|64000|gpu:t4:1(S:0)|small|4:00:00|up|idle
a1|gpu|a1|64|512000|gpu:a100:4(S:0-1),shard:a100:16|big,ib|4:00:00|up|mixed
a2|gpu|a2|64|512000|gpu:a100:4(S:0,1)|big|4:00:00|up|drained*
s1|sliced|s1|64|512000|gpu:nvidia_a100_1g.5gb:28(S:0-1)|(null)|4:00:00|up|idle
s1|any|s1|64|512000|gpu:nvidia_a100_1g.5gb:28(S:0-1)|(null)|4:00:00|up|idle
h1|any|h1|64|512000|gpu:h100:4(S:0),gpu:h100:4(S:1)|(null)|4:00:00|up|idle
h2|any|h2|64|512000|gpu:h100:8(S:0-1)|(null)|4:00:00|up|idle
m1|both|m1|64|512000|gpu:1g.10gb:14(S:0),gpu:a100:2(S:1),gpu:t4:1|(null)|4:00:00|up|idle
"""


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    for name in ("sinfo", "sbatch", "srun", "squeue", "scancel", "scontrol"):
        (tmp_path / name).write_text(f"#!/bin/sh\ncat <<'END'\n{NODES}END\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("SBATCH_PARTITION", raising=False)
    return lambda *flags: Cluster.read(with_options({}, flags))


def workload(**flags):
    return build_matrix(Flags(run="true", **flags)).workloads[0]


def test_options_have_one_spelling_and_flags_win():
    flags = ["--Mail_Type=END", "mem=1.5 GiB", "exclusive=false", "contiguous", "qos=a=b"]
    assert with_options({"exclusive": True, "qos": "low"}, flags) == {
        "mail-type": "END",
        "mem": "1536M",
        "contiguous": True,
        "qos": "a=b",
    }


@pytest.mark.parametrize(
    ("flag", "said"),
    [
        ("comment=a\nrm -r x", "one line"),
        ("a b=c", "not an option"),
        ("p=gpu", "long name"),
        ("out=log", "output cannot be set"),
        ("part=gpu", "did you mean 'partition'"),
        ("nodelist=n1", "node axis"),
        ("gres=gpu:a100:2", "cannot count"),
        ("cpus-per-task=many", "whole number"),
        ("partition", "needs a value"),
        ("account=", "takes one value"),
    ],
)
def test_a_bad_option_is_refused(flag, said):
    with pytest.raises(UsageError, match=said):
        with_options({}, [flag])


@pytest.mark.parametrize(
    ("flags", "gpus", "nodes"),
    [
        ((), 4, ["a1", "a2"]),
        (("gres=gpu:t4",), 1, ["t1"]),
        (("constraint=big&ib",), 4, ["a1"]),
        (("constraint=small|none",), 1, ["t1"]),
    ],
)
def test_a_partition_gives_one_type_of_gpu(cluster, flags, gpus, nodes):
    read, cell = cluster(*flags), {"partition": "gpu"}
    assert sorted(node.name for node in read.with_gpus(read.place(cell))) == nodes
    assert ClusterHardware(0, cluster=read).granted(workload(ranks=8), cell) == gpus


def test_a_job_keeps_to_its_type_of_gpu(cluster):
    read = cluster("account=lab")
    place = read.place({"partition": "gpu"})
    assert dict(needs.for_survey(read, place, read.with_gpus(place), gpu=True).options) == {
        "account": "lab",
        "cpus-per-task": "1",
        "exclude": "t1",
        "gres": "gpu:1",
        "mem": "1024M",
        "partition": "gpu",
        "time": "5",
    }


@pytest.mark.parametrize(
    ("partition", "flags", "nodes", "gpus", "gres"),
    [
        ("any", (), ["h1", "h2"], 8, "gpu:1"),
        ("sliced", (), ["s1"], 1, "gpu:nvidia_a100_1g.5gb:1"),
        ("both", (), ["m1"], 2, "gpu:a100:1"),
        ("both", ("gres=gpu:1g.10gb",), ["m1"], 1, "gpu:1g.10gb:1"),
    ],
)
def test_whole_gpus_come_before_mig_instances(cluster, partition, flags, nodes, gpus, gres):
    read, cell = cluster(*flags), {"partition": partition}
    chosen = read.with_gpus(read.place(cell))
    assert sorted(node.name for node in chosen) == nodes
    assert ClusterHardware(0, cluster=read).granted(workload(ranks=8), cell) == gpus
    assert dict(needs.for_survey(read, read.place(cell), chosen, gpu=True).options)["gres"] == gres


def test_a_job_of_several_gpus_keeps_off_a_node_of_mig_instances(cluster):
    read = cluster()
    place = read.place({"partition": "any"})
    job = SimpleNamespace(workload=workload())
    task = SimpleNamespace(job=job, gpus=2, host=SimpleNamespace(cores=4), conditions=Conditions())
    options = dict(needs.for_trial(read, place, read.with_gpus(place), task, alone=False).options)
    assert (options["gres"], options["exclude"]) == ("gpu:2", "s1")
    lack = ClusterHardware(0, cluster=read).shortage(workload(gpus=2), {"partition": "sliced"})
    assert "MIG instances, of which a trial can use only one" in lack.reason


def test_the_default_partition_is_sbatchs_or_one_that_has_the_node(cluster, monkeypatch):
    assert cluster().place({}).partitions == ("cpu",)
    assert cluster().place({"node": "a1"}).partitions == ("gpu",)
    assert [(n.minutes, n.trouble) for n in cluster().nodes[:4:3]] == [
        (1440, None),
        (240, "a2 is drained"),
    ]
    monkeypatch.setenv("SBATCH_PARTITION", "gpu")
    assert cluster().place({}).partitions == ("gpu",)
    assert cluster("partition=cpu").place({}).partitions == ("cpu",)


def test_several_nodes_need_ranks_and_a_cluster():
    with pytest.raises(UsageError, match="more nodes than ranks"):
        workload(nodes=2)
    assert "--executor slurm" in Hardware(8).shortage(workload(ranks=2, nodes=2), {}).reason


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "-anode=n1"], "add --executor slurm"),
        (["upgrade", "--from=partition=a", "--to=partition=b"], "add --executor slurm"),
        (["bisect", "--good=node=a", "--bad=node=b"], "add --executor slurm"),
        (["run", "--slurm=qos=low"], "add --executor slurm"),
        (["run", "--executor=slrum"], "did you mean 'slurm'"),
        (["run", "--executor=slurm", "-anode=n[1-2]"], "not the name of one node"),
        (["run", "--executor=slurm"], "needs sbatch"),
    ],
)
def test_usage(tm, arguments, said):
    tm.env["PATH"] = ""
    assert said in tm.refusal(*arguments, "--run=true")


def test_without_submitit_the_extra_is_named(tm):
    tm.write("sitecustomize.py", "import sys; sys.modules['submitit'] = None")
    tm.env["PYTHONPATH"] = str(tm.folder)
    assert "torchmatrix[slurm]" in tm.refusal("run", "--run=true", "--executor=slurm")


def test_a_report_that_is_handed_over_twice_counts_once(tmp_path):
    spool, store = Spool(tmp_path), Store(tmp_path / "results")
    for job in ("7_0", "7_0", "7_1"):
        trial = Trial(Status.PASS, job=job, date="2026-01-01")
        spool.hand_over("order", Report((), "process", trial, "key"), store)
    assert [trial.job for trial in store.trials("key")] == ["7_0", "7_1"]
    store.close()


@pytest.mark.parametrize(
    ("reason", "seconds", "refused"),
    [("InvalidAccount", 60, False), ("InvalidAccount", 700, True), ("InvalidQOS", 60, True)],
)
def test_an_invalid_account_is_believed_only_when_it_lasts(monkeypatch, reason, seconds, refused):
    monkeypatch.setattr(Queue, "_serve", lambda _: None)
    monkeypatch.setattr(Queue, "_trouble", lambda *_: None)
    ticket = Ticket(None, SimpleNamespace(place="gpu"), math.inf, "7", made=0, changed=0)
    state = tools.State("PENDING", reason)
    assert bool(Queue(None, None, Progress())._verdict(ticket, state, seconds)) is refused
