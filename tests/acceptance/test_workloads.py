"""Long runs of the bundled workloads on real releases."""

import collections
import contextlib
import json
import sqlite3

import pytest
from driver import statuses

pytestmark = pytest.mark.acceptance


def test_the_workloads_with_ranks_run_300_times_without_a_hang(tm):
    workloads = ("-wnccl-broadcast", "-wamp-ddp", "--only", "-atorch=2.6.0", "-aglibc=2.28")
    results = tm.results(*workloads, "--repeat=150", "--jobs=2", "--fresh", "--timeout=2m")
    assert statuses(results) == ["pass", "pass"]
    # A trial that hung beside another and passed alone is a pass, and only its reason tells.
    store = tm.folder / "results/local/torchmatrix.sqlite"
    with contextlib.closing(sqlite3.connect(store)) as database:
        trials = [json.loads(data) for (data,) in database.execute("SELECT data FROM trials")]
    endings = collections.Counter((trial["status"], trial["reason"]) for trial in trials)
    assert endings == {("pass", None): 300}


@pytest.mark.parametrize(("torch", "without_amp"), [("1.4.0", ["amp-ddp"]), ("1.10.2", [])])
def test_the_workloads_pass_on_old_releases(tm, torch, without_amp):
    cell = ("--only", f"-atorch={torch}", "-apython=3.6", "-aglibc=2.28")
    results = [each for each in tm.results(*cell) if not each["workload"].startswith("apex")]
    assert len(results) == 6
    others = {each["workload"]: each["status"] for each in results if each["status"] != "pass"}
    assert others == dict.fromkeys(without_amp, "skipped")
