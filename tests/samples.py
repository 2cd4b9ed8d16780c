"""Results and runs that are made up, for the tests of what is done with them afterwards."""

import contextlib
import dataclasses

from torchmatrix.model.results import Result, Run, Status
from torchmatrix.store import Store

HOST = {"name": "h", "cpu": "cpu", "cores": 2, "kernel": "6.1", "gpus": [], "driver": None}
A100 = {**HOST, "name": "a", "gpus": ["A100", "A100"], "driver": "550.54"}
V100 = {**HOST, "name": "v", "gpus": ["V100"], "driver": "535.1"}
ON_GPU = {"device": "gpu", "tier": "faithful"}
HOSTILE = (
    "=HYPERLINK(1);</script><img src=x onerror=alert(1)>|[a](b)`]]>&\"'\x1b]0;t\x07\x1b[31m"
    "\x00\ufffe\u202e<!-- é"
)


def result(asked, workload="smoke", status=Status.PASS, stack=None, **more):
    known = {
        "torch": "2.10.0",
        "cuda": "12.8",
        "cudnn": "9.10.2.21",
        "python": "3.10.4",
        "glibc": "2.28",
    }
    stack = {**known, **asked, **(stack or {})}
    more.setdefault("runs", int(status.ran))
    more.setdefault("failures", int(status.failed))
    more.setdefault("command", "cd ~ && torchmatrix run -w smoke")
    return Result(status, asked=asked, stack=stack, workload=workload, **more)


def failure(asked, root="RuntimeError: no", **more):
    return result(asked, status=Status.FAIL, kind="exception", root=root, **more)


def run(*results, planned=None, device="auto", name="0000000a", host=HOST, day=2):
    date = f"2026-01-{day:02}T03:04:05"
    numbered = tuple(
        dataclasses.replace(each, id=f"{name}.{number}", date=date)
        for number, each in enumerate(results, 1)
    )
    return Run(name, date, host, "docker", device, planned or len(results), numbered)


def save(folder, *runs):
    """Into a store. Until then, a result's `log` is its text."""
    with contextlib.closing(Store(folder)) as store:
        for each in runs:
            kept = (
                dataclasses.replace(r, log=r.log and store.keep_log(r.log)) for r in each.results
            )
            store.add_run(each)
            store.add_results(each.id, dict(enumerate(kept)))


def hostile_run():
    """With text that is markup in some format, wherever a user's text can be."""
    cell = {"param.p": HOSTILE, "env.E": "@SUM(1)"}
    bad = failure(cell, HOSTILE, workload=HOSTILE, reason=HOSTILE, log=f"{HOSTILE}\nlast\n")
    good = result({"param.p": "+1", "env.E": "-2+3"}, metrics={"loss": -0.5, "nan": None})
    return run(bad, good, host={**HOST, "name": HOSTILE})
