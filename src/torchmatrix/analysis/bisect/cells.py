"""Keeping the recent cells of a search installed, and estimating the cost of another."""

import functools
from contextlib import ExitStack
from typing import Generic

from torchmatrix import axes
from torchmatrix.analysis.search import Stack
from torchmatrix.environments.layers.builder import Builder
from torchmatrix.environments.resolve.recipe import Recipe
from torchmatrix.execution.trial.runner import Cell, Runner
from torchmatrix.execution.trial.task import Task
from torchmatrix.model.results import Trial
from torchmatrix.util.units import MIB

# The nearest good, the nearest bad, and the one between.
_KEPT = 3
# These only have to rank one probe against another.
_TORCH_SECONDS, _PART_SECONDS, _START_SECONDS = 25.0, 5.0, 2.0
_BYTES_A_SECOND = 100 * MIB
_UNPACKED_PER_BYTE = 3


class Cells(Generic[Cell]):
    """Prepares cells, and protects the last few from eviction unless the next needs their room."""

    def __init__(self, runner: Runner[Cell], builder: Builder) -> None:
        self._runner = runner
        self._builder = builder
        self._held: dict[tuple[str, str], tuple[Cell, ExitStack]] = {}
        self._installed: set[tuple[str, str]] = set()

    def ready(self, stack: Stack, task: Task) -> Cell | Trial:
        """Return the task's cell, ready to run, or a trial that says why it could not be made."""
        key = task.recipe.key, task.layers_key
        if key not in self._held:
            with ExitStack() as lease:
                cell = self._runner.prepare(task.recipe, task.host, lease, self._release_oldest)
                if isinstance(cell, Trial):
                    return cell
                self._held[key] = cell, lease.pop_all()
        self._held[key] = self._held.pop(key)
        self._installed.update(stack.items())
        while len(self._held) > _KEPT:
            self._release_oldest()
        return self._held[key][0]

    def trial_beside(self, task: Task) -> tuple[Trial, bool]:
        """Run a trial in a cell that is held only meanwhile. Several threads may call this at once.

        Return the trial, and whether the cell was made. If it was not, the trial gives the reason,
        which may be only a lack of room beside other cells.
        """
        with ExitStack() as lease:
            cell = self._runner.prepare(task.recipe, task.host, lease, lambda: False)
            if isinstance(cell, Trial):
                return cell, False
            return self._runner.trial(task, cell, alone=False), True

    def seconds(self, stack: Stack, recipe: Recipe | None) -> float:
        """Estimate the seconds needed to make a stack's cell ready.

        That goes by the bytes that the cache lacks. If the stack is not resolved yet, or the index
        gives no sizes, it is a guess from which of the stack's values are new.
        """
        if recipe and any(key == recipe.key for key, _ in self._held):
            return 0.0
        if recipe:
            missing = self._builder.missing([recipe])
            if all(layer.download for layer in missing if layer.remote):
                download = sum(layer.download for layer in missing)
                return _START_SECONDS + download / _BYTES_A_SECOND if missing else 0.0
        if self.has_new_torch(stack) and not self.was_cached(stack["torch"]):
            return _START_SECONDS + _TORCH_SECONDS
        is_new = any(axes.is_software(axis) for axis, _ in stack.items() - self._installed)
        return _START_SECONDS + _PART_SECONDS if is_new else 0.0

    def has_new_torch(self, stack: Stack) -> bool:
        """Return whether the stack names a torch that this search has not installed."""
        return "torch" in stack and ("torch", stack["torch"]) not in self._installed

    def was_cached(self, torch: str) -> bool:
        """Return whether the cache had some wheel of this torch when the search first looked."""
        return f"torch {torch}" in self._cached

    def wheel_bytes(self, old: Recipe, new: Recipe) -> int:
        """Return the size of the wheels that `new` has and `old` lacks, cached or not.

        Where the index gives no size, it is estimated from the unpacked wheel.
        """
        layers = self._builder.packages(new)
        unpacked = {entry.name: entry.size for entry in self._builder.cache.entries()}
        return sum(
            package.size or unpacked.get(layers.files(package).name, 0) // _UNPACKED_PER_BYTE
            for package in new.lock.packages
            if package not in old.lock.packages and package.kind != "installed"
        )

    def close(self) -> None:
        """Release every cell, so that its layers can be evicted again."""
        while self._release_oldest():
            pass

    @functools.cached_property
    def _cached(self) -> set[str]:
        return {entry.label for entry in self._builder.cache.entries()}

    def _release_oldest(self) -> bool:
        oldest = next(iter(self._held), None)
        if oldest:
            self._held.pop(oldest)[1].close()
        return oldest is not None
