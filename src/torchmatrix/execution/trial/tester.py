"""Run one trial, and rerun it where a fault of the harness or the host may have spoiled it."""

import dataclasses
import errno
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any, Protocol, cast

from torchmatrix.environments.layers.builder import Builder
from torchmatrix.execution.runtimes.interface import ReadyCell
from torchmatrix.execution.trial.cell_commands import CellCommands, Outcome
from torchmatrix.execution.trial.judge import Probe, judge, judge_probe
from torchmatrix.execution.trial.judge_suite import with_tests
from torchmatrix.execution.trial.probe_report import ProbeReport
from torchmatrix.execution.trial.scheduler import Scheduler
from torchmatrix.execution.trial.task import Task
from torchmatrix.execution.trial.watching import artifacts_in, watched
from torchmatrix.model.results import Status, Trial
from torchmatrix.util import snapshot
from torchmatrix.util.errors import DiskFullError, HarnessError, Incompatible, LayerDamaged
from torchmatrix.util.memo import Memo
from torchmatrix.util.units import GIB

# What a trial with no limit is assumed to need.
_USUAL_MEMORY = 2 * GIB
_ATTEMPTS = 2
# A timeout from this on leaves time to compile the modules that a workload imports.
_AMPLE_SECONDS = 60
_CROWDING = {"host-oom": "ran out of memory", "port-in-use": "lost its port"}


class TrialStore(Protocol):
    """A tester needs this much of the store. On a cluster's node a stand-in provides it."""

    def keep_log(self, log: Path | str) -> str: ...
    def keep_artifact(self, file: Path) -> str: ...
    def log_path(self, name: str) -> Path: ...
    def add_trial(self, key: str | None, trial: Trial) -> None: ...
    def probe(self, key: str) -> Mapping[str, Any] | None: ...
    def add_probe(self, key: str, report: Mapping[str, Any]) -> None: ...


def may_be_crowding(trial: Trial, shares_ports: bool) -> bool:
    """Return whether other work may have caused a failure, so that it must recur alone to count."""
    if not trial.crowded or trial.status is not Status.FAIL:
        return False
    if trial.kind == "port-in-use":
        return shares_ports
    return trial.kind in _CROWDING or trial.signal == "SIGKILL"


def _may_be_the_hosts_kill(trial: Trial, task: Task) -> bool:
    """Return whether the workload was killed from outside, by no limit that the stack asked for."""
    if trial.status is not Status.FAIL:
        return False
    if trial.ending == "oom-kill" or trial.signal == "SIGKILL":
        return not task.conditions.memory
    return trial.signal == "SIGTERM"


def after_crowding(crowded: Trial, alone: Trial) -> Trial:
    """Return the trial that was rerun alone. If it passed, its reason mentions the first try."""
    if alone.status is not Status.PASS:
        return alone
    what = _CROWDING.get(str(crowded.kind), "was killed")
    when = "beside other work" if crowded.crowded else "once"
    reason = f"it {what} {when}, and passed when run again alone"
    return dataclasses.replace(alone, reason=reason)


def error_trial(error: HarnessError | OSError) -> Trial:
    """Return the trial that records a fault of the harness or the host."""
    if isinstance(error, OSError):
        full = error.errno in (errno.ENOSPC, errno.EDQUOT) or "No space left" in str(error)
        error = DiskFullError("a cell could not be set up") if full else HarnessError(str(error))
    return Trial(Status.ERROR, error.kind, reason=str(error))


def _uncompiled(outcome: Outcome) -> set[str]:
    return {source for report in outcome.witnesses() for source in report.get("uncompiled", ())}


def _want_bytecode(cell: ReadyCell, sources: set[str]) -> bool:
    """Note the modules that a command had to compile, and return whether that cost it time."""
    if sources:
        cell.layers.bytecode.want(sources)
    return bool(sources) and not cell.layers.bytecode.is_complete


def _damaged() -> LayerDamaged:
    return LayerDamaged("this cell's layers were changed or removed during the run", "run it again")


