"""Jobs and their progress, in the store, where the server and its worker both see them."""

import enum
import json
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from torchmatrix.model.results import now
from torchmatrix.store import privacy
from torchmatrix.store.database import Database
from torchmatrix.util.text import one_line

WATCH = "watch"
_EVENTS_AT_ONCE = 1000


class State(enum.StrEnum):
    """A job is `done` when it has an answer, good or bad, and `failed` when it has none."""

    QUEUED = "queued"
    RUNNING = "running"
    CANCELLING = "cancelling"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


ACTIVE = (State.QUEUED, State.RUNNING, State.CANCELLING)


@dataclass(frozen=True)
class Job:
    """A piece of work in the queue, with its progress and its outcome.

    `run` is the id of the run that has its report, and `runs` also lists the bisects that it led
    to. `step` is what it is doing, and `done` of `total` results are in. At its end `summary` has
    the answer, with its `tone`, or why there is none. `crashes` counts the workers that died on it.
    """

    id: str
    state: State
    kind: str
    request: dict[str, Any]
    created: str
    started: str | None = None
    finished: str | None = None
    run: str | None = None
    runs: list[str] = field(default_factory=list)
    step: str | None = None
    done: int = 0
    total: int = 0
    summary: str | None = None
    tone: str | None = None
    crashes: int = 0


@dataclass(frozen=True)
class Event:
    """One line of a job's progress. A later event has a higher `number`."""

    number: int
    date: str
    text: str


class Queue:
    """The jobs in a store, which are run in the order in which they were submitted."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def submit(self, request: Mapping[str, Any], most: int | None = None) -> Job | None:
        """Queue a job and return it, or return None if `most` jobs are active already."""
        job_id = secrets.token_hex(6)
        data = {"kind": request["kind"], "request": request, "created": now()}
        with self._db.transaction():
            if most is not None and len(self.active()) >= most:
                return None
            self._db.query(
                "INSERT INTO jobs (id, state, data) VALUES (?, ?, ?)",
                *(job_id, State.QUEUED, json.dumps(privacy.scrub_data(data))),
            )
            return self.get(job_id)

    def _select(self, rest: str, *values: object) -> list[Job]:
        rows = self._db.query(f"SELECT id, state, data FROM jobs {rest}", *values)
        with self._db.decoding():
            return [Job(job_id, State(state), **json.loads(data)) for job_id, state, data in rows]

    def get(self, job_id: str) -> Job | None:
        """Return the job with this id, or None if there is none."""
        return next(iter(self._select("WHERE id = ?", job_id)), None)

    def active(self) -> list[Job]:
        """Return the jobs that have not ended, oldest first."""
        return self._select("WHERE state IN (?, ?, ?) ORDER BY number", *ACTIVE)

    def latest(self, most: int, kind: str | None = None) -> list[Job]:
        """Return up to `most` jobs, of one kind if that is given, newest first."""
        of_kind = "WHERE ?1 IS NULL OR json_extract(data, '$.kind') = ?1"
        return self._select(f"{of_kind} ORDER BY number DESC LIMIT ?2", kind, most)

    def update(self, job_id: str, **facts: object) -> None:
        """Change some fields of a job, and leave those that another process may be changing."""
        patch = json.dumps(privacy.scrub_data(facts))
        self._db.query("UPDATE jobs SET data = json_patch(data, ?) WHERE id = ?", patch, job_id)

    def move(self, job_id: str, old: tuple[State, ...], new: State, **facts: object) -> bool:
        """Change a job's state if that is still one of `old`, and return whether it was."""
        with self._db.transaction():
            if not (job := self.get(job_id)) or job.state not in old:
                return False
            self._db.query("UPDATE jobs SET state = ? WHERE id = ?", new, job_id)
            self.update(job_id, **facts, step=None, finished=None if new in ACTIVE else now())
        return True

    def cancel(self, job_id: str) -> None:
        """Cancel a queued job at once, or mark a running one for the server to stop shortly."""
        with self._db.transaction():
            self.move(job_id, (State.QUEUED,), State.CANCELLED)
            self.move(job_id, (State.RUNNING,), State.CANCELLING)

    def forget(self, job_id: str) -> None:
        """Remove a job and its events."""
        with self._db.transaction():
            self._db.query("DELETE FROM jobs WHERE id = ?", job_id)
            self._db.query("DELETE FROM events WHERE job = ?", job_id)

    def tell(self, job_id: str, text: str) -> None:
        """Add a line of progress to a job's events."""
        line = one_line(privacy.scrub(text), 1000)
        self._db.query("INSERT INTO events (job, date, text) VALUES (?, ?, ?)", job_id, now(), line)

    def events(self, job_id: str, after: int = 0) -> list[Event]:
        """Return up to a thousand events of a job, starting after the number `after`."""
        rows = self._db.query(
            "SELECT number, date, text FROM events WHERE job = ? AND number > ?"
            " ORDER BY number LIMIT ?",
            *(job_id, after, _EVENTS_AT_ONCE),
        )
        return [Event(*row) for row in rows]
