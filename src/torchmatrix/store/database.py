"""The store's SQLite file. Every write is a transaction, so a kill loses nothing finished."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torchmatrix.util.errors import DiskFullError, StoreDamaged, StoreError
from torchmatrix.util.text import one_line

# Format 2 added keys to the records of trials, results and runs. Older ones read as they are.
STORE_FORMAT = 2
LOCKING_TIP = "mount it with locking, or use another --results folder"
TABLES = {
    "trials": "id INTEGER PRIMARY KEY, key TEXT, data TEXT NOT NULL",
    "probes": "key TEXT PRIMARY KEY, data TEXT NOT NULL",
    "locks": "key TEXT PRIMARY KEY, id TEXT NOT NULL, data TEXT NOT NULL",
    "runs": "number INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL, data TEXT NOT NULL",
    "results": "run TEXT NOT NULL, position INTEGER NOT NULL, lock TEXT, data TEXT NOT NULL,"
    " PRIMARY KEY (run, position)",
    "jobs": "number INTEGER PRIMARY KEY, id TEXT UNIQUE NOT NULL, state TEXT NOT NULL,"
    " data TEXT NOT NULL",
    "events": "number INTEGER PRIMARY KEY, job TEXT NOT NULL, date TEXT NOT NULL,"
    " text TEXT NOT NULL",
    "watched": "axis TEXT PRIMARY KEY, data TEXT NOT NULL",
}
_INDEXES = {"trials_by_key": "trials (key)", "events_by_job": "events (job, number)"}


class Database:
    """A connection to the store's SQLite file, which threads can share.

    It keeps SQLite's rollback journal, because a write-ahead log cannot be shared between hosts.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._mutex = threading.RLock()
        with self._errors():
            self._db = sqlite3.connect(
                path, timeout=60, isolation_level=None, check_same_thread=False
            )
        try:
            self._check_format()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Close the database file."""
        self._db.close()

    def _check_format(self) -> None:
        if (found := self.query("PRAGMA user_version")[0][0]) > STORE_FORMAT:
            raise StoreError(
                f"{self._path} has format {found}, and this version reads up to {STORE_FORMAT}",
                "upgrade torchmatrix, or use another --results folder",
            )
        if TABLES.keys() - {name for (name,) in self.query("SELECT name FROM sqlite_master")}:
            with self.transaction():
                for name, columns in TABLES.items():
                    self.query(f"CREATE TABLE IF NOT EXISTS {name} ({columns})")
                for name, columns in _INDEXES.items():
                    self.query(f"CREATE INDEX IF NOT EXISTS {name} ON {columns}")
                self.raise_format()

    def raise_format(self) -> None:
        """Mark the store as being of the current format, before a record of that is written.

        An older release would take such a record for damage. Reading never changes the format.
        """
        if self.query("PRAGMA user_version")[0][0] < STORE_FORMAT:
            self.query(f"PRAGMA user_version = {STORE_FORMAT}")

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0)
            if code == sqlite3.SQLITE_FULL:
                raise DiskFullError(f"cannot write {self._path}") from None
            if code in (sqlite3.SQLITE_IOERR_LOCK, sqlite3.SQLITE_IOERR_RDLOCK):
                raise StoreError(f"cannot lock {self._path}", LOCKING_TIP) from None
            # Text that is not UTF-8 has no code.
            if code & 0xFF in (0, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise StoreDamaged(self._path, one_line(str(error), 100)) from None
            raise StoreError(
                f"cannot use {self._path}: {error}", "use another --results folder"
            ) from None

    @contextlib.contextmanager
    def decoding(self) -> Iterator[None]:
        """Raise StoreDamaged if a record cannot be decoded inside this block.

        SQLite itself does not notice damage that stays within a record.
        """
        try:
            yield
        except (ValueError, LookupError, TypeError):
            raise StoreDamaged(self._path, "a record cannot be read") from None

    def query(self, statement: str, *values: object) -> list[Any]:
        """Run one SQL statement and return its rows."""
        with self._mutex, self._errors():
            return self._db.execute(statement, values).fetchall()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Run the block as one transaction. A nested one is part of the outer one."""
        with self._mutex:
            if self._db.in_transaction:
                yield
                return
            with self._errors(), self._db:
                self.query("BEGIN IMMEDIATE")
                yield
