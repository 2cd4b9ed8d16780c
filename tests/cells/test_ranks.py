"""Workloads of several ranks, in every runtime."""

import contextlib
import json
import secrets
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from driver import BARE, log_of, processes_with
from loopback_podman import in_rootless_engine

from torchmatrix.analysis import pipeline
from torchmatrix.definition.flags import Flags
from torchmatrix.execution.trial.ranks import Share, reserved_port, split_line
from torchmatrix.incell.members import LONGEST_LINE, Output
from torchmatrix.store import Store
from torchmatrix.util.errors import UsageError
from torchmatrix.util.progress import Progress

# Rank 0 adds up the numbers of all ranks, over a socket that does not ask to reuse its address.
MEETING = """
    import json, os, socket, time
    rank, world = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    print(json.dumps({**os.environ, "host": socket.gethostname()}))
    if rank == 0:
        server = socket.socket()
        server.bind(address)
        server.listen(world)
        print("METRIC total=%d" % sum(server.accept()[0].recv(1)[0] for _ in range(world - 1)))
    else:
        while True:
            with socket.socket() as client:
                if not client.connect_ex(address):
                    client.send(bytes([rank]))
                    break
            time.sleep(0.05)
    time.sleep(rank / 10)
    print("METRIC giver=%d" % rank)
"""


def define(tm, script, ranks, command="python my.py", more=""):
    tm.write("my.py", script)
    tm.write("matrix.toml", f'[workloads.my]\nrun = "{command}"\nranks = {ranks}\n{more}')


def variables(log):
    lines = map(split_line, log.splitlines())
    return {rank: json.loads(text) for rank, text in lines if text.startswith("{")}


def test_ranks_get_torchruns_variables_and_a_rendezvous_of_their_own(tm, runtime):
    define(tm, MEETING, 4)
    results = tm.results(*BARE, runtime, "-apython=3.6,3.11", "-j2", "--env=RANK=9")
    assert [(r["metrics"], r["reason"]) for r in results] == [({"total": 6, "giver": 0}, None)] * 2
    names = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "GROUP_RANK")
    seen = variables(log_of(results[0]))
    assert {rank: [int(env[name]) for name in names] for rank, env in seen.items()} == {
        rank: [rank, rank, 4, 4, 0] for rank in range(4)
    }


def test_the_first_rank_to_fail_decides_and_ends_the_others(tm, runtime):
    mark = secrets.token_hex(8)
    script = """
        import ctypes, os, sys, time
        how, rank = sys.argv[1], os.environ["RANK"]
        if rank == "0":
            print("TIER cpu\\nValueError: an old story")
        elif rank == "2":
            while how == "slow" and not os.path.exists("gone"):
                time.sleep(0.01)
            if how == "slow":
                raise ConnectionResetError("Connection reset by peer")
            while how != "late":
                print("waiting", end="")
                time.sleep(0.1)
        elif how == "raise":
            raise KeyError("mine")
        elif how == "segv":
            ctypes.string_at(0)
        else:
            print("no such device\\nTIER cpu")
            open("gone", "w").close()
            time.sleep(0.7)
            sys.exit(3 if how == "late" else 125)
    """
    define(tm, script, 3, f"python my.py {{how}} {mark}")
    results = tm.results(*BARE, runtime, "-aparam.how=raise,segv,late,125,slow", "-j3", code=1)
    assert [(r["status"], r["kind"], r["rank"]) for r in results] == [
        ("fail", "exception", 1),
        ("fail", "segfault", 1),
        ("fail", "unknown", 1),
        ("skipped", "cannot-test", None),
        ("skipped", "cannot-test", None),
    ]
    assert results[0]["root"] == "KeyError: 'mine'"
    assert "string_at" in results[1]["stacks"][0]["threads"][0]["frames"][0]
    assert results[3]["reason"] == "the workload cannot test here: no such device"
    assert not processes_with(mark)


