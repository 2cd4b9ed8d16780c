"""A store that is killed in a write, damaged, or of a newer format."""

import contextlib
import sqlite3
import subprocess
import sys

import pytest
import samples
from driver import BARE, statuses

RUN = ("--run", "true {n}", *BARE, "--runtime=process", "-j1")
# The real command, killed inside the transaction of its second result, with pages on the disk.
KILLED_IN_A_WRITE = """
import os, sqlite3
from torchmatrix.cli import main
connect, written = sqlite3.connect, []
def trace(statement):
    written.extend([1] * statement.startswith("INSERT OR REPLACE INTO results"))
    if statement == "COMMIT" and len(written) == 2:
        os.kill(os.getpid(), 9)
def watched(*arguments, **options):
    db = connect(*arguments, **options)
    db.executescript("PRAGMA cache_size = 0; PRAGMA cache_spill = 1")
    db.set_trace_callback(trace)
    return db
sqlite3.connect = watched
main()
"""


@pytest.fixture
def store(tm):
    return tm.folder / "results/local/torchmatrix.sqlite"


def test_a_kill_during_a_write(tm, store):
    command = [sys.executable, "-c", KILLED_IN_A_WRITE, "run", *RUN, "-aparam.n=1,2,3"]
    assert subprocess.run(command, cwd=tm.folder, env=tm.environment).returncode == -9
    assert store.with_name(f"{store.name}-journal").stat().st_size
    killed = tm.json("report")
    assert (statuses(killed["results"]), killed["planned"]) == (["pass"], 3)
    results = tm.results(*RUN, "-aparam.n=1,2,3")
    assert statuses(results) == ["pass"] * 3
    assert sum(result["reused"] for result in results) >= 2
    assert tm("repair").stdout == "The store is sound.\n"


def test_a_newer_format_is_refused_untouched(tm, store):
    samples.save(tm.folder / "results", samples.run(samples.result({})))
    with contextlib.closing(sqlite3.connect(store)) as db:
        db.execute("PRAGMA user_version = 99")
    before = {path: path.read_bytes() for path in store.parent.iterdir() if path.is_file()}
    for command in (("run", *RUN, "-aparam.n=1"), ("report",), ("repair",), ("export",)):
        assert "has format 99" in tm(*command, code=3).stderr
    assert {path: path.read_bytes() for path in store.parent.iterdir() if path.is_file()} == before


def at_a_record(content, change):
    start = content.index(b'"0000000b.100"')
    return change(content, start - start % 4096, start)


DAMAGE = {
    "a page": lambda c: at_a_record(
        c, lambda c, page, _: c[:page] + bytes(4096) + c[page + 4096 :]
    ),
    "a record": lambda c: at_a_record(c, lambda c, _, at: c[:at] + b"{" + c[at + 1 :]),
    "its text": lambda c: at_a_record(c, lambda c, _, at: c[:at] + b"\xff" + c[at + 1 :]),
    "its end": lambda content: content[: -3 * 4096],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_store_is_refused_untouched_and_can_be_repaired(tm, store, damage):
    tm("run", *RUN, "-aparam.n=1")
    results = [samples.result({"param.n": str(number)}) for number in range(200)]
    samples.save(tm.folder / "results", samples.run(*results, name="0000000b"))
    whole = tm.json("report")["results"]
    store.write_bytes(damaged := DAMAGE[damage](store.read_bytes()))
    assert "torchmatrix repair" in tm.refusal("report", code=3)
    assert store.read_bytes() == damaged
    repaired = tm.json("repair")
    assert "results" in repaired["lossy"]
    assert (tm.folder / repaired["original"]).read_bytes() == damaged
    saved = tm.json("report")["results"]
    assert 180 < len(saved) < 200
    assert all(result in whole for result in saved)
    assert "results are missing" in tm("report", "--check", code=1).stdout
    after = tm.result(*RUN, "-aparam.n=1")
    assert (after["status"], after["reused"]) == ("pass", False)


def test_a_bad_first_byte_loses_nothing(tm, store):
    samples.save(tm.folder / "results", samples.run(samples.result({})))
    whole = tm.json("report")
    store.write_bytes(b"X" + store.read_bytes()[1:])
    assert (tm.json("repair")["lossy"], tm.json("report")) == ([], whole)


def test_a_file_of_which_nothing_can_be_read_is_set_aside(tm, store):
    store.parent.mkdir(parents=True)
    store.write_bytes(b"\xff" * 9000)
    assert "is damaged" in tm("run", *RUN, "-aparam.n=1", code=3).stderr
    assert tm("repair").stdout.startswith("Saved 0 runs and 0 results.")
    assert tm.result(*RUN, "-aparam.n=1")["status"] == "pass"


def test_an_emptied_file_is_not_called_sound(tm, store):
    store.parent.mkdir(parents=True)
    store.touch()
    assert "is empty" in tm.refusal("repair", code=3)
    assert store.read_bytes() == b""
