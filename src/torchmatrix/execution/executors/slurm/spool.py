"""Manage the spool, the folder that the coordinator on the login node shares with its jobs.

The folder outlives a coordinator that is killed.
"""

import contextlib
import dataclasses
import os
import pickle
import secrets
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchmatrix.execution.executors.slurm import tools
from torchmatrix.execution.executors.slurm.orders import Report
from torchmatrix.model.results import Trial
from torchmatrix.store import Store
from torchmatrix.util.digest import digest
from torchmatrix.util.progress import Progress
from torchmatrix.util.units import count
from torchmatrix.util.workspace import ALIVE, locked, remove_tree

_KEPT_SECONDS = 30 * 24 * 3600


@dataclass(frozen=True)
class Spool:
    """A spool is the shared folder of one run.

    Only its owner can read it, since orders hold the values of declared variables.
    """

    folder: Path

    @property
    def job_name(self) -> str:
        """Return the name that all this spool's jobs have, and no others.

        The jobs can be found by it even if their ids were never known.
        """
        return f"torchmatrix-{self.folder.name}"

    def part(self, *names: str) -> Path:
        """Return a folder inside the spool, creating it if need be."""
        path = self.folder
        for name in names:
            # Not `parents`: a late job must not bring back a spool that has been removed.
            (path := path / name).mkdir(exist_ok=True)
        return path

    def reported(self) -> set[str]:
        """Return the names of the orders whose reports are waiting."""
        return names_in(self.part("reports"))

    def report(self, name: str) -> Report:
        """Read the waiting report of the order with this name."""
        report: Report = read(self.part("reports") / name)
        return report

    def drop(self, name: str) -> None:
        """Delete the report of the order with this name."""
        (self.part("reports") / name).unlink(missing_ok=True)

    def hand_over(self, name: str, report: Report, store: Store) -> Trial:
        """Move a report's trial into the store, and return it.

        The trial is stored only once, even if an earlier hand-over was killed half-way.
        """
        trial = report.trial
        assert trial
        stored = store.trials(report.key) if report.key else []
        if not any((t.job, t.date) == (trial.job, trial.date) for t in stored):
            log = self.part("logs") / trial.log if trial.log else None
            trial = dataclasses.replace(trial, log=store.keep_log(log) if log else None)
            sent = {path: self.part("logs") / name for path, name in trial.artifacts.items()}
            kept = {path: store.keep_artifact(file) for path, file in sent.items()}
            trial = dataclasses.replace(trial, artifacts=kept)
            store.add_trial(report.key, trial)
            if log:
                log.unlink()
        self.drop(name)
        return trial

    def wind_up(self, store: Store, progress: Progress, grace: float = 0) -> int:
        """End the spool's jobs, store the trials that they finished, and remove the spool.

        Return the number of those trials.
        """
        gone = tools.cancel(self.job_name, grace)
        finished = 0
        for name in sorted(self.reported()):
            try:
                report = self.report(name)
            except (pickle.UnpicklingError, AttributeError, ImportError, EOFError, TypeError):
                continue  # Another version wrote it, and that voids its key.
            if report.key and not report.again:
                self.hand_over(name, report, store)
                finished += 1
        if gone:
            remove_tree(self.folder)
        else:
            progress.note(f"jobs named {self.job_name} are still there; the next run ends them")
        return finished


@contextlib.contextmanager
def open_spool(cache: Path, store: Store, progress: Progress) -> Iterator[Spool]:
    """Yield a new spool, after winding up those that killed runs on this store left behind."""
    parent = cache / "slurm"
    parent.mkdir(exist_ok=True)
    owner = digest(os.getuid(), store.folder, os.environ.get("SLURM_CONF"))[:8]
    with contextlib.ExitStack() as held:
        with locked(cache / "locks" / f"slurm-{owner}"):
            for folder in parent.iterdir():
                _clear_if_abandoned(folder, folder.name.startswith(owner), store, progress)
            spool = Spool(Path(tempfile.mkdtemp(prefix=owner, dir=parent)))
            held.enter_context(locked(spool.folder / ALIVE))
        try:
            yield spool
        except BaseException:
            spool.wind_up(store, progress)
            raise
        # Jobs that have reported are about to end by themselves, as COMPLETED.
        spool.wind_up(store, progress, grace=5)


def _clear_if_abandoned(folder: Path, ours: bool, store: Store, progress: Progress) -> None:
    with contextlib.suppress(BlockingIOError, FileNotFoundError, PermissionError):
        if not ours and time.time() - folder.stat().st_mtime < _KEPT_SECONDS:
            return
        with locked(folder / ALIVE, wait=False):
            if not ours:
                remove_tree(folder)
            elif finished := Spool(folder).wind_up(store, progress):
                progress.note(f"kept {count(finished, 'trial')} from the jobs of a killed run")


def write(path: Path, value: object) -> None:
    """Pickle a value into a file that appears whole or not at all."""
    partial = path.with_name(f".{secrets.token_hex(8)}")
    with partial.open("wb") as stream:
        pickle.dump(value, stream)
        stream.flush()
        os.fsync(stream.fileno())
    partial.rename(path)


def read(path: Path) -> Any:
    """Return the value that `write` put into a file."""
    return pickle.loads(path.read_bytes())


def names_in(folder: Path) -> set[str]:
    """Return the names of the files in a folder, less those that are still being written."""
    # An NFS client lists a folder from its own memory until it sees that the folder has changed.
    os.utime(folder)
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")}
