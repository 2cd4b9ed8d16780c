"""Saving all that can still be read of a damaged store."""

import contextlib
import json
import secrets
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchmatrix.store import records
from torchmatrix.store.database import TABLES, Database
from torchmatrix.util.errors import StoreDamaged, StoreError

_READERS: dict[str, Callable[[str], object]] = {
    "trials": records.read_trial,
    "results": records.read_result,
    "runs": records.read_run,
    "locks": records.read_lock,
    "events": str,
}
# A table's end cannot be seen through a bad page, so after this many rows it is taken to be there.
_LONGEST_GAP = 20_000


@dataclass(frozen=True)
class Repair:
    """What a repair saved.

    `saved` counts the rows of each table, `lossy` names the tables that lost some, and `original`
    is a copy of the file as it was.
    """

    saved: dict[str, int]
    lossy: list[str]
    original: Path


def repair(results: Path) -> Repair | None:
    """Rebuild a damaged store from its readable rows. Leave a sound one alone, and return None."""
    path = records.store_file(results)
    if not path.stat().st_size:
        raise StoreError(f"{path} is empty, so nothing can be saved", "restore it from a backup")
    if _is_sound(path):
        return None
    original = path.with_name(f"{path.name}.damaged-{secrets.token_hex(4)}")
    new = path.with_name(f"{path.name}.new")
    new.unlink(missing_ok=True)
    lossy = set()
    with contextlib.closing(Database(new)) as db, db.transaction(), _as_sqlite(path) as copy:
        for table, row in _rows(copy):
            marks = ", ".join("?" * len(row or ()))
            if row:
                db.query(f"INSERT OR IGNORE INTO {table} VALUES ({marks})", *row)
            else:
                lossy.add(table)
        saved = {table: db.query(f"SELECT count(*) FROM {table}")[0][0] for table in TABLES}
        # Without one of its failures a flake would be a pass, and a bad page can hide rows unseen.
        db.query("UPDATE trials SET key = NULL")
    shutil.copy2(path, original)
    new.replace(path)
    return Repair(saved, sorted(lossy), original)


@contextlib.contextmanager
def _as_sqlite(path: Path) -> Iterator[Path]:
    """Yield a copy of the file with a correct header, without which SQLite would read nothing."""
    with tempfile.NamedTemporaryFile(dir=path.parent) as copy:
        shutil.copyfile(path, copy.name)
        copy.write(b"SQLite format 3\0")
        copy.flush()
        yield Path(copy.name)


def _is_sound(path: Path) -> bool:
    try:
        with contextlib.closing(Database(path)) as db:
            checked = db.query("PRAGMA integrity_check(1)") == [("ok",)]
    except StoreDamaged:
        return False
    return checked and all(row for _, row in _rows(path))


def _rows(path: Path) -> Iterator[tuple[str, tuple[Any, ...] | None]]:
    """Yield each row with the name of its table. None stands for rows that cannot be read."""
    with contextlib.closing(sqlite3.connect(path)) as db:
        # Otherwise a file that is shorter than its header says is refused whole.
        with contextlib.suppress(sqlite3.DatabaseError):
            db.execute("PRAGMA writable_schema = ON")
        for table in TABLES:
            statement = f"SELECT rowid, * FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT 1"
            start = gap = 0
            while gap < _LONGEST_GAP:
                try:
                    if not (found := db.execute(statement, (start,)).fetchone()):
                        break
                    _READERS.get(table, json.loads)(found[-1])
                except (sqlite3.DatabaseError, ValueError, LookupError, TypeError):
                    start, gap = start + 1, gap + 1
                    yield table, None
                else:
                    start, gap = max(start, found[0]) + 1, 0
                    yield table, found[1:]