def test_a_hang_names_the_ranks_and_the_memory_limit_is_for_them_all(tm, runtime):
    script = """
        import os, time
        def stuck():
            time.sleep(600)
        mine = b"x" * (60 << 20)
        if os.environ["RANK"] != "0":
            stuck()
    """
    define(tm, script, 3)
    hung, killed = tm.results(*BARE, runtime, "-amemory=1G,100M", "--timeout=4s", "-j1", code=1)
    if in_rootless_engine(runtime) and killed["kind"] == "cannot-enforce":
        pytest.skip("this engine cannot limit memory")
    assert (hung["kind"], killed["kind"]) == ("hang", "host-oom")
    assert "ranks 1, 2 in stuck (my.py:4)" in hung["reason"]


def test_what_any_rank_loads_is_checked(tm, index):
    index.add("lib", "1.0")
    define(tm, "import os, sys\nsys.path[:0] = ['r' + os.environ['RANK']]\nimport lib", 2)
    tm.write("r1/lib.py", "")
    result = tm.result(*BARE, "-apkg.lib=1.0", code=3)
    assert (result["kind"], "r1/lib.py" in result["reason"]) == ("mismatch", True)


def test_two_shares_meet_on_the_hosts_network(tm, runtime, monkeypatch):
    define(tm, MEETING, 4, more='timeout = "1m"')
    monkeypatch.chdir(tm.folder)
    for name, value in tm.env.items():
        monkeypatch.setenv(name, value)
    request = pipeline.Request(Flags(axes=["torch=none"]), runtime=runtime.partition("=")[2])
    with contextlib.ExitStack() as held:
        plan = held.enter_context(pipeline.planned(request, Progress()))
        store = held.enter_context(contextlib.closing(Store(request.results)))
        _, runner = pipeline.start(plan, store, Progress())
        task, cell = runner.task(plan.jobs[0]), runner.ready(plan.jobs[0], held)
        port = held.enter_context(reserved_port())

        def run(node):
            share = Share(node, 2, "127.0.0.1", port)
            with runner.cell_commands.workload(task, cell, (), None, share) as outcome:
                return outcome.code, outcome.log.read_text()

        with ThreadPoolExecutor() as pool:
            (first, log), (second, other) = pool.map(run, range(2))
    assert (first, second, "[rank0]: METRIC total=6\n" in log) == (0, 0, True)
    seen = variables(other)
    assert {r: (e["LOCAL_RANK"], e["GROUP_RANK"], e["host"]) for r, e in seen.items()} == {
        2: ("0", "1", socket.gethostname()),
        3: ("1", "1", socket.gethostname()),
    }


def test_every_rank_is_on_exactly_one_node():
    assert [list(Share(n, 3, "", 1).ranks(7)) for n in range(3)] == [[0, 1], [2, 3], [4, 5, 6]]
    with pytest.raises(UsageError, match="2 ranks leave none"):
        Share(0, 3, "", 1).ranks(2)


def test_a_port_that_is_reserved_or_in_use_is_not_given_out(monkeypatch):
    with reserved_port() as reserved, socket.create_server(("127.0.0.1", 0)) as server:
        with reserved_port() as free:
            taken = [reserved, server.getsockname()[1]]
        monkeypatch.setattr("random.sample", lambda *_: [*taken, free])
        with reserved_port() as given:
            assert given == free


def test_a_ranks_output_is_passed_on_in_whole_lines():
    log = []
    output = Output(3, log.append)
    for data in (b"a", b"b\r", b"\n10%\r20%\n[rank3]: own\n", b"x" * LONGEST_LINE, b"end", b""):
        output.feed(data)
    lines = [b"ab\r\n", b"10%\r", b"20%\n", b"own\n", b"x" * LONGEST_LINE + b"\n", b"end\n"]
    assert b"".join(log) == b"".join(b"[rank3]: " + line for line in lines)


def test_one_ranks_nan_is_not_hidden_by_the_first_rank(tm):
    tm.write("my.py", "import os\nprint('METRIC loss=' + ['1', 'nan'][int(os.environ['RANK'])])")
    result = tm.result("my.py", *BARE, "--ranks=2", "--runtime=process")
    assert result["metrics"] == {"loss": None}
