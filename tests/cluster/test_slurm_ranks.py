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
