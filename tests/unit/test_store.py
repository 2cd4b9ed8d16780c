import contextlib
import sqlite3

import pytest

from torchmatrix.model.lock import Lock, Locked
from torchmatrix.model.results import Result, Run, Status, Trial
from torchmatrix.store import Store, as_stored
from torchmatrix.store.database import STORE_FORMAT
from torchmatrix.store.repair import repair
from torchmatrix.util.errors import StoreDamaged, StoreError, UsageError

LOCK = Lock("3.11.1", 17, (Locked("six", "1.0", "six-1.0.whl", "ab"),), "2024-01-01", "today")


def test_everything_reads_back(tmp_path):
    trial = Trial(Status.FAIL, "exception", "Error: '); DROP TABLE é", metrics={"x": None})
    result = Result(Status.PASS, id="abc.2", asked={"torch": "2.5"}, lock=LOCK)
    with contextlib.closing(Store(tmp_path)) as store:
        store.add_trial("key", trial)
        store.add_trial(None, trial)
        for name in ("abc", "xyz"):
            store.add_run(Run(name, "date", {"name": "host"}, "docker", "auto", 2))
        store.add_results("abc", {1: result})
    with contextlib.closing(Store(tmp_path, create=False)) as store:
        assert store.trials("key") == [trial]
        assert store.run().id == "xyz"
        assert store.run("ab").results == (result,)
        assert store.lock(LOCK.id) == LOCK
        with pytest.raises(UsageError, match="did you mean 'abc'"):
            store.run("abd")


def test_a_newer_format_is_refused_untouched(tmp_path):
    Store(tmp_path).close()
    path = tmp_path / "local/torchmatrix.sqlite"
    with contextlib.closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (STORE_FORMAT,)
        database.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    with pytest.raises(StoreError, match="format 99"):
        Store(tmp_path)
    assert path.read_bytes() == before


def test_a_file_that_is_no_store_is_refused_untouched(tmp_path):
    path = tmp_path / "local/torchmatrix.sqlite"
    path.parent.mkdir()
    path.write_text("something else entirely")
    with pytest.raises(StoreError, match="not a database"):
        Store(tmp_path)
    assert path.read_text() == "something else entirely"


@pytest.mark.parametrize(
    ("table", "old", "new"),
    [
        ("results", '"failures": 0', '"failurez": 0'),
        ("results", '"runs": 0', '"runs": "many"'),
        ("results", '"pass"', '"fine"'),
        ("runs", '"planned": 1', '"planned": null'),
        ("locks", '"size": 0', '"sise": 0'),
        ("locks", '"wheel"', '"whale"'),
        ("trials", '"metrics": {}', '"metrics": []'),
    ],
)
def test_a_record_that_does_not_fit_its_type_is_damage(tmp_path, table, old, new):
    with contextlib.closing(Store(tmp_path)) as store:
        store.add_trial("key", Trial(Status.PASS))
        store.add_run(Run("abc", "date", {"name": "host"}, "docker", "auto", 1))
        store.add_results("abc", {0: Result(Status.PASS, id="abc.1", lock=LOCK)})
        store.db.query(f"UPDATE {table} SET data = replace(data, ?, ?)", old, new)
        with pytest.raises(StoreDamaged, match="a record cannot be read"):
            store.trials("key") if table == "trials" else store.run()
    assert repair(tmp_path).lossy == [table]


def test_text_that_is_not_unicode_reads_back():
    trial = Trial(Status.FAIL, root="no file \udcff", metrics={"\udcff": 1.5})
    assert as_stored(trial) == trial
