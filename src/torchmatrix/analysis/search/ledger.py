"""The record of every trial of a search, stored or new, and the limit on further runs."""

import statistics

from torchmatrix.analysis.search.lab import UNRESOLVED, Lab, Stack
from torchmatrix.analysis.search.question import Stopped
from torchmatrix.model.results import Status, Trial

_ERRORS_IN_A_ROW = 6
_USUAL_SECONDS = 2.0


def is_outage(trial: Trial) -> bool:
    """Return whether the trial ended in an error of torchmatrix or the services that it uses.

    A `mismatch` error does not count, since it is a lasting fact about the stack.
    """
    return trial.status is Status.ERROR and trial.kind != "mismatch"


def is_refusal(trial: Trial) -> bool:
    """Return whether the stack could not be installed: it is incompatible, or a build failed."""
    never_ran = trial.kind == "extension-build" and trial.seconds is None
    return trial.status is Status.INCOMPATIBLE or (trial.status is Status.FAIL and never_ran)


class Ledger:
    """Keeps the trials of each stack, and enforces --max-runs.

    It does not classify trials, so that the same ones can serve as evidence about several failures.
    """

    def __init__(self, lab: Lab, max_runs: int) -> None:
        self.lab = lab
        self.trials: dict[Stack, list[Trial]] = {}
        self._max_runs = max_runs
        self._runs = self._errors = 0

    def of(self, stack: Stack) -> list[Trial]:
        """Return the stack's trials so far, including those that the lab has from earlier."""
        if stack not in self.trials:
            self.trials[stack] = list(self.lab.recall(stack))
        return self.trials[stack]

    def installable(self, stack: Stack) -> bool:
        """Return whether the stack can be installed, as far as is known without running it."""
        trials = self.of(stack)
        return not any(t.status is Status.INCOMPATIBLE or t.kind == UNRESOLVED for t in trials)

    def run(self, stack: Stack, *, alone: bool) -> None:
        """Run one more trial, or stop the search at --max-runs or after repeated errors."""
        if self._runs >= self._max_runs:
            raise Stopped(
                "It reached --max-runs; run again, without --fresh, it goes on from here."
            )
        known = self.of(stack)
        known.append(trial := self.lab.run(stack, alone=alone))
        self._runs += 1
        # What an offline cache lacks for one stack says nothing about the next.
        outage = is_outage(trial) and trial.kind != "not-fetched"
        self._errors = self._errors + 1 if outage else 0
        if self._errors >= _ERRORS_IN_A_ROW:
            raise Stopped(f"{self._errors} runs in a row ended in an error: {trial.reason}")

    def run_seconds(self) -> float:
        """Estimate the seconds that one more passing run will take."""
        passes = (t for ts in self.trials.values() for t in ts if t.status is Status.PASS)
        seconds = [trial.seconds for trial in passes if trial.seconds]
        return statistics.median(seconds) if seconds else _USUAL_SECONDS
