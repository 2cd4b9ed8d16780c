"""Keep the nodes of one job in step, and merge their outcomes into one."""

import contextlib
import dataclasses
import os
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from torchmatrix.execution.executors.slurm import spool as files
from torchmatrix.execution.runtimes.interface import ReadyCell
from torchmatrix.execution.trial.cell_commands import CellCommands, Outcome, Watch
from torchmatrix.execution.trial.ranks import Share, reserved_port
from torchmatrix.execution.trial.task import Task
from torchmatrix.util import cancellation
from torchmatrix.util.errors import Cancelled
from torchmatrix.util.workspace import workspace

T = TypeVar("T")
_LAST = "last"
_FAILED = "failed"
# Seconds that the other nodes get to fail by themselves, and say why, after one has.
_LAST_WORDS = 5.0


class TeamEnded(Exception):
    """Another node has already given its report, so this node has nothing to add."""


class Team:
    """A team is the nodes of one job, which exchange values through files in `folder`.

    If one of them dies, srun ends the others.
    """

    def __init__(self, folder: Path, rank: int, size: int) -> None:
        self.folder = folder
        self.rank = rank
        self.size = size
        self._round = 0

    @classmethod
    def of_this_job(cls, spool: files.Spool, name: str) -> "Team":
        """Return this job's team, from Slurm's variables. The job has one task on each node."""
        rank, size = (int(os.environ[each]) for each in ("SLURM_PROCID", "SLURM_NTASKS"))
        return cls(spool.part("teams", name) if size > 1 else spool.folder, rank, size)

    def gather(self, value: T) -> list[T]:
        """Wait until every node has come this far, and return their values in node order."""
        self._round += 1
        return self._exchange(str(self._round), value)

    def finish(self, value: T) -> list[T]:
        """Exchange a last value with every node, however many `gather` calls each has made."""
        return self._exchange(_LAST, value)

    @contextlib.contextmanager
    def stopping_together(self) -> Iterator[None]:
        """Abandon the block soon after another node has failed: its ranks may wait for ever."""
        done, stop = threading.Event(), threading.Event()

        def watch() -> None:
            while not done.wait(cancellation.POLL_SECONDS):
                if any(name.startswith((_FAILED, _LAST)) for name in files.names_in(self.folder)):
                    done.wait(_LAST_WORDS)
                    return stop.set()

        threading.Thread(target=watch, daemon=True).start()
        cancellation.abandon_on(stop)
        try:
            with contextlib.suppress(Cancelled):
                yield
        finally:
            done.set()
            cancellation.abandon_on(threading.Event())
        # If it was a signal that ended the block, the whole job still has to stop.
        cancellation.check()

    def _exchange(self, step: str, value: T) -> list[T]:
        if self.size == 1:
            return [value]
        files.write(self.folder / f"{step}-{self.rank}", value)
        wanted = [f"{step}-{rank}" for rank in range(self.size)]
        while missing := set(wanted) - (there := files.names_in(self.folder)):
            if any(name.replace(step, _LAST, 1) in there for name in missing):
                raise TeamEnded
            cancellation.sleep()
            cancellation.check()
        return [files.read(self.folder / name) for name in wanted]


@dataclass(frozen=True)
class TeamCellCommands(CellCommands):
    """This runs one node's share of a workload's ranks, and gives the outcome of all nodes."""

    team: Team
    address: str

    @contextlib.contextmanager
    def workload(
        self,
        task: Task,
        cell: ReadyCell,
        gpus: tuple[str, ...],
        toolchain: Path | None,
        share: Share | None = None,
        watch: Watch = contextlib.nullcontext,
    ) -> Iterator[Outcome]:
        team, own = self.team, None
        with ExitStack() as held:
            port = team.gather(held.enter_context(reserved_port()))[0]
            share = Share(team.rank, team.size, self.address, port)
            with (
                team.stopping_together(),
                super().workload(task, cell, gpus, toolchain, share, watch) as o,
            ):
                out = team.folder / f"out-{team.rank}"
                own = dataclasses.replace(o, out=shutil.copytree(o.out, out, dirs_exist_ok=True))
            if own and own.code != 0:
                (team.folder / _FAILED).touch()
            outcomes = list(filter(None, team.gather(own)))
            yield merged(outcomes, held.enter_context(workspace(self.cache)) / "out")


def merged(outcomes: Sequence[Outcome], out: Path) -> Outcome:
    """Merge the nodes' outcomes into the folder `out`, as if all ranks had run on one host.

    A failure outweighs a timeout, which may only be the wait for the rank that failed.
    """
    out.mkdir()
    with (out / "log").open("wb") as log:
        for number, outcome in enumerate(outcomes):
            log.write(outcome.log.read_bytes())
            for path in outcome.out.iterdir():
                if path.is_file() and path != outcome.log:
                    # Witnesses are named after process ids, which two nodes can share.
                    taken = (out / path.name).exists()
                    shutil.copyfile(path, out / (f"{path.name}-{number}" if taken else path.name))
    telling = min(
        outcomes,
        key=lambda o: (o.stopped != "memory", not o.code, o.stopped != "starved", not o.stopped),
    )
    return dataclasses.replace(
        telling,
        out=out,
        seconds=max(o.seconds for o in outcomes),
        peak_memory=max(o.peak_memory for o in outcomes),
        programs=sorted({program for o in outcomes for program in o.programs}),
        own=tuple({path for o in outcomes for path in o.own}),
        processes=[process for o in outcomes for process in o.processes],
        failed_ranks={rank: code for o in outcomes for rank, code in o.failed_ranks.items()},
    )
