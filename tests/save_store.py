"""Save a real store of the current format in tests/stores, for all later releases to open.

It has a matrix with every status, a bisect, an upgrade and a job of the service.
"""

import contextlib
import json
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path

from driver import ROOT, Driver
from loopback_index import LoopbackIndex
from serving import Server

from torchmatrix.store.database import STORE_FORMAT

DEFINITION = """
[axes]
torch = ["1.0.0", "1.2.0", "1.3.0"]
param.code = ["0", "125"]

[[expect]]
torch = "1.2.0"

[workloads.check]
run = "python check.py {code}"
"""
CHECK = """
import sys, torch
print("METRIC loss=0.25")
assert torch.__version__ < "1.2", "naïve"
sys.exit(int(sys.argv[1]))
"""


def fill(tm):
    tm.write("matrix.toml", DEFINITION)
    tm.write("check.py", CHECK)
    tm("run", "--runtime=process")
    one = ("--runtime=process", "-aparam.code=0")
    tm("bisect", *one, "--only", "--good=1.0.0", "--bad=1.2.0")
    tm("upgrade", *one, "--from=torch=1.1.0", "--to=torch=1.2.0", "--bisect", code=1)
    with contextlib.closing(Server(tm, *one)) as server:
        server.report(server.submit(kind="matrix"))
        jobs = server.get("jobs")
    names = [run["id"] for run in json.loads(tm("export", "all").stdout)["runs"]]
    return {"runs": [tm.json("report", name) for name in names], "jobs": jobs}


def without_checkout(path):
    """A probe has the path of its own script."""
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute("UPDATE probes SET data = replace(data, ?, '/checkout')", (str(ROOT),))
        db.execute("VACUUM")


def main():
    target = ROOT / f"tests/stores/format-{STORE_FORMAT}"
    if target.exists():
        sys.exit(f"{target} is saved already, and stays as it is")
    with tempfile.TemporaryDirectory() as home, contextlib.closing(LoopbackIndex()) as index:
        for version in ("1.0.0", "1.1.0", "1.2.0"):
            index.add_torch(version)
        index.add_torch("1.3.0", requires=["nowhere"])
        tm = Driver(Path(home, "project"))
        cache = Path(home, "cache")
        tm.env = {"HOME": home, "TORCHMATRIX_INDEX": index.url, "TORCHMATRIX_CACHE": str(cache)}
        printed = fill(tm)
        kept = shutil.ignore_patterns(".*", "*.lock")
        shutil.copytree(tm.folder / "results/local", target / "local", ignore=kept)
        (target / "export.json").write_text(tm("export", "all").stdout)
    without_checkout(target / "local/torchmatrix.sqlite")
    (target / "printed.json").write_text(json.dumps(printed, indent=1) + "\n")


if __name__ == "__main__":
    main()
