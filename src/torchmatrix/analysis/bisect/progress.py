"""Showing the progress of a bisect."""

import textwrap
from collections.abc import Sequence

from torchmatrix import axes
from torchmatrix.analysis.search import Stack
from torchmatrix.model.results import Status, Trial
from torchmatrix.util.progress import Progress

_BAR = 32
_MOST_NAMED = 4
_MOST_SHOWN = 98
_LONG_HANG = 120


class BisectProgress:
    """Shows each run as a temporary status, and each narrowing of the range as a permanent line."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self.runs = 0
        self._advised = False
        self._said: set[str] = set()
        self.range = ""

    def ran(self, stack: Stack, trial: Trial) -> None:
        """Count a finished run, and show its outcome."""
        self.runs += 1
        named = dict(list(stack.items())[:_MOST_NAMED])
        more = f" and {len(stack) - len(named)} more" if len(stack) > len(named) else ""
        kind = f", {trial.kind}" if trial.kind else ""
        self._progress.status(f"run {self.runs}: {trial.status}{kind} on {axes.label(named)}{more}")
        if trial.kind == "hang" and (trial.seconds or 0) > _LONG_HANG and not self._advised:
            self._advised = True
            self._progress.note("each hang takes the whole timeout; --timeout can shorten that")

    def scouted(self, version: str, trial: Trial) -> None:
        """Print the outcome of a scout, which is not counted as a run."""
        kind = f", {trial.kind}" if trial.kind else ""
        self._progress.note(f"scout: {trial.status}{kind} on the CPU build of torch {version}")
        if trial.status is not Status.PASS and (why := trial.root or trial.reason):
            self._progress.note(f"the scout's error: {textwrap.shorten(why, _MOST_SHOWN)}")

    def narrowed(self, axis: str, values: Sequence[str], good: int, bad: int) -> None:
        """Print a bar for the range between the positions `good` and `bad`, if it has changed."""
        if good < 0 or len(values) < 3:
            return
        words = f"{axis} between {values[good]} (good) and {values[bad]} (bad)"
        if words != self.range:
            self.range = words
            start = good * _BAR // (len(values) - 1)
            width = max(1, bad * _BAR // (len(values) - 1) - start)
            bar = ("." * start + "#" * width).ljust(_BAR, ".")
            self._progress.note(f"[{bar}] {words}, {bad - good - 1} between")

    def ruled_out(self, words: str) -> None:
        """Print what a search among packages has ruled out, unless that was printed before."""
        if words not in self._said:
            self._said.add(words)
            self._progress.note(words)