class Tester:
    """A tester probes cells and runs trials in them. Several threads may call it at once.

    With `fresh`, it ignores stored probes too and probes each cell again.
    """

    def __init__(
        self,
        cell_commands: CellCommands,
        builder: Builder,
        scheduler: Scheduler,
        store: TrialStore,
        fresh: bool,
    ) -> None:
        self._cell_commands = cell_commands
        self._builder = builder
        self._scheduler = scheduler
        self._store = store
        self._fresh = fresh
        self._probes: Memo[Probe] = Memo()
        self._compiling: set[str] = set()
        self._killed: set[str] = set()
        self._probes_import: frozenset[str] = frozenset()

    def trial(
        self, task: Task, cell: ReadyCell, *, alone: bool = False, attempts: int = _ATTEMPTS
    ) -> Trial:
        """Run the task once more and store the trial."""
        for _ in range(attempts):
            try:
                before = self._layers_of(cell)
                trial = self._attempt(task, cell, alone, before, may_rerun=attempts > 1)
                self._check_layers(cell, before, closely=trial.status is not Status.PASS)
                break
            except Incompatible as refusal:
                return Trial(Status.INCOMPATIBLE, refusal.kind, reason=refusal.reason)
            except (HarnessError, OSError) as error:
                trial = error_trial(error)
                if isinstance(error, LayerDamaged):
                    break
        unchanged = snapshot.signature(task.job.workload.inputs) == task.inputs
        self._store.add_trial(
            task.key if task.reusable and trial.status.ran and unchanged else None, trial
        )
        return trial

    def _layers_of(self, cell: ReadyCell) -> list[int]:
        """Return the inode numbers of the cell's layers, or raise LayerDamaged.

        They change when another run puts a new layer in the place of a damaged one.
        """
        if not all(map(self._builder.cache.is_intact, cell.layers.roots)):
            raise _damaged()
        return [root.stat().st_ino for root in cell.layers.roots]

    def _check_layers(self, cell: ReadyCell, before: list[int], *, closely: bool) -> None:
        """Raise LayerDamaged if the cell's layers have changed. `closely` checks their files too.

        A file that has gone from the cache must not be taken for a failure of the stack.
        """
        names = [root.parent.name for root in cell.layers.roots if closely]
        if not all(map(self._builder.cache.check, names)) or self._layers_of(cell) != before:
            raise _damaged()

    def _attempt(
        self, task: Task, cell: ReadyCell, alone: bool, before: list[int], *, may_rerun: bool
    ) -> Trial:
        probe = self._probes.get(task.cell_key, lambda: self._probe(task, cell, before))
        if probe.verdict and probe.verdict.status is not Status.FAIL:
            return probe.verdict
        trial = self._run(task, cell, probe, alone)
        # One kill may be the host's doing. A second of the same trial is the stack's.
        first_kill = _may_be_the_hosts_kill(trial, task) and task.key not in self._killed
        if first_kill:
            self._killed.add(task.key)
        if may_rerun and (
            first_kill or may_be_crowding(trial, not self._cell_commands.runtime.confines)
        ):
            unsure = dataclasses.replace(trial, status=Status.ERROR, kind="host", reason=trial.root)
            self._store.add_trial(None, unsure)
            return after_crowding(trial, self._run(task, cell, probe, alone=True))
        return trial

    def _probe(self, task: Task, cell: ReadyCell, before: list[int]) -> Probe:
        """Find out what a cell contains. A probe that ends badly is tried once more, alone."""
        if not task.recipe.environment.is_probed:
            return Probe(None)
        # Variables can point into mounts, whose content the key does not cover.
        keep = (
            not (task.env and task.job.workload.mounts) and not task.recipe.environment.can_change
        )
        if keep and not self._fresh and (report := self._store.probe(task.cell_key)):
            return Probe(cast(ProbeReport, report))
        # A probe imports much the same in every cell, and cannot save what it has to compile.
        if self._probes_import:
            cell.layers.bytecode.want(self._probes_import)
        self._compile(cell, complete=False)
        for is_last in (False, True):
            with (
                self._scheduler.trial(_USUAL_MEMORY, task.gpus, alone=is_last) as slot,
                self._cell_commands.probe(task, cell, slot.gpus) as outcome,
            ):
                if outcome.code != 0 and not is_last:
                    continue
                imported = _uncompiled(outcome)
                _want_bytecode(cell, imported)
                self._probes_import |= imported
                probe = judge_probe(task, outcome)
                if probe.verdict:
                    self._check_layers(cell, before, closely=True)
                    log = self._store.keep_log(outcome.log)
                    return Probe(probe.report, dataclasses.replace(probe.verdict, log=log))
                break
        if keep and probe.report and outcome.code == 0:
            self._store.add_probe(task.cell_key, probe.report)
        return probe

    def _run(self, task: Task, cell: ReadyCell, probe: Probe, alone: bool) -> Trial:
        workload = task.job.workload
        compiling = workload.compiler or task.key in self._compiling

        def watch(out: Path) -> AbstractContextManager[None]:
            return watched(workload.name, out, self._builder.progress, self._kept_log)

        # Where time or memory decides, no trial may have to compile what another finds compiled.
        exact = alone or bool(task.conditions.memory) or workload.timeout < _AMPLE_SECONDS
        self._compile(cell, complete=exact)
        with ExitStack() as stack:
            toolchain = stack.enter_context(self._builder.toolchain()) if compiling else None
            memory = task.conditions.memory or _USUAL_MEMORY
            slot = stack.enter_context(self._scheduler.trial(memory, task.gpus, alone=alone))
            outcome = stack.enter_context(
                self._cell_commands.workload(task, cell, slot.gpus, toolchain, watch=watch)
            )
            if compiling or not outcome.wanted_compiler:
                trial = with_tests(judge(task, probe, outcome), outcome, workload)
                files = artifacts_in(outcome.work, workload.artifacts) if outcome.work else {}
                kept = {name: self._store.keep_artifact(path) for name, path in files.items()}
                log = trial.log or self._store.keep_log(outcome.log)
                crowded = _want_bytecode(cell, _uncompiled(outcome)) or slot.crowded
                return dataclasses.replace(trial, log=log, crowded=crowded, artifacts=kept)
        self._compiling.add(task.key)
        return self._run(task, cell, probe, alone)

    def _compile(self, cell: ReadyCell, *, complete: bool) -> None:
        if cell.layers.bytecode.is_behind(complete=complete):
            with self._scheduler.background():
                cell.layers.bytecode.update(complete=complete)

    def _kept_log(self, log: Path) -> Path:
        return self._store.log_path(self._store.keep_log(log))
