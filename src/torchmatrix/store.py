"""The result store: one SQLite file, with the logs beside it."""

import contextlib
import dataclasses
import functools
import json
import secrets
import shutil
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from torchmatrix.digest import digest
from torchmatrix.errors import DiskFullError, StoreError, UsageError, suggest
from torchmatrix.resolve.lock import Lock
from torchmatrix.results import Result, Run, Status, Trial
from torchmatrix.snapshot import STORE_FILE

STORE_FORMAT = 1
DEFAULT_RESULTS = Path("results")
_SCHEMA = (
    "CREATE TABLE trials (id INTEGER PRIMARY KEY, key TEXT, data TEXT NOT NULL)",
    "CREATE INDEX trials_by_key ON trials (key)",
    "CREATE TABLE probes (key TEXT PRIMARY KEY, data TEXT NOT NULL)",
    "CREATE TABLE locks (key TEXT PRIMARY KEY, id TEXT NOT NULL, data TEXT NOT NULL)",
    "CREATE TABLE runs (number INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL, data TEXT NOT NULL)",
    "CREATE TABLE results (run TEXT NOT NULL, position INTEGER NOT NULL, lock TEXT,"
    " data TEXT NOT NULL, PRIMARY KEY (run, position))",
)


class Store:
    """Every write is a transaction of its own, so a killed run loses nothing that had finished."""

    def __init__(self, results: Path, *, create: bool = True) -> None:
        self.folder = results.resolve() / "local"
        self._path = self.folder / STORE_FILE
        self._mutex = threading.RLock()
        if not create and not self._path.exists():
            raise UsageError(
                f"there are no results in {results}",
                "run `torchmatrix run` first, or name their folder with --results",
            )
        if not self._path.exists():
            (self.folder / "logs").mkdir(parents=True, exist_ok=True)
            (self.folder / ".gitignore").write_text("*\n")
        with self._errors():
            self._db = sqlite3.connect(
                self._path, timeout=60, isolation_level=None, check_same_thread=False
            )
        try:
            self._check_format()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Let go of the file."""
        self._db.close()

    def _check_format(self) -> None:
        if not self._query("PRAGMA user_version")[0][0]:
            with self._transaction():
                if not self._query("PRAGMA user_version")[0][0]:
                    for statement in (*_SCHEMA, f"PRAGMA user_version = {STORE_FORMAT}"):
                        self._query(statement)
        if (found := self._query("PRAGMA user_version")[0][0]) > STORE_FORMAT:
            raise StoreError(
                f"{self._path} has format {found}, and this version reads up to {STORE_FORMAT}",
                "upgrade torchmatrix, or use another --results folder",
            )

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_FULL:
                raise DiskFullError(f"cannot write {self._path}") from None
            raise StoreError(
                f"cannot use {self._path}: {error}", "use another --results folder"
            ) from None

    def _query(self, statement: str, *values: object) -> list[Any]:
        with self._mutex, self._errors():
            return self._db.execute(statement, values).fetchall()

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._mutex, self._errors(), self._db:
            self._query("BEGIN IMMEDIATE")
            yield

    def log_path(self, name: str) -> Path:
        """Where a trial's log is."""
        return self.folder / "logs" / name

    def keep_log(self, log: Path | str) -> str:
        """Copy a file, or write some text, into the store. Returns its name."""
        path = self.log_path(f"{secrets.token_hex(8)}.log")
        path.parent.mkdir(exist_ok=True)
        if isinstance(log, Path):
            shutil.copyfile(log, path)
        else:
            path.write_text(log, encoding="utf-8", errors="replace")
        return path.name

    def add_trial(self, key: str | None, trial: Trial) -> None:
        """A trial with no key is kept but never reused."""
        self._query("INSERT INTO trials (key, data) VALUES (?, ?)", key, json.dumps(vars(trial)))

    def trials(self, key: str) -> list[Trial]:
        """Oldest first."""
        rows = self._query("SELECT data FROM trials WHERE key = ? ORDER BY id", key)
        return [Trial(**_fields(data)) for (data,) in rows]

    def add_probe(self, key: str, report: Mapping[str, Any]) -> None:
        """Remember what a cell loaded."""
        self._query("INSERT OR REPLACE INTO probes VALUES (?, ?)", key, json.dumps(report))

    def probe(self, key: str) -> dict[str, Any] | None:
        """What a cell loaded, if it has been asked before."""
        rows = self._query("SELECT data FROM probes WHERE key = ?", key)
        return dict(json.loads(rows[0][0])) if rows else None

    def add_run(self, run: Run) -> None:
        """Record its start, or what has changed since. Results follow one by one."""
        facts = {name: value for name, value in vars(run).items() if name != "results"}
        self._query(
            "INSERT INTO runs (id, data) VALUES (?, ?)"
            " ON CONFLICT (id) DO UPDATE SET data = excluded.data",
            *(run.id, json.dumps(facts)),
        )

    def add_results(self, run_id: str, results: Mapping[int, Result]) -> None:
        """By their positions in the run."""
        with self._transaction():
            keys = {}
            for lock in {result.lock for result in results.values() if result.lock}:
                text = json.dumps(lock.to_json())
                keys[lock] = digest(text)
                self._query(
                    "INSERT OR IGNORE INTO locks VALUES (?, ?, ?)", keys[lock], lock.id, text
                )
            for position, result in results.items():
                data = json.dumps({**vars(result), "lock": None})
                key = keys[result.lock] if result.lock else None
                self._query(
                    "INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?)",
                    run_id,
                    position,
                    key,
                    data,
                )

    def run(self, run_id: str | None = None) -> Run:
        """By its id or the start of it; the latest if none is given."""
        ids = [row[0] for row in self._query("SELECT id FROM runs ORDER BY number DESC")]
        if not ids:
            raise UsageError(f"there are no runs in {self.folder.parent}", "run `torchmatrix run`")
        matching = (
            ids[:1] if run_id in (None, "latest") else [i for i in ids if i.startswith(str(run_id))]
        )
        if len(matching) != 1:
            raise UsageError(
                f"there is {'more than one' if matching else 'no'} run {run_id!r}",
                suggest(str(run_id), matching or ids[:5]),
            )

        @functools.cache
        def lock(key: str | None) -> Lock | None:
            rows = self._query("SELECT data FROM locks WHERE key = ?", key)
            return Lock.from_json(json.loads(rows[0][0])) if rows else None

        rows = self._query(
            "SELECT lock, data FROM results WHERE run = ? ORDER BY position", *matching
        )
        results = tuple(Result(**{**_fields(data), "lock": lock(key)}) for key, data in rows)
        facts = json.loads(self._query("SELECT data FROM runs WHERE id = ?", *matching)[0][0])
        return dataclasses.replace(Run(**facts), results=results)

    def runs(self) -> Iterator[Run]:
        """All of them, oldest first."""
        return (
            self.run(run_id) for (run_id,) in self._query("SELECT id FROM runs ORDER BY number")
        )

    def values_asked(self, workload: str) -> set[tuple[str, str]]:
        """Each axis that any stored result of the workload named, with each value as resolved."""
        rows = self._query("SELECT data FROM results WHERE instr(data, ?)", json.dumps(workload))
        results = (json.loads(data) for (data,) in rows)
        return {
            (axis, result["stack"][axis])
            for result in results
            if result["workload"] == workload and result["runs"]
            for axis in result["asked"].keys() & result["stack"].keys()
        }

    def lock(self, lock_id: str) -> Lock:
        """A lock of some stored result."""
        rows = self._query("SELECT data FROM locks WHERE id = ? ORDER BY rowid DESC", lock_id)
        if not rows:
            raise UsageError(
                f"there is no lock or lock file {lock_id!r}",
                "`torchmatrix show` names a result's lock",
            )
        return Lock.from_json(json.loads(rows[0][0]))


def _fields(data: str) -> dict[str, Any]:
    fields = json.loads(data)
    return {**fields, "status": Status(fields["status"])}
