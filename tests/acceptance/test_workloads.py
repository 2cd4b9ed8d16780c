"""Long runs of the bundled workloads on real releases."""

import collections
import contextlib
import json
import shutil
import sqlite3

import pytest
from driver import ROOT, statuses

pytestmark = pytest.mark.acceptance


def test_the_workloads_with_ranks_run_300_times_without_a_hang(tm):
    workloads = ("-wnccl-broadcast", "-wamp-ddp", "--only", "-atorch=2.6.0", "-aglibc=2.28")
    results = tm.results(*workloads, "--repeat=150", "--jobs=2", "--fresh", "--timeout=2m")
    assert statuses(results) == ["pass", "pass"]
    # A trial that was killed and then passed alone is a pass, and only its reason tells.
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


GPU_MATRIX = ("-c", ROOT / "matrix/gpu.toml", "--only", "--device=cpu")


@pytest.mark.parametrize("torch", ["2.2.2", "2.6.0", "2.16.0"])
def test_torch_compile_passes_on_the_cpu(tm, torch, runtime):
    result = tm.result(*GPU_MATRIX, "-wtorch-compile", f"-atorch={torch}", runtime)
    assert (result["status"], result["better"]) == ("pass", {"step_ms": "lower"})


@pytest.mark.parametrize("ranks", [[], ["--ranks=3"]])
def test_the_bandwidth_is_measured_with_and_without_a_launcher(tm, ranks):
    result = tm.result(*GPU_MATRIX, "-wnccl-bandwidth", "-atorch=2.6.0", *ranks)
    assert result["metrics"]["bus_bandwidth_gb_s"] > 0


def test_a_threefold_slowdown_is_regressed(tm):
    shutil.copytree(ROOT / "matrix/workloads", tm.folder, dirs_exist_ok=True)
    tm.write(
        "slowed.py",
        """
        import os, throughput
        conv2d, times = throughput.functional.conv2d, range(int(os.environ["TIMES"]))
        throughput.functional.conv2d = lambda *a, **k: [conv2d(*a, **k) for _ in times][0]
        throughput.main()
        """,
    )
    ends = ("--from=env.TIMES=1", "--to=env.TIMES=3")
    answer = tm.json("upgrade", "slowed.py", "-atorch=2.6.0", *ends, code=1)
    over = [shift["metric"] for shift in answer["changes"][0]["drift"] if shift["over"]]
    assert (answer["verdict"], over) == ("regressed", ["conv_gflops"])


def test_ten_upgrades_that_change_nothing_are_all_safe(tm):
    workloads = (*GPU_MATRIX, "-wthroughput", "-wnccl-bandwidth", "-atorch=2.6.0", "--fresh")
    for number in range(10):
        ends = (f"--from=env.UNUSED={number}", f"--to=env.UNUSED={number + 100}")
        assert tm.json("upgrade", *workloads, *ends)["verdict"] == "safe"
