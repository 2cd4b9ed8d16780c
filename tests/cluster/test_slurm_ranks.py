import pytest
from driver import BARE, log_of, statuses
from loopback_slurm import SLURM

pytestmark = pytest.mark.cluster

MEET = """
import os, socket, sys, time
env, fault = os.environ, sys.argv[1]
rank, place = int(env["RANK"]), (env["MASTER_ADDR"], int(env["MASTER_PORT"]))
if rank == 3 and fault == "raise":
    raise ValueError("rank three is unwell")
who = f"{rank}:{env['LOCAL_RANK']}:{env['CUDA_VISIBLE_DEVICES'].split(',')[int(env['LOCAL_RANK'])]}"
if rank:
    while (link := socket.socket()).connect_ex(place):
        time.sleep(0.05)
    link.sendall(who.encode())
else:
    server = socket.create_server(place)
    others = [server.accept()[0].recv(99).decode() for _ in range(int(env["WORLD_SIZE"]) - 1)]
    print("met", who, *sorted(others))
"""


def test_ranks_meet_across_both_nodes_and_one_that_fails_ends_them_all(tm, slurm):
    tm.write("meet.py", MEET)
    spread = ("--ranks=4", "--nodes=2", "-aparam.fault=none,raise", "--", "{fault}")
    good, bad = results = tm.results("meet.py", *SLURM, *BARE, *spread, code=1)
    assert statuses(results) == ["pass", "fail"]
    assert "met 0:0:GPU-n1-0 1:1:GPU-n1-1 2:0:GPU-n2-0 3:1:GPU-n2-1" in log_of(good)
    assert good["host"]["name"] == "n1,n2"
    assert (bad["rank"], bad["root"]) == (3, "ValueError: rank three is unwell")


def test_real_torch_spans_both_nodes_under_apptainer(tm, slurm, apptainer):
    script = """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        total = torch.tensor([dist.get_rank() + 1])
        dist.all_reduce(total)
        print("METRIC total=%d" % total.item())
        dist.barrier()
    """
    tm.write("my.py", script)
    # The login node would choose Docker, if it has that.
    tm.write("../bin/srun", '#!/bin/sh\nDOCKER_HOST=unix:///absent exec /usr/bin/srun "$@"')
    (tm.folder.parent / "bin/srun").chmod(0o755)
    spread = ("--executor=slurm", "--ranks=2", "--nodes=2", "--device=cpu")
    result = tm.result("my.py", "-atorch=1.12.1", "-aglibc=2.17", *spread)
    assert (result["metrics"], result["host"]["name"]) == ({"total": 3}, "n1,n2")
    assert (result["loaded"]["torch"], result["loaded"]["glibc"]) == ("1.12.1", "2.17")
    assert "--runtime apptainer" in result["command"]
